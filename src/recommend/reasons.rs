//! Why an item is in a list, from the terms of its score.

use foldhash::HashMap;

use super::order::{Scored, Subject};
use crate::{
    dataset::{ItemIx, Link},
    math::Top,
    predict::LIKED,
};

const MOST_REASONS: usize = 3;
/// A smaller count would give a trusted person's rating away.
const FEWEST_TRUSTED: usize = 3;

/// They name no other user, and no other user's rating.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reasons {
    /// The person's items that raised the score most.
    pub items: Vec<OwnItem>,
    /// Names and values that the item shares with the person's history.
    pub attributes: Vec<(String, String)>,
    pub trusted_likes: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OwnItem {
    pub item: ItemIx,
    pub rating: Option<f64>,
    pub contribution: f32,
}

pub(super) fn of(Subject { state, lists, person, .. }: Subject, page: &[Scored]) -> Vec<Reasons> {
    let ranker = &lists.ranker;
    if ranker.items.is_empty() {
        return vec![Reasons::default(); page.len()];
    }
    // An item can be in a history twice, as when it was bought and then rated.
    let mut history = HashMap::<u32, f32>::default();
    lists
        .weighted_history(person, &ranker.mix)
        .iter()
        .for_each(|own| *history.entry(own.to).or_default() += own.weight);
    let by_id = |a: &ItemIx, b: &ItemIx| state.item_id(*a).cmp(state.item_id(*b));
    let mut tops: HashMap<u32, _> =
        page.iter().map(|scored| (lists.slot(scored.item), Top::new(MOST_REASONS, by_id))).collect();
    for (&own, &weight) in history.iter().filter(|(_, weight)| **weight > 0.0) {
        for link in ranker.links.of(own).filter(|link| link.weight > 0.0) {
            if let Some(top) = tops.get_mut(&link.to) {
                top.offer(weight * link.weight, ItemIx(lists.slots.in_state()[own as usize]));
            }
        }
    }
    let profile = lists.profile_of(state, person);
    let reasons = |&Scored { item, .. }: &Scored| {
        let own = |(contribution, item): (f32, ItemIx)| {
            let rating = person.rows.ratings.iter().find(|entry| entry.other == item.0);
            OwnItem { item, rating: rating.map(|entry| state.scale.to_rating(entry.stars)), contribution }
        };
        let values = &lists.values_of[lists.slot(item) as usize];
        let shared = profile.iter().filter(|value| value.weight > 0.0 && values.contains(&value.to));
        let label = |value: &Link| {
            let value = &lists.values[value.to as usize];
            (value.name.to_string(), ranker.item_vocabulary.label(value))
        };
        let mut likes = 0;
        state.item(item).raters.among(person.rows.trusted(), |_, stars| likes += usize::from(stars > LIKED));
        Reasons {
            items: tops.remove(&lists.slot(item)).into_iter().flat_map(Top::finish).map(own).collect(),
            attributes: shared.take(MOST_REASONS).map(label).collect(),
            trusted_likes: (likes >= FEWEST_TRUSTED).then_some(likes),
        }
    };
    page.iter().map(reasons).collect()
}
