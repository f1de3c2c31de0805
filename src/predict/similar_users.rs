//! The circles of a model, bound to the live users.

use std::sync::Arc;

use crate::{
    dataset::{ItemIx, Link, NO_INDEX, UserIx},
    models::Circles,
    state::{Binding, IndexMap, Pair, State},
};

pub struct SimilarUsers {
    pub circles: Arc<Circles>,
    users: IndexMap,
}

impl SimilarUsers {
    /// It has yet to be bound.
    pub fn new(circles: Arc<Circles>) -> Self {
        Self { users: IndexMap::new(circles.users.len()), circles }
    }

    /// Starts loading what [`Self::of`] reads into the cache.
    pub fn prefetch(&self, user: UserIx) {
        self.circles.similar.prefetch(self.users.in_model(user.0));
    }

    /// The users that MCA-BTD adds to those whom this one trusts. Whoever takes an erased user's id is not among them.
    pub fn of(&self, user: UserIx) -> Vec<Link> {
        let in_state = |link: Link| Link { to: self.users.in_state()[link.to as usize], ..link };
        let (similar, mut found) = (self.circles.similar.of(self.users.in_model(user.0)), Vec::with_capacity(64));
        similar.map(in_state).filter(|link| link.to != NO_INDEX).for_each(|link| found.push(link));
        found
    }
}

impl Binding for SimilarUsers {
    fn bind_item(&mut self, _: &State, _: ItemIx) {}

    fn bind_user(&mut self, state: &State, user: UserIx) {
        let is_same_person = state.user(user).exists && !state.erased_since(user, self.circles.position);
        self.users.set(user.0, self.circles.users.find(state.user_id(user)).filter(|_| is_same_person));
    }

    fn count(&mut self, _: UserIx, _: &Pair, _: i32) {}
}
