//! The items that match a term. The wide terms last asked about stay worked out, and follow every change.

use std::{
    collections::VecDeque,
    sync::{PoisonError, RwLock},
};

use fixedbitset::FixedBitSet;

use super::{Condition, eligible::set_of};
use crate::{dataset::ItemIx, state::State};

/// A term with fewer items is quicker to look up again.
const WIDE: usize = 2000;
const MOST_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Matches(RwLock<VecDeque<(Condition, FixedBitSet)>>);

impl Matches {
    /// The items that match any of the conditions.
    pub fn any<'a>(&self, state: &State, conditions: impl IntoIterator<Item = &'a Condition>) -> FixedBitSet {
        let mut set = set_of(state, []);
        conditions.into_iter().for_each(|condition| self.add(state, condition, &mut set));
        set
    }

    fn add(&self, state: &State, condition: &Condition, set: &mut FixedBitSet) {
        if let Some((_, kept)) =
            self.0.read().unwrap_or_else(PoisonError::into_inner).iter().find(|(kept, _)| kept == condition)
        {
            return set.union_with(kept);
        }
        let mut matching = condition.matching(state);
        matching.by_ref().take(WIDE).for_each(|item| set.insert(item.get()));
        if matching.next().is_some() {
            let all = set_of(state, condition.matching(state));
            set.union_with(&all);
            let mut kept = self.0.write().unwrap_or_else(PoisonError::into_inner);
            kept.push_front((condition.clone(), all));
            kept.truncate(MOST_KEPT);
        }
    }

    /// For an item that is new or gone, or has other attributes.
    pub fn follow(&mut self, state: &State, item: ItemIx) {
        for (condition, set) in self.0.get_mut().unwrap_or_else(PoisonError::into_inner) {
            set.grow(state.item_slots());
            set.set(item.get(), condition.matches(state, item));
        }
    }
}
