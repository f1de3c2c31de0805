//! Items like an item.

use super::{
    Likeness,
    order::{self, Order, Subject},
};
use crate::{
    dataset::{ItemIx, Link},
    predict::Basis,
    state::State,
};

/// Ratings that one co-occurrence request reads. Past that, it samples the item's raters.
const MOST_STEPS: usize = 4_000_000;
/// The shares of closeness that come from links, attributes and popularity.
const LINKS: f32 = 0.8;
const ATTRIBUTES: f32 = 0.19;
const POPULARITY: f32 = 0.01;
/// The share of closeness that depends on agreement in taste.
const TASTE: f32 = 0.4;

pub(super) fn order(Subject { state, ratings, lists, .. }: Subject, item: ItemIx, likeness: Likeness) -> Order {
    if likeness == Likeness::Cooccurrence {
        return order::bounded(state, cooccurrence(state, item), ItemIx, |_, score| score);
    }
    let (ranker, slot) = (&lists.ranker, lists.slot(item));
    let mut closeness = lists.popularity.now(ranker).mixed(POPULARITY / state.counts().users.max(1) as f32, 0.0);
    for links in [&ranker.linear, &ranker.together] {
        let links = links.of(slot).filter(|link| link.weight > 0.0);
        let strongest = links.clone().map(|link| link.weight).fold(1e-9, f32::max);
        links.for_each(|link| closeness[link.to as usize] += LINKS / 2.0 * link.weight / strongest);
    }
    let profile = lists.content.profile(&[Link::new(slot, 1.0)], state.counts().items);
    let total: f32 = profile.iter().map(|value| value.weight).sum();
    lists.content.spread(&profile, ATTRIBUTES / total, usize::MAX, &mut closeness);
    let score = move |other, closeness| closeness * (1.0 - TASTE + TASTE * ratings.agreement(item, other));
    order::bounded(state, closeness, |slot| lists.item(slot), score)
}

/// What an item's neighbours rest on.
pub(super) fn basis(Subject { state, lists, .. }: Subject, item: ItemIx) -> Basis {
    match lists.ranker.together.of(lists.slot(item)).next() {
        Some(_) if state.item(item).raters.is_empty() => Basis::Interactions,
        Some(_) => Basis::Ratings,
        None if lists.content.values_of(lists.slot(item)).is_empty() => Basis::Popularity,
        None => Basis::Attributes,
    }
}

fn cooccurrence(state: &State, item: ItemIx) -> Vec<f32> {
    let mut scores = vec![0.0; state.item_slots()];
    let raters = state.item(item).raters.iter().map(|rater| state.user(rater.user));
    let stride = 1 + raters.clone().map(|user| user.ratings.len()).sum::<usize>() / MOST_STEPS;
    for user in raters.filter(|user| (user.digest.0 as usize).is_multiple_of(stride)) {
        user.ratings.iter().for_each(|entry| scores[entry.other as usize] += stride as f32);
    }
    let count = |item| state.item(item).raters.len() as f32;
    for (other, score) in (0..).map(ItemIx).zip(&mut scores).filter(|(_, score)| **score > 0.0) {
        *score = (*score / (count(item) * count(other)).sqrt()).min(1.0);
    }
    scores
}
