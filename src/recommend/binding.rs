//! The ranker, bound to the live rows.

use std::sync::{Arc, Mutex, OnceLock};

use crate::{
    dataset::{AttributeValue, ItemIx, Link, NO_INDEX, Register, UserIx},
    domain::Scale,
    models::Ranker,
    state::{Binding, IndexMap, Pair, State},
};

/// Weights are summed as whole numbers, this many to a rating, so that the order of adding and removing cannot matter.
pub(super) const RATING_UNITS: i32 = 16;

/// An item's slot is its index in the ranker. Newer items get the slots after those.
pub struct Lists {
    pub ranker: Arc<Ranker>,
    pub(super) store_scale: Scale,
    pub(super) slots: IndexMap,
    /// By slot: the weights of the item's users, and the same times their freshness.
    pub(super) popularity: Vec<i32>,
    pub(super) trend: Vec<i32>,
    pub(super) total_popularity: i64,
    pub(super) total_trend: i64,
    /// The attribute values that make items alike, each with its slots in order, and each slot's values.
    pub(super) values: Register<AttributeValue>,
    pub(super) postings: Vec<Vec<u32>>,
    pub(super) values_of: Vec<Box<[u32]>>,
    /// Counts the changes to those.
    pub(super) edition: u64,
    /// By user. It is worked out at the first read after a change, so that writes stay cheap.
    pub(super) kept: Vec<OnceLock<Box<Kept>>>,
}

#[derive(Default)]
pub(super) struct Kept {
    /// The sum of a long history's links, by slot.
    pub linked: OnceLock<Box<[f32]>>,
    /// What those who trust the user are shown.
    pub liked: OnceLock<Box<[u32]>>,
    /// With the edition that it holds for.
    pub profile: Mutex<Option<(u64, Vec<Link>)>>,
}

impl Clone for Kept {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Lists {
    /// It has yet to be bound.
    pub fn new(ranker: Arc<Ranker>, state: &State) -> Self {
        let items = ranker.items.len();
        Self {
            store_scale: state.scale,
            slots: IndexMap::new(items),
            popularity: vec![0; items],
            trend: vec![0; items],
            total_popularity: 0,
            total_trend: 0,
            values: Register::default(),
            postings: Vec::new(),
            values_of: vec![Box::default(); items],
            edition: 0,
            kept: Vec::new(),
            ranker,
        }
    }

    #[inline(always)]
    pub(super) fn slot(&self, item: ItemIx) -> u32 {
        self.slots.in_model(item.0)
    }

    fn set_values(&mut self, slot: u32, values: &[AttributeValue]) {
        let mut places: Vec<u32> = values.iter().map(|value| self.values.add(value)).collect();
        places.sort_unstable();
        places.dedup();
        self.postings.resize(self.values.len(), Vec::new());
        for &place in &self.values_of[slot as usize] {
            let postings = &mut self.postings[place as usize];
            _ = postings.binary_search(&slot).map(|found| postings.remove(found));
        }
        for &place in &places {
            let postings = &mut self.postings[place as usize];
            _ = postings.binary_search(&slot).map_err(|before| postings.insert(before, slot));
        }
        self.values_of[slot as usize] = places.into();
        self.edition += 1;
    }
}

impl Binding for Lists {
    fn bind_item(&mut self, state: &State, item: ItemIx) {
        let (stored, mut slot) = (state.item(item), self.slot(item));
        if !stored.exists {
            self.slots.set(item.0, None);
            return if slot != NO_INDEX {
                self.set_values(slot, &[])
            };
        }
        if slot == NO_INDEX {
            slot = self.ranker.items.find(state.item_id(item)).unwrap_or(self.popularity.len() as u32);
            self.slots.set(item.0, Some(slot));
            let slots = self.slots.in_state().len();
            [&mut self.popularity, &mut self.trend].into_iter().for_each(|counts| counts.resize(slots, 0));
            self.values_of.resize(slots, Box::default());
        }
        let values = stored.values.iter().map(|&place| state.attribute_index().value(place));
        self.set_values(slot, &Vec::from_iter(self.ranker.item_vocabulary.telling(values)));
    }

    fn bind_user(&mut self, _: &State, user: UserIx) {
        self.kept.resize_with(self.kept.len().max(user.get() + 1), OnceLock::new);
    }

    fn count(&mut self, user: UserIx, pair: &Pair, sign: i32) {
        let (slot, weight) =
            (self.slot(pair.item) as usize, sign * (pair.weight.min(4.0) * RATING_UNITS as f32).round() as i32);
        let fresh = weight * self.ranker.freshness(pair.time) as i32;
        self.popularity[slot] += weight;
        self.trend[slot] = self.trend[slot].wrapping_add(fresh);
        self.total_popularity += i64::from(weight);
        self.total_trend += i64::from(fresh);
        self.kept[user.get()].take();
    }
}
