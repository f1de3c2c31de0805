//! How likely a person is to choose each item.

use std::{cell::RefCell, cmp::Reverse};

use super::{
    Lists,
    binding::{Kept, RATING_UNITS},
    order::{self, Order, Subject},
};
use crate::{
    dataset::{ItemIx, Link, Seconds, UserIx},
    math::{Top, vectorized},
    models::{
        Ranker, Tally,
        ranker::{FRESH_SHARE, FRESHEST, Mix, Packed},
    },
    predict::LIKED,
    state::{Person, State, User},
};

/// How many of a trusted user's latest items are looked at.
const LATEST_OF_TRUSTED: usize = 300;
/// A history keeps the sum of its links if it holds one in this many items, so that the sum takes at most 32 bytes a row.
const LONG_HISTORY: usize = 8;
/// How many of a history's attribute values draw other items, and how many items they may visit.
const PROFILE: usize = 8;
const PROFILE_STEPS: usize = 100_000;
const SEGMENT_WEIGHT: f32 = 0.3;

thread_local! {
    static VALUE_SUMS: RefCell<Tally> = RefCell::new(Tally::new(0));
}

/// A rating or an interaction.
#[derive(Clone, Copy)]
struct Past {
    slot: u32,
    /// How much it speaks for similar items.
    weight: f32,
    time: Seconds,
}

/// By affinity, times a power of the chance of liking.
pub(super) fn order(Subject { state, lists, person, predictor, member, .. }: Subject) -> Order {
    let score = move |item, affinity| {
        Mix::score(affinity, (lists.ranker.mix.liking * predictor.log_liking(member.unwrap_or(0), item)).exp())
    };
    order::bounded(state, lists.served_affinity(state, person), |slot| ItemIx(lists.slots.in_state()[slot]), score)
}

impl Lists {
    /// By slot. For the ranker's own items it is linear in each weight of the mix, which is how training tells the
    /// signals apart.
    pub fn affinity(&self, state: &State, person: &Person, links: &Packed, mix: &Mix) -> Vec<f32> {
        let mut scores = self.popularity(state, person, mix);
        links.add_to(&mut scores, &self.weighted_history(person, mix));
        self.add_trust_and_content(state, person, mix, &mut scores);
        scores
    }

    fn served_affinity(&self, state: &State, person: &Person) -> Vec<f32> {
        let (ranker, size) = (&self.ranker, person.rows.size());
        if ranker.items.is_empty() {
            return self.popularity(state, &state.person(None), &Mix::NEWCOMER);
        }
        if size * LONG_HISTORY > ranker.items.len() {
            let kept = person.cached(&self.kept, Kept::default);
            let linked = kept.linked.get_or_init(|| {
                let mut sums = vec![0.0; ranker.items.len()];
                ranker.links.add_to(&mut sums, &self.weighted_history(person, &ranker.mix));
                sums.into()
            });
            let mut scores = self.popularity(state, person, &ranker.mix);
            scores.iter_mut().zip(linked).for_each(|(score, linked)| *score += linked);
            self.add_trust_and_content(state, person, &ranker.mix, &mut scores);
            return scores;
        }
        if size > 0 {
            return self.affinity(state, person, &ranker.links, &ranker.mix);
        }
        let mut scores = self.affinity(state, person, &ranker.links, &ranker.mix.for_newcomer());
        let values = ranker.user_vocabulary.places_of(&person.rows.attributes);
        for link in values.iter().flat_map(|&value| &ranker.segments[value as usize]) {
            scores[link.to as usize] += SEGMENT_WEIGHT * link.weight / values.len() as f32;
        }
        scores
    }

    fn history<'a>(&'a self, user: &'a User) -> impl DoubleEndedIterator<Item = Past> + 'a {
        let met = user.events.iter().map(|event| Past {
            slot: self.slot(event.item),
            weight: event.kind.weight,
            time: event.time,
        });
        met.chain(user.ratings.iter().map(|entry| Past {
            slot: self.slot(ItemIx(entry.other)),
            weight: Ranker::weight(self.store_scale.stars_on(self.ranker.scale, entry.stars)),
            time: entry.time,
        }))
    }

    pub(super) fn weighted_history(&self, person: &Person, mix: &Mix) -> Vec<Link> {
        let boost = |time| 1.0 + mix.recency / FRESHEST as f32 * self.ranker.freshness(time) as f32;
        self.history(&person.rows).map(|past| Link::new(past.slot, past.weight * boost(past.time))).collect()
    }

    pub(super) fn popularity(&self, state: &State, person: &Person, mix: &Mix) -> Vec<f32> {
        let active = person.rows.latest().map_or(1.0, |time| self.ranker.freshness(time) as f32 / FRESHEST as f32);
        let per_user = 1.0 / (state.counts().users.max(1) as f32 * RATING_UNITS as f32);
        // Trends are scaled to the same total as popularity, unless far less is fresh than usually is.
        let least = 0.5 * FRESH_SHARE * FRESHEST as f32 * self.total_popularity as f32;
        let stretch = self.total_popularity as f32 / least.max(self.total_trend as f32).max(1.0);
        let (popularity, trend) = (mix.popularity * per_user, (mix.trend + mix.current * active) * per_user * stretch);
        let mut scores = vec![0.0; self.popularity.len()];
        vectorized(
            #[inline(always)]
            || {
                for ((score, &ever), &lately) in scores.iter_mut().zip(&self.popularity).zip(&self.trend) {
                    // One user is no trend. The half lets the chance of liking order the items that nobody has.
                    let lately = (lately - RATING_UNITS * FRESHEST as i32).max(0);
                    *score = popularity * (ever + RATING_UNITS / 2) as f32 + trend * lately as f32;
                }
            },
        );
        scores
    }

