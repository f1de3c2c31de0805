//! How likely a person is to choose each item.

use std::cmp::Reverse;

use super::{Engine, Person, recommend::LIKED};
use crate::{
    dataset::Seconds,
    math::vectorized,
    models::{
        Ranker,
        ranker::{FRESHEST, Mix, Packed},
    },
};

/// How many of a trusted user's latest items are looked at.
const LATEST_OF_TRUSTED: usize = 300;
/// A history keeps the sum of its links if it holds one in this many items, so that the sum takes at most 32 bytes a row.
const LONG_HISTORY: usize = 8;

impl Engine {
    /// Fills `scores`. For the model's own items it is linear in each weight of the mix, which is how training tells the
    /// signals apart.
    pub fn affinity(&self, person: &Person, links: &Packed, mix: &Mix, scores: &mut Vec<f32>) {
        self.start_with_popularity(person, mix, scores);
        links.add_to(scores, &self.weighted_history(person, mix));
        self.add_trust_and_content(person, mix, scores);
    }

    fn add_trust_and_content(&self, person: &Person, mix: &Mix, scores: &mut [f32]) {
        let trusted = person.user.trusted();
        let share = mix.trust / (trusted.len() as f32 + 3.0);
        for &(trustee, trust) in trusted.iter().filter(|_| share > 0.0) {
            self.lately_liked(trustee).iter().for_each(|&item| scores[item as usize] += share * trust);
        }
        if mix.content > 0.0 {
            self.add_content(person, mix.content, scores);
        }
    }

    /// The scores that lists are made from.
    pub(super) fn served_affinity(&self, person: &Person, scores: &mut Vec<f32>) {
        let (ranker, user) = (&self.model.ranker, &person.user);
        if !self.model.is_trained() {
            return self.start_with_popularity(&self.person(None), &Mix::NEWCOMER, scores);
        }
        if user.size() * LONG_HISTORY > self.model.items.ids.len() {
            let linked = user.linked.get_or_init(|| {
                let mut sums = vec![0.0; self.model.items.ids.len()];
                ranker.links.add_to(&mut sums, &self.weighted_history(person, &ranker.mix));
                sums.into()
            });
            self.start_with_popularity(person, &ranker.mix, scores);
            scores.iter_mut().zip(linked).for_each(|(score, linked)| *score += linked);
            return self.add_trust_and_content(person, &ranker.mix, scores);
        }
        if user.size() > 0 {
            return self.affinity(person, &ranker.links, &ranker.mix, scores);
        }
        self.affinity(person, &ranker.links, &ranker.mix.for_newcomer(), scores);
        for &held in &user.traits {
            ranker.segments[held as usize]
                .iter()
                .for_each(|&(item, share)| scores[item as usize] += 0.3 * share / user.traits.len() as f32);
        }
    }

    pub(super) fn weighted_history(&self, person: &Person, mix: &Mix) -> Vec<(u32, f32)> {
        let boost = |time| 1.0 + mix.recency / FRESHEST as f32 * self.model.ranker.freshness(time) as f32;
        person.user.history().map(|(item, weight, time)| (item, weight * boost(time))).collect()
    }

    /// What a trusted user has liked or bought, of their latest items. Each counts once and alike, so that a score does
    /// not give a rating away.
    fn lately_liked(&self, user: u32) -> &[u32] {
        let (user, ids) = (&self.users[user as usize], &self.catalogue.ids);
        user.liked.get_or_init(|| {
            let is_like = |entry: &(u32, f32, Seconds)| entry.1 > Ranker::weight(LIKED);
            // Ratings come first this way, and overrule what was done with their items.
            let counted =
                user.history().rev().enumerate().filter(|(place, entry)| *place < user.ratings.len() || is_like(entry));
            let mut latest: Vec<_> = counted.map(|(_, entry)| entry).collect();
            if !user.touches.is_empty() {
                latest.sort_by_key(|entry| entry.0);
                latest.dedup_by_key(|entry| entry.0);
            }
            if latest.len() > LATEST_OF_TRUSTED {
                latest
                    .select_nth_unstable_by_key(LATEST_OF_TRUSTED, |entry| (Reverse(entry.2), &ids[entry.0 as usize]));
            }
            latest.into_iter().take(LATEST_OF_TRUSTED).filter(is_like).map(|entry| entry.0).collect()
        })
    }

    pub(super) fn start_with_popularity(&self, person: &Person, mix: &Mix, scores: &mut Vec<f32>) {
        let catalogue = &self.catalogue;
        let active =
            person.user.latest().map_or(1.0, |time| self.model.ranker.freshness(time) as f32 / FRESHEST as f32);
        let per_user = 1.0 / self.counts.users.max(1) as f32;
        // Trends are scaled to the same total as popularity.
        let stretch = catalogue.total_popularity as f32 / catalogue.total_trend.max(1) as f32;
        let (popularity, trend) = (mix.popularity * per_user, (mix.trend + mix.current * active) * per_user * stretch);
        scores.resize(catalogue.items.len(), 0.0);
        vectorized(
            #[inline(always)]
            || {
                for ((score, &ever), &lately) in scores.iter_mut().zip(&catalogue.popularity).zip(&catalogue.trend) {
                    // The half lets the chance of liking order the items that nobody has.
                    *score = popularity * (ever as f32 + 0.5) + trend * lately as f32;
                }
            },
        );
    }

    /// An item that the model has no links to also gets a share of what its traits' other items have.
    fn add_content(&self, person: &Person, weight: f32, scores: &mut [f32]) {
        let (profile, linked) = (self.profile_of(person), self.model.ranker.links.items() as u32);
        let holders = |held: u32| &self.catalogue.holders[held as usize];
        let split = |held: u32| holders(held).split_at(holders(held).partition_point(|&item| item < linked));
        let inherited = |&(held, _): &(u32, f32)| match split(held) {
            (_, []) => 0.0,
            (old, _) => old.iter().map(|&item| scores[item as usize]).sum::<f32>() / (old.len() as f32 + 1.0),
        };
        let inherited: Vec<f32> = profile.iter().map(inherited).collect();
        for (&(held, strength), inherited) in profile.iter().zip(inherited) {
            holders(held).iter().for_each(|&item| scores[item as usize] += weight * strength);
            split(held).1.iter().for_each(|&item| {
                scores[item as usize] += inherited / self.catalogue.items[item as usize].traits.len() as f32
            });
        }
    }
}
