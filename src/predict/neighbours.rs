//! Users and items whose vectors are alike.

use std::cmp::Ordering;

use super::Ratings;
use crate::{
    dataset::{ItemIx, UserIx},
    domain::Id,
    math::{Top, dot},
    state::State,
};

/// Users whose vectors are compared under one hold of the lock.
const AT_A_TIME: usize = 256;

/// Of the factors, leaving the biases out.
fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let product = |a: &[f32], b: &[f32]| dot(a, b) - a[0] * b[0];
    (product(a, b) / (product(a, a) * product(b, b)).max(1e-12).sqrt()).clamp(-1.0, 1.0)
}

impl Ratings {
    /// How much the same people like two items, from −1 to 1.
    pub fn agreement(&self, item: ItemIx, other: ItemIx) -> f32 {
        cosine(&self.vector(0, Some(item)), &self.vector(0, Some(other)))
    }

    /// The user's row in the model, if their ratings are the ones that it was trained on.
    fn unchanged(&self, user: UserIx) -> Option<usize> {
        self.trained(user).filter(|&row| self.model.checksums.get(row) == Some(&self.checksums[user.get()]))
    }

    /// Offers `nearest` a few users with ratings, from `first` on, by the cosine of their taste and this one's. Returns
    /// where to go on.
    pub fn offer_similar_users(
        &self,
        state: &State,
        user: UserIx,
        first: usize,
        nearest: &mut Top<Id, impl Fn(&Id, &Id) -> Ordering>,
    ) -> Option<usize> {
        let taste = |user| self.taste(&state.person_at(Some(user)));
        let (own, next) = (&taste(user).vectors[0], state.user_slots().min(first + AT_A_TIME));
        let others = (first as u32..next as u32).map(UserIx);
        for other in others.filter(|&other| other != user && !state.user(other).ratings.is_empty()) {
            let score = match self.unchanged(other) {
                Some(row) => cosine(own, &self.model.lead().users.at(row)),
                None => cosine(own, &taste(other).vectors[0]),
            };
            if score >= nearest.floor() {
                nearest.offer(score, state.user_id(other).clone());
            }
        }
        (next < state.user_slots()).then_some(next)
    }
}
