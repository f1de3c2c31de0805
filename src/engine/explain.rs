//! Why an item is in a list, from the terms of its score.

use super::{Engine, Person, recommend::LIKED};
use crate::{dataset::ItemIx, math::Top};

const MOST_REASONS: usize = 3;
/// A smaller count would give a trusted person's rating away.
const FEWEST_TRUSTED: usize = 3;

/// They name no other user, and no other user's rating.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reasons {
    /// The person's items that raised the score most, with their rating, if any, and their part of the affinity.
    pub items: Vec<(ItemIx, Option<f64>, f32)>,
    /// Names and values that the item shares with the person's history.
    pub attributes: Vec<(String, String)>,
    pub trusted_likes: Option<usize>,
}

impl Engine {
    pub fn explain(&self, person: &Person, items: impl Iterator<Item = ItemIx>) -> Vec<Reasons> {
        if !self.model.is_trained() {
            return items.map(|_| Reasons::default()).collect();
        }
        let (ranker, user) = (&self.model.ranker, &person.user);
        let profile = self.profile_of(person);
        let history = self.weighted_history(person, &ranker.mix);
        let reasons = |item: ItemIx| {
            let mut top = Top::new(MOST_REASONS, |a: &ItemIx, b: &ItemIx| self.item_id(*a).cmp(self.item_id(*b)));
            for (own, weight) in history.iter().copied().filter(|(_, weight)| *weight > 0.0) {
                let part = weight * ranker.links.between(own, item.0);
                if part > 0.0 {
                    top.offer(part, ItemIx(own));
                }
            }
            let rating = |own: ItemIx| {
                user.ratings().find(|rating| rating.0 == own).map(|rating| self.scale.to_rating(rating.1))
            };
            let mut items: Vec<(ItemIx, Option<f64>, f32)> = Vec::new();
            for (part, own) in top.finish() {
                // An item can be in a history twice, as when it was bought and then rated.
                match items.iter_mut().find(|reason| reason.0 == own) {
                    Some(reason) => reason.2 += part,
                    None => items.push((own, rating(own), part)),
                }
            }
            let shared =
                profile.iter().filter(|(held, strength)| *strength > 0.0 && self.item(item).traits.contains(held));
            let label = |&(held, _): &(u32, f32)| {
                let held = &self.catalogue.traits[held as usize];
                (held.name.to_string(), self.model.items.described.vocabulary.label(held))
            };
            let mut likes = 0;
            self.item(item).raters.among(user.trusted(), |_, stars| likes += usize::from(stars > LIKED));
            let trusted_likes = (likes >= FEWEST_TRUSTED).then_some(likes);
            Reasons { items, attributes: shared.take(MOST_REASONS).map(label).collect(), trusted_likes }
        };
        items.map(reasons).collect()
    }
}
