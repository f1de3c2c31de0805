//! Finds the eligible items with the best scores, without scoring the whole catalogue.

use std::{cmp::Ordering, ops::Range};

use super::{Eligible, Lists};
use crate::{
    dataset::ItemIx,
    math::{FAN, TOP_LEVEL, Top, approximate::Half, reaching, vectorized},
};

/// Scoring an eligible item out of order costs about as much as passing over this many that are not eligible.
const LOOKUP_COST: usize = 16;

pub(super) type Best<'a> = Top<ItemIx, &'a dyn Fn(&ItemIx, &ItemIx) -> Ordering>;

/// A number for each place, which bounds the score of the item there.
pub(super) trait Bounds {
    /// Whether a place is an item's index in the state. Otherwise it is its slot.
    const BY_ITEM: bool = false;

    fn at(&self, place: u32) -> f32;

    /// Offers at least every place that can reach the search's floor, and none twice.
    fn offer(&self, search: &mut Search);
}

pub(super) struct Search<'a, 'b> {
    best: &'a mut Best<'b>,
    eligible: &'a Eligible,
    /// By place. Missing where a place is an item.
    items: Option<&'a [u32]>,
    score: Option<&'a dyn Fn(ItemIx, f32) -> f32>,
    per_slack: f32,
}

/// From an item and its bound to its score, which exceeds the bound by no more than the factor `slack`.
#[derive(Clone, Copy)]
pub(super) struct Scoring<'a> {
    /// Missing where the bound is the score.
    pub score: Option<&'a dyn Fn(ItemIx, f32) -> f32>,
    pub slack: f32,
}

impl Scoring<'_> {
    pub const BOUNDS: Self = Self { score: None, slack: 1.0 };
}

/// Offers `best` the eligible items that could be among those that it keeps.
pub(super) fn search<B: Bounds + ?Sized>(
    lists: &Lists,
    bounds: &B,
    eligible: &Eligible,
    scoring: Scoring,
    best: &mut Best,
) {
    let items = lists.slots.in_state();
    // Going down the bounds meets an eligible item at about every `items / most` places.
    let is_narrow =
        eligible.most().saturating_pow(2).saturating_mul(LOOKUP_COST) < best.count().min(items.len()) * items.len();
    // The margin covers rounding.
    let per_slack = if scoring.slack == 1.0 { 1.0 } else { 0.999 / scoring.slack };
    let mut search = Search { best, eligible, items: (!B::BY_ITEM).then_some(items), score: scoring.score, per_slack };
    if !is_narrow {
        return bounds.offer(&mut search);
    }
    for place in eligible.iter().map(|item| if B::BY_ITEM { item.0 } else { lists.slot(item) }) {
        search.offer(place, || bounds.at(place));
    }
}

impl Search<'_, '_> {
    /// No smaller bound can matter any more.
    #[inline(always)]
    pub fn floor(&self) -> f32 {
        self.best.floor() * self.per_slack
    }

    #[inline(always)]
    fn item(&self, place: u32) -> ItemIx {
        ItemIx(self.items.map_or(place, |items| items[place as usize]))
    }

    #[inline(always)]
    pub fn offer(&mut self, place: u32, bound: impl FnOnce() -> f32) {
        if self.eligible.has(self.item(place)) {
            self.offer_eligible(self.item(place), bound());
        }
    }

    #[inline(always)]
    fn offer_eligible(&mut self, item: ItemIx, bound: f32) {
        if bound >= self.floor() {
            self.best.offer(self.score.map_or(bound, |score| score(item, bound)), item);
        }
    }

    /// `bounds` are those of the places from `first` on. It leaves out those that are `done`.
    #[inline(always)]
    pub fn offer_run(&mut self, first: usize, bounds: &[f32], done: impl Fn(u32) -> bool) {
        vectorized(
            #[inline(always)]
            || {
                for (block, bounds) in bounds.chunks(FAN).enumerate() {
                    let reaching = reaching(bounds, self.floor());
                    // A user's own items are mixed among their best, where a branch would often be guessed wrong.
                    let (start, mut open) = ((first + block * FAN) as u32, 0);
                    for within in ones(reaching) {
                        open |= u64::from(self.eligible.has(self.item(start + within))) << within;
                    }
                    for within in ones(open).filter(|within| !done(start + within)) {
                        self.offer_eligible(self.item(start + within), bounds[within as usize]);
                    }
                }
            },
        );
    }

    /// Goes down a tree of bounds over the `places`, and passes over each stretch that cannot reach the floor.
    /// `fill` gives the bounds of one level from an index on.
    pub fn descend(
        &mut self,
        places: Range<usize>,
        fill: &impl Fn(usize, usize, &mut [f32]),
        done: &impl Fn(u32) -> bool,
    ) {
        self.descend_from(TOP_LEVEL, places, fill, done);
    }

    fn descend_from(
        &mut self,
        level: usize,
        places: Range<usize>,
        fill: &impl Fn(usize, usize, &mut [f32]),
        done: &impl Fn(u32) -> bool,
    ) {
        let (width, mut bounds) = (FAN.pow(level as u32), [0.0; FAN]);
        let end = if places.is_empty() { 0 } else { places.end.div_ceil(width) };
        for first in (places.start / width..end).step_by(FAN) {
            let bounds = &mut bounds[..FAN.min(end - first)];
            fill(level, first, bounds);
            if level == 0 {
                self.offer_run(first, bounds, done);
                continue;
            }
            for (stretch, &bound) in (first..).zip(&*bounds) {
                if bound >= self.floor() {
                    let inside = places.start.max(stretch * width)..places.end.min((stretch + 1) * width);
                    self.descend_from(level - 1, inside, fill, done);
                }
            }
        }
    }
}

/// The places of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        place
    })
}

/// By slot, as far as it goes.
impl Bounds for [f32] {
    fn at(&self, slot: u32) -> f32 {
        self.get(slot as usize).copied().unwrap_or(f32::NEG_INFINITY)
    }

    fn offer(&self, search: &mut Search) {
        search.offer_run(0, self, |_| false);
    }
}

/// The same. A stretch is widened only if some of it can reach the floor.
impl Bounds for [Half] {
    fn at(&self, slot: u32) -> f32 {
        self.get(slot as usize).map_or(f32::NEG_INFINITY, |&bound| bound.into())
    }

    fn offer(&self, search: &mut Search) {
        let mut bounds = [0.0; 2 * FAN];
        vectorized(
            #[inline(always)]
            || {
                for (first, halves) in (0..).step_by(bounds.len()).zip(self.chunks(bounds.len())) {
                    if Half::most(halves) >= search.floor() {
                        bounds.iter_mut().zip(halves).for_each(|(bound, &half)| *bound = half.into());
                        search.offer_run(first, &bounds[..halves.len()], |_| false);
                    }
                }
            },
        );
    }
}
