//! How what is derived from the rows keeps in step with them.

use super::{Pair, State};
use crate::{
    dataset::{ItemIx, NO_INDEX, UserIx},
    math::prefetch_at,
};

/// Rows and items that one slice of a [`Binder`] visits, which takes about a millisecond.
const SLICE_ROWS: usize = 20_000;
const ITEM_COST: usize = 40;

/// One effect of a change. A user or an item is created before its pairs, and freed after them.
#[derive(Debug, Clone, Copy)]
pub enum Update {
    /// It is new or gone, or has other attributes.
    Item(ItemIx),
    /// The same, or they trust other users.
    User(UserIx),
    Pair {
        user: UserIx,
        before: Option<Pair>,
        after: Option<Pair>,
    },
}

/// A model's view of the state: index maps, and whatever follows from the model and the rows together.
pub trait Binding {
    fn bind_item(&mut self, state: &State, item: ItemIx);

    fn bind_user(&mut self, state: &State, user: UserIx);

    /// Counts a pair in, or with a `sign` of −1 takes it back.
    fn count(&mut self, user: UserIx, pair: &Pair, sign: i32);

    /// Comes once a changed pair is counted anew, unless its user is being erased.
    fn after_pair(&mut self, _state: &State, _user: UserIx) {}

    fn follow(&mut self, state: &State, update: &Update) {
        match *update {
            Update::Item(item) => self.bind_item(state, item),
            Update::User(user) => self.bind_user(state, user),
            Update::Pair { user, before, after } => {
                before.inspect(|pair| self.count(user, pair, -1));
                after.inspect(|pair| self.count(user, pair, 1));
                if state.user(user).exists {
                    self.after_pair(state, user);
                }
            }
        }
    }
}

/// Binds a model in short slices, between which the state may change: first the items, then the users with their rows.
pub struct Binder<B: ?Sized> {
    /// Those below these indexes are bound. Once all are, so is any that comes later.
    items: usize,
    users: usize,
    pub binding: Box<B>,
}

impl<B: Binding + ?Sized> Binder<B> {
    pub fn new(binding: Box<B>) -> Self {
        Self { items: 0, users: 0, binding }
    }

    /// Returns whether there is more to do.
    pub fn advance(&mut self, state: &State) -> bool {
        let mut work = 0;
        while self.items < state.item_slots() && work < SLICE_ROWS {
            self.binding.bind_item(state, ItemIx(self.items as u32));
            (self.items, work) = (self.items + 1, work + ITEM_COST);
        }
        if work >= SLICE_ROWS {
            return true;
        }
        self.items = usize::MAX;
        while self.users < state.user_slots() && work < SLICE_ROWS {
            let user = UserIx(self.users as u32);
            self.binding.bind_user(state, user);
            state.user(user).pairs().iter().for_each(|pair| self.binding.count(user, pair, 1));
            (self.users, work) = (self.users + 1, work + ITEM_COST + state.user(user).size());
        }
        self.users < state.user_slots()
    }

    /// Passes on what concerns the part that is bound. The rest will be read as it is by then.
    pub fn follow(&mut self, state: &State, update: &Update) {
        let is_bound = match *update {
            Update::Item(item) => item.get() < self.items,
            Update::User(user) | Update::Pair { user, .. } => user.get() < self.users,
        };
        if is_bound {
            self.binding.follow(state, update);
        }
    }

    pub fn finish(mut self, state: &State) -> Box<B> {
        while self.advance(state) {}
        self.binding
    }
}

/// Between the state's indexes and a model's, both ways. [`NO_INDEX`] stands where the other side has none.
pub struct IndexMap {
    to_model: Vec<u32>,
    to_state: Vec<u32>,
}

impl IndexMap {
    pub fn new(in_model: usize) -> Self {
        Self { to_model: Vec::new(), to_state: vec![NO_INDEX; in_model] }
    }

    pub fn set(&mut self, in_state: u32, in_model: Option<u32>) {
        self.to_model.resize(self.to_model.len().max(in_state as usize + 1), NO_INDEX);
        let old = std::mem::replace(&mut self.to_model[in_state as usize], in_model.unwrap_or(NO_INDEX));
        if let Some(back) = self.to_state.get_mut(old as usize) {
            *back = NO_INDEX;
        }
        if let Some(in_model) = in_model {
            self.to_state.resize(self.to_state.len().max(in_model as usize + 1), NO_INDEX);
            self.to_state[in_model as usize] = in_state;
        }
    }

    #[inline(always)]
    pub fn in_model(&self, in_state: u32) -> u32 {
        self.to_model.get(in_state as usize).copied().unwrap_or(NO_INDEX)
    }

    /// Starts loading what [`Self::in_model`] reads into the cache.
    #[inline(always)]
    pub fn prefetch(&self, in_state: u32) {
        prefetch_at(&self.to_model, in_state as usize);
    }

    /// For each of the model's indexes.
    #[inline(always)]
    pub fn in_state(&self) -> &[u32] {
        &self.to_state
    }
}