    fn add_trust_and_content(&self, state: &State, person: &Person, mix: &Mix, scores: &mut [f32]) {
        let trusted = person.rows.trusted();
        let share = mix.trust / (trusted.len() as f32 + 3.0);
        for edge in trusted.iter().filter(|_| share > 0.0) {
            self.lately_liked(state, UserIx(edge.to))
                .iter()
                .for_each(|&slot| scores[slot as usize] += share * edge.weight);
        }
        if mix.content > 0.0 {
            self.add_content(&self.profile_of(state, person), mix.content, scores);
        }
    }

    /// What a trusted user has liked or bought, of their latest items. Each counts once and alike, so that a score does
    /// not give a rating away.
    fn lately_liked(&self, state: &State, user: UserIx) -> &[u32] {
        self.kept[user.get()].get_or_init(Box::default).liked.get_or_init(|| {
            let (user, is_like) = (state.user(user), |past: &Past| past.weight > Ranker::weight(LIKED));
            // Ratings come first this way, and overrule what was done with their items.
            let counted = self
                .history(user)
                .rev()
                .enumerate()
                .filter(|(place, past)| *place < user.ratings.len() || is_like(past));
            let mut latest: Vec<_> = counted.map(|(_, past)| past).collect();
            if !user.events.is_empty() {
                latest.sort_by_key(|past| past.slot);
                latest.dedup_by_key(|past| past.slot);
            }
            if latest.len() > LATEST_OF_TRUSTED {
                let id = |past: &Past| state.item_id(ItemIx(self.slots.in_state()[past.slot as usize]));
                latest.select_nth_unstable_by_key(LATEST_OF_TRUSTED, |past| (Reverse(past.time), id(past)));
            }
            latest.into_iter().take(LATEST_OF_TRUSTED).filter(is_like).map(|past| past.slot).collect()
        })
    }

    /// An item that the ranker has no links to also gets a share of what its values' other items have.
    fn add_content(&self, profile: &[Link], weight: f32, scores: &mut [f32]) {
        let postings = |value: &Link| &self.postings[value.to as usize];
        let split = |value| {
            postings(value)
                .split_at(postings(value).partition_point(|&slot| (slot as usize) < self.ranker.links.items()))
        };
        let inherited = |value| match split(value) {
            (_, []) => 0.0,
            (old, _) => old.iter().map(|&slot| scores[slot as usize]).sum::<f32>() / (old.len() as f32 + 1.0),
        };
        let inherited: Vec<f32> = profile.iter().map(inherited).collect();
        for (value, inherited) in profile.iter().zip(inherited) {
            postings(value).iter().for_each(|&slot| scores[slot as usize] += weight * value.weight);
            split(value)
                .1
                .iter()
                .for_each(|&slot| scores[slot as usize] += inherited / self.values_of[slot as usize].len() as f32);
        }
    }

    pub(super) fn profile_of(&self, state: &State, person: &Person) -> Vec<Link> {
        let kept = person.cached(&self.kept, Kept::default);
        if let Some((_, profile)) =
            kept.profile.lock().ok().and_then(|kept| kept.clone()).filter(|kept| kept.0 == self.edition)
        {
            return profile;
        }
        let profile = self.profile(state, self.history(&person.rows).map(|past| Link::new(past.slot, past.weight)));
        _ = kept.profile.lock().map(|mut kept| *kept = Some((self.edition, profile.clone())));
        profile
    }

    /// The attribute values that mark some weighted slots out, strongest first.
    pub(super) fn profile(&self, state: &State, slots: impl Iterator<Item = Link>) -> Vec<Link> {
        let mut top = Top::new(PROFILE, |a: &Link, b| self.values[a.to as usize].cmp(&self.values[b.to as usize]));
        let size = |value: &Link| self.postings[value.to as usize].len();
        VALUE_SUMS.with_borrow_mut(|sums| {
            sums.reach(self.values.len());
            let mut count = 0.0;
            slots.for_each(|slot| {
                sums.add(self.values_of[slot.to as usize].iter().map(|&value| Link::new(value, slot.weight)));
                count += 1.0;
            });
            for sum in sums.drain().filter(|sum| sum.weight != 0.0 && size(sum) > 1) {
                let rarity = (1.0 + state.counts().items as f32 / size(&sum) as f32).ln();
                // Rounding keeps the order of adding from deciding a tie.
                let strength = (sum.weight * 1024.0).round() / 1024.0 / (count + 1.0) * rarity;
                top.offer(strength.abs(), Link::new(sum.to, strength));
            }
        });
        let mut steps = 0;
        let affordable = |value: &Link| {
            let before = steps;
            steps += size(value);
            before < PROFILE_STEPS
        };
        top.finish().into_iter().map(|(_, value)| value).filter(affordable).collect()
    }
}
