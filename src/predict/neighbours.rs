//! Users and items whose vectors are alike.

use super::Ratings;
use crate::{
    dataset::{ItemIx, UserIx},
    math::{MatrixRows, Top, dot},
    state::State,
};

/// Users whose vectors are worked out under one hold of the lock.
const AT_A_TIME: usize = 256;

/// Of the factors, leaving the biases out.
fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let product = |a: &[f32], b: &[f32]| dot(a, b) - a[0] * b[0];
    (product(a, b) / (product(a, a) * product(b, b)).max(1e-12).sqrt()).clamp(-1.0, 1.0)
}

impl Ratings {
    /// How much the same people like two items, from −1 to 1.
    pub fn agreement(&self, item: ItemIx, other: ItemIx) -> f32 {
        cosine(self.vector(0, Some(item)), self.vector(0, Some(other)))
    }

    /// The user's row in the model, if their ratings are the ones that it was trained on.
    fn unchanged(&self, user: UserIx) -> Option<usize> {
        self.trained(user).filter(|&row| self.model.checksums.get(row) == Some(&self.checksums[user.get()]))
    }

    /// Works out the vectors that [`Self::nearest_users`] needs, for a few users from `first` on, and returns where to
    /// go on.
    pub fn prepare_users(&self, state: &State, first: usize) -> Option<usize> {
        let next = state.user_slots().min(first + AT_A_TIME);
        let is_stale = |user: &UserIx| !state.user(*user).ratings.is_empty() && self.unchanged(*user).is_none();
        let stale = (first as u32..next as u32).map(UserIx).filter(is_stale);
        stale.for_each(|user| self.prepare(&state.person_at(Some(user))));
        (next < state.user_slots()).then_some(next)
    }

    /// The users with ratings whose tastes point most nearly the same way, by cosine.
    pub fn nearest_users(&self, state: &State, user: UserIx, count: usize) -> Vec<(UserIx, f32)> {
        let taste = |user| self.taste(&state.person_at(Some(user)));
        let own = &taste(user).vectors[0];
        let mut top = Top::new(count, |a: &UserIx, b: &UserIx| state.user_id(*a).cmp(state.user_id(*b)));
        for other in state.users().filter(|&other| other != user && !state.user(other).ratings.is_empty()) {
            let score = match self.unchanged(other) {
                Some(row) => cosine(own, self.model.lead().users.at(row)),
                None => cosine(own, &taste(other).vectors[0]),
            };
            top.offer(score, other);
        }
        top.finish().into_iter().map(|(score, other)| (other, score)).collect()
    }
}
