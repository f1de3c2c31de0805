//! Items like an item.

use super::{
    Eligible, Likeness,
    order::{self, Scored, Subject},
    search::Bounds,
    sums::{Scores, Sums},
};
use crate::{
    dataset::{ItemIx, Link},
    predict::Basis,
};

/// Rows that one co-occurrence request reads. Past that, it samples the item's users.
const MOST_STEPS: usize = 4_000_000;
/// The shares of closeness that come from links, attributes and popularity.
const LINKS: f32 = 0.8;
const ATTRIBUTES: f32 = 0.19;
const POPULARITY: f32 = 0.01;
/// The share of closeness that depends on agreement in taste.
const TASTE: f32 = 0.4;
/// What resemblance in words or embeddings adds: between two items with links, and where either is new.
const WORDS_BESIDE_LINKS: f32 = 0.15;
const WORDS_ALONE: f32 = 0.6;
const WORD_STEPS: usize = 20_000;

pub(super) struct Neighbours<'a> {
    subject: Subject<'a>,
    item: ItemIx,
    closeness: Scores<'a>,
    /// The share of it that depends on taste.
    taste: f32,
    pub basis: Basis,
}

impl<'a> Neighbours<'a> {
    pub fn of(
        subject @ Subject { state, lists, .. }: Subject<'a>,
        item: ItemIx,
        likeness: Likeness,
        eligible: &Eligible,
    ) -> Self {
        let (ranker, slot, stored) = (&lists.ranker, lists.slot(item), state.item(item));
        let rows = if stored.raters.is_empty() { Basis::Interactions } else { Basis::Ratings };
        let (audiences, mut closeness) = (lists.popularity.now(ranker), Sums::new(lists.head(state)));
        if likeness == Likeness::Cooccurrence {
            add_cooccurrence(subject, item, &mut closeness);
            return Self {
                subject,
                item,
                closeness: closeness.with_popularity(audiences.mixed(0.0, 0.0)),
                taste: 0.0,
                basis: rows,
            };
        }
        for links in [&ranker.linear, &ranker.together] {
            let links = links.of(slot).filter(|link| link.weight > 0.0);
            let strongest = links.clone().map(|link| link.weight).fold(1e-9, f32::max);
            links.for_each(|link| closeness.add(link.to, LINKS / 2.0 * link.weight / strongest));
        }
        let profile = lists.content.profile(&[Link::new(slot, 1.0)], state.counts().items);
        let total: f32 = profile.iter().map(|value| value.weight).sum();
        lists.content.spread(&profile, ATTRIBUTES / total, &[], ranker, &mut closeness);
        let alike = state.resembling(item, WORD_STEPS, |other| eligible.has(other));
        for &Link { to: other, weight } in &alike {
            let share =
                if lists.is_new(item) || lists.is_new(ItemIx(other)) { WORDS_ALONE } else { WORDS_BESIDE_LINKS };
            closeness.add(lists.slot(ItemIx(other)), share * weight.sqrt());
        }
        let basis = match ranker.together.of(slot).next() {
            Some(_) => rows,
            None if profile.is_empty() && alike.is_empty() => Basis::Popularity,
            None => Basis::Attributes,
        };
        let popularity = audiences.mixed(POPULARITY / state.counts().users.max(1) as f32, 0.0);
        Self { subject, item, closeness: closeness.with_popularity(popularity), taste: TASTE, basis }
    }

    pub fn first(&self, eligible: &Eligible, count: usize) -> Vec<Scored> {
        let Self { subject, item, taste, .. } = *self;
        let score = |other, closeness| closeness * (1.0 - taste + taste * subject.ratings.agreement(item, other));
        order::first(subject, &self.closeness.alone(), eligible, score, count)
    }

    /// The share of another item's score that is owed to this one.
    pub fn contribution(&self, other: ItemIx) -> f32 {
        let slot = self.subject.lists.slot(other);
        let (closeness, popularity) = (self.closeness.alone().at(slot), self.closeness.popularity.of(slot));
        if closeness > 0.0 { 1.0 - popularity / closeness } else { 0.0 }
    }
}

/// Over the users who rated the item or interacted with it.
fn add_cooccurrence(Subject { state, lists, .. }: Subject, item: ItemIx, scores: &mut Sums) {
    let users = |item| {
        let stored = state.item(item);
        let others = stored.audience.iter().filter(|&&user| !stored.raters.has(user));
        stored.raters.iter().map(|rater| rater.user()).chain(others.copied())
    };
    let stride = 1 + users(item).map(|user| state.user(user).size()).sum::<usize>() / MOST_STEPS;
    for user in users(item).map(|user| state.user(user)).filter(|user| (user.digest.0 as usize).is_multiple_of(stride))
    {
        let welcome = user.pairs().into_iter().filter(|pair| pair.weight > 0.0);
        welcome.for_each(|pair| scores.add(lists.slot(pair.item), stride as f32));
    }
    let count = |item| match state.item(item) {
        stored if stored.raters.is_empty() || stored.audience.is_empty() => stored.users() as f32,
        _ => users(item).count() as f32,
    };
    let own = count(item);
    let in_tail = scores.tail.iter_mut().map(|(&slot, score)| (slot, score));
    for (slot, score) in (0..).zip(&mut scores.head).chain(in_tail).filter(|(_, score)| **score > 0.0) {
        *score = (*score / (own * count(lists.item(slot))).sqrt()).min(1.0);
    }
}
