//! The items that a list may hold, at a bit for each.

use fixedbitset::FixedBitSet;

use crate::{dataset::ItemIx, math::vectorized, state::State};

#[derive(Clone)]
pub struct Eligible {
    items: FixedBitSet,
    /// There are no more than this.
    most: usize,
}

impl Eligible {
    pub(super) fn available(state: &State) -> Self {
        Self { items: state.available().clone(), most: state.counts().items }
    }

    pub(super) fn only(state: &State, items: impl Iterator<Item = ItemIx>) -> Self {
        let mut only = Self::available(state);
        only.keep(&set_of(state, items));
        only
    }

    /// False for an index past the end, as that of an empty slot is.
    #[inline(always)]
    pub fn has(&self, item: ItemIx) -> bool {
        self.items.contains(item.get())
    }

    pub(super) fn most(&self) -> usize {
        self.most
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ItemIx> {
        self.items.ones().map(|item| ItemIx(item as u32))
    }

    /// Takes the item out, and returns whether it was there.
    #[inline]
    pub(super) fn take(&mut self, item: ItemIx) -> bool {
        let was_there = self.has(item);
        self.items.remove(item.get());
        was_there
    }

    pub(super) fn remove(&mut self, items: impl IntoIterator<Item = ItemIx>) {
        items.into_iter().for_each(|item| self.items.remove(item.get()));
    }

    pub(super) fn keep(&mut self, set: &FixedBitSet) {
        self.items.intersect_with(set);
        self.recount();
    }

    pub(super) fn remove_set(&mut self, set: &FixedBitSet) {
        self.items.difference_with(set);
        self.recount();
    }

    fn recount(&mut self) {
        let words = self.items.as_slice();
        self.most = vectorized(
            #[inline(always)]
            || words.iter().fold(0, |count, word| count + word.count_ones() as usize),
        );
    }
}

pub(super) fn set_of(state: &State, items: impl IntoIterator<Item = ItemIx>) -> FixedBitSet {
    let mut set = FixedBitSet::with_capacity(state.item_slots());
    items.into_iter().for_each(|item| set.insert(item.get()));
    set
}
