//! The items that a list may hold, at a bit for each.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashSet;

use crate::{dataset::ItemIx, math::vectorized, state::State};

/// A copy has its own bits for this many items. They are the most used ones, as of the last load.
const NEAR: usize = 32_768;
/// Taking out more items than this is quicker on a copy of all the bits.
const MOST_LISTED: usize = 2048;

/// A list makes several copies and takes a few items out of each, so they share most of a large catalogue's bits.
#[derive(Clone)]
pub struct Eligible {
    near: FixedBitSet,
    /// It counts only past the near items, and for those that are not `removed`.
    far: Arc<FixedBitSet>,
    removed: HashSet<ItemIx>,
    /// There are no more than this.
    most: usize,
}

impl Eligible {
    pub(super) fn available(state: &State) -> Self {
        let far = state.available().clone();
        let near = FixedBitSet::with_capacity_and_blocks(far.len().min(NEAR), far.as_slice().iter().copied());
        Self { near, far, removed: HashSet::default(), most: state.counts().items }
    }

    pub(super) fn only(state: &State, items: impl Iterator<Item = ItemIx>) -> Self {
        let mut only = Self::available(state);
        only.keep(&set_of(state, items));
        only
    }

    /// False for an index past the end, as that of an empty slot is.
    #[inline(always)]
    pub fn has(&self, item: ItemIx) -> bool {
        if item.get() < NEAR { self.near.contains(item.get()) } else { self.has_far(item) }
    }

    #[inline]
    fn has_far(&self, item: ItemIx) -> bool {
        self.far.contains(item.get()) && !self.removed.contains(&item)
    }

    pub(super) fn most(&self) -> usize {
        self.most
    }

    /// A copy whose [`Self::most`] is exact.
    pub(super) fn counted(&self) -> Self {
        let mut counted = self.clone();
        counted.change(|_| {});
        counted
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ItemIx> {
        let index = |item| ItemIx(item as u32);
        let far = self.far.ones().skip_while(|&item| item < NEAR).map(index);
        self.near.ones().map(index).chain(far.filter(|item| !self.removed.contains(item)))
    }

    /// Takes the item out, and returns whether it was there.
    #[inline]
    pub(super) fn take(&mut self, item: ItemIx) -> bool {
        let was_there = self.has(item);
        self.remove([item]);
        was_there
    }

    pub(super) fn remove(&mut self, items: impl IntoIterator<Item = ItemIx>) {
        items.into_iter().for_each(|item| match item.get() {
            ..NEAR => self.near.remove(item.get()),
            _ if self.removed.len() < MOST_LISTED => _ = self.removed.insert(item),
            _ => Arc::make_mut(&mut self.far).remove(item.get()),
        });
    }

    pub(super) fn keep(&mut self, set: &FixedBitSet) {
        self.change(|bits| bits.intersect_with(set));
    }

    pub(super) fn remove_set(&mut self, set: &FixedBitSet) {
        self.change(|bits| bits.difference_with(set));
    }

    fn change(&mut self, change: impl Fn(&mut FixedBitSet)) {
        let far = Arc::make_mut(&mut self.far);
        far.as_mut_slice()[..self.near.as_slice().len()].copy_from_slice(self.near.as_slice());
        self.removed.drain().for_each(|item| far.remove(item.get()));
        change(far);
        change(&mut self.near);
        let words = far.as_slice();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        dataset::Tables,
        domain::{Entity, Id, Scale},
        math::Seed,
    };

    #[test]
    fn it_agrees_with_plain_bits_and_leaves_its_copies_alone() {
        let (mut tables, mut random, size) = (Tables::new(Scale::STARS), Seed::new(1).random(), 2 * NEAR + 7);
        (0..size).for_each(|item| _ = tables.attributes_mut(Entity::Item, &Id::trusted(&item.to_string())));
        let state = State::new(&tables);
        let mut some = |count| Vec::from_iter((0..count).map(|_| ItemIx(random.below(size) as u32)));
        let (whole, mut plain) = (Eligible::available(&state), FixedBitSet::clone(state.available()));
        let mut eligible = whole.clone();
        for count in [100, 3 * MOST_LISTED] {
            let (removed, kept) = (some(count), set_of(&state, some(size)));
            removed.iter().for_each(|&item| {
                assert_eq!(eligible.take(item), plain.contains(item.get()));
                plain.remove(item.get());
            });
            eligible.keep(&kept);
            plain.intersect_with(&kept);
            assert!(eligible.iter().map(ItemIx::get).eq(plain.ones()) && eligible.most() == plain.count_ones(..));
        }
        assert!(whole.iter().count() == size && !whole.has(ItemIx(size as u32)));
    }
}
