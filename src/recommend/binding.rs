//! The ranker, bound to the live rows.

use std::sync::Arc;

use super::{content::Content, kept::Kept, matches::Matches, popularity::Popularity};
use crate::{
    dataset::{ItemIx, NO_INDEX, UserIx},
    domain::Scale,
    models::{Ranker, ranker::Standing},
    state::{Binding, IndexMap, Pair, State},
};

/// A catalogue of up to this many items is all head. A larger one has a head of about the second size.
const SMALL_CATALOGUE: usize = 16_384;
const HEAD: usize = 4096;

/// An item's slot is its index in the ranker. Newer items get the slots after those.
pub struct Lists {
    pub ranker: Arc<Ranker>,
    pub(super) store_scale: Scale,
    pub(super) slots: IndexMap,
    pub(super) popularity: Popularity,
    pub(super) content: Content,
    pub(super) matches: Matches,
    /// By user: what their pairs are counted as.
    standings: Vec<Standing>,
    pub(super) kept: Kept,
}

impl Lists {
    /// It has yet to be bound.
    pub fn new(ranker: Arc<Ranker>, state: &State) -> Self {
        let mut popularity = Popularity::default();
        popularity.reach(ranker.items.len());
        Self {
            store_scale: state.scale,
            slots: IndexMap::new(ranker.items.len()),
            popularity,
            content: Content::default(),
            matches: Matches::default(),
            standings: Vec::with_capacity(state.user_slots()),
            kept: Kept::new(&ranker, state.counts().users),
            ranker,
        }
    }

    #[inline(always)]
    pub(super) fn slot(&self, item: ItemIx) -> u32 {
        self.slots.in_model(item.0)
    }

    /// It is past the end of the state's items if the slot is empty.
    #[inline(always)]
    pub(super) fn item(&self, slot: u32) -> ItemIx {
        ItemIx(self.slots.in_state()[slot as usize])
    }

    /// Whether the item had no rows at the training, so that no link leads to it or from it.
    #[inline(always)]
    pub(super) fn is_new(&self, item: ItemIx) -> bool {
        self.slot(item) as usize >= self.ranker.together.reach()
    }

    /// How many of the ranker's items are in the [head](super::sums).
    pub(super) fn trained_head(&self) -> usize {
        trained_head(&self.ranker)
    }

    /// Newer items have other slots in each process, so either all of them are in the head or none is.
    pub(super) fn head(&self, state: &State) -> usize {
        let is_small = self.ranker.items.len().max(state.counts().items) <= SMALL_CATALOGUE;
        if is_small { self.slots.in_state().len() } else { self.trained_head() }
    }

    pub(super) fn has_new_items(&self) -> bool {
        self.slots.in_state().len() > self.ranker.together.reach()
    }

    /// Gives the user the standing that their rows call for, and returns the one that they had.
    fn review(&mut self, state: &State, user: UserIx) -> Standing {
        let rows = state.user(user);
        let now = rows.span().map(|span| self.ranker.arrivals.standing(&span, rows.digest)).unwrap_or_default();
        let before = std::mem::replace(&mut self.standings[user.get()], now);
        if now != before {
            self.popularity.count_account(before, -1);
            self.popularity.count_account(now, 1);
        }
        before
    }
}

pub(super) fn trained_head(ranker: &Ranker) -> usize {
    match ranker.items.len() {
        items @ ..=SMALL_CATALOGUE => items,
        _ => HEAD.max(ranker.linear.reach()),
    }
}

impl Binding for Lists {
    fn bind_item(&mut self, state: &State, item: ItemIx) {
        let (stored, mut slot) = (state.item(item), self.slot(item));
        if state.has_item(item) && slot == NO_INDEX {
            slot = self.ranker.items.find(state.item_id(item)).unwrap_or(self.slots.in_state().len() as u32);
        }
        self.slots.set(item.0, state.has_item(item).then_some(slot));
        self.popularity.reach(self.slots.in_state().len());
        self.matches.follow(state, item);
        self.kept.forget_catalogue();
        let values = stored.values.iter().map(|&place| state.attribute_index().value(place));
        self.content.describe(slot, self.ranker.item_vocabulary.telling(values).collect(), &self.ranker);
    }

    fn bind_user(&mut self, state: &State, user: UserIx) {
        self.standings.resize(self.standings.len().max(user.get() + 1), Standing::default());
        self.review(state, user);
        self.kept.forget_popularity();
    }

    fn count(&mut self, user: UserIx, pair: &Pair, sign: i32) {
        self.popularity.count(&self.ranker, self.slot(pair.item), pair, self.standings[user.get()], sign);
        self.kept.forget_user(user);
    }

    fn after_pair(&mut self, state: &State, user: UserIx) {
        let (before, now) = (self.review(state, user), self.standings[user.get()]);
        for pair in (now != before).then(|| state.user(user).pairs()).into_iter().flatten() {
            let slot = self.slot(pair.item);
            self.popularity.count(&self.ranker, slot, &pair, before, -1);
            self.popularity.count(&self.ranker, slot, &pair, now, 1);
        }
    }
}
