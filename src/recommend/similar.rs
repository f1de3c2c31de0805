//! Items like an item.

use super::{
    Likeness,
    order::{self, Order, Subject},
};
use crate::{
    dataset::{ItemIx, Link},
    models::ranker::Mix,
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

pub(super) fn order(Subject { state, ratings, lists, person, .. }: Subject, item: ItemIx, likeness: Likeness) -> Order {
    if likeness == Likeness::Cooccurrence {
        return order::bounded(state, cooccurrence(state, item), |place| ItemIx(place as u32), |_, score| score);
    }
    let mut closeness = lists.popularity(state, person, &Mix { popularity: POPULARITY, ..Mix::default() });
    let links = lists.ranker.links.of(lists.slot(item)).filter(|link| link.weight > 0.0);
    let strongest = links.clone().map(|link| link.weight).fold(1e-9, f32::max);
    links.for_each(|link| closeness[link.to as usize] += LINKS * link.weight / strongest);
    let profile = lists.profile(state, [Link::new(lists.slot(item), 1.0)].into_iter());
    let total: f32 = profile.iter().map(|value| value.weight).sum();
    for value in profile {
        lists.postings[value.to as usize]
            .iter()
            .for_each(|&slot| closeness[slot as usize] += ATTRIBUTES * value.weight / total);
    }
    let score = move |other, closeness| closeness * (1.0 - TASTE + TASTE * ratings.agreement(item, other));
    order::bounded(state, closeness, |slot| ItemIx(lists.slots.in_state()[slot]), score)
}

/// What an item's neighbours rest on.
pub(super) fn basis(Subject { state, lists, .. }: Subject, item: ItemIx) -> Basis {
    match lists.ranker.links.of(lists.slot(item)).next() {
        Some(_) if state.item(item).raters.is_empty() => Basis::Interactions,
        Some(_) => Basis::Ratings,
        None if lists.values_of[lists.slot(item) as usize].is_empty() => Basis::Popularity,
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
