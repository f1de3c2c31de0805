//! What every fit of one run shares.

use super::{Settings, Validation};
use crate::{
    dataset::{Described, Tables},
    domain::Time,
    math::Seed,
    models::{Model, Progress},
};

/// With more rows, two fits at once would take much memory and crowd the cache.
const MOST_SIDE_BY_SIDE: usize = 4_000_000;

pub(super) struct Job<'a> {
    pub settings: &'a Settings,
    /// Sorted.
    pub tables: &'a Tables,
    /// Users, then items.
    pub described: [Described; 2],
    pub seed: Seed,
    pub now: Time,
    pub progress: &'a Progress,
}

/// A model that the gate has yet to judge.
pub(super) struct Candidate {
    pub model: Model,
    pub validation: Option<Validation>,
}

impl Job<'_> {
    /// Side by side where that pays, so that each fills the cores that the other leaves idle.
    pub fn both<A: Send, B: Send>(&self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        if self.tables.rows() < MOST_SIDE_BY_SIDE {
            return rayon::join(a, b);
        }
        let first = a();
        // Each thread would keep what the first has freed, beside all that the second takes.
        rayon::broadcast(|_| mimalloc::collect(true));
        (first, b())
    }
}
