//! How recent a time is. It goes by how many rows have come since, which suits any pace of activity, and a quiet week
//! makes nothing stale.

use crate::dataset::{Seconds, UNDATED};

/// Freshness runs from zero to this, in whole steps, so that its sums are exact.
pub const FRESHEST: i32 = 64;
const QUANTILES: usize = 4096;

/// Freshness halves over a share of all rows.
#[derive(Debug, Clone, Copy)]
pub enum HalfLife {
    Short,
    Long,
}

impl HalfLife {
    pub fn share(self) -> f32 {
        match self {
            Self::Short => 0.01,
            Self::Long => 0.08,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Clock {
    /// Evenly spaced among the times of the rows at training, and ending with the newest.
    pub quantiles: Vec<Seconds>,
}

impl Clock {
    pub fn new(mut times: Vec<Seconds>) -> Self {
        rayon::slice::ParallelSliceMut::par_sort_unstable(&mut times[..]);
        let count = QUANTILES.min(times.len());
        Self { quantiles: (1..=count).map(|place| times[place * times.len() / count - 1]).collect() }
    }

    pub fn newest(&self) -> Seconds {
        self.quantiles.last().copied().unwrap_or(UNDATED)
    }

    /// For a time up to the newest, by [`HalfLife`].
    pub fn freshness(&self, time: Seconds) -> [i32; 2] {
        // The older half has no freshness left.
        let newer = &self.quantiles[self.quantiles.len() / 2..];
        if newer.first().is_none_or(|&middle| time <= middle) {
            return [0; 2];
        }
        let middle = (newer.partition_point(|&other| other < time) + newer.partition_point(|&other| other <= time)) / 2;
        let age = newer.len().saturating_sub(middle) as f32 / self.quantiles.len() as f32;
        [HalfLife::Short, HalfLife::Long].map(|life| (FRESHEST as f32 * (-age / life.share()).exp2()).round() as i32)
    }

    /// How long the short half-life lately took.
    pub fn short_seconds(&self) -> f64 {
        let start = (self.quantiles.len() as f32 * (1.0 - HalfLife::Long.share())) as usize;
        let long = self.newest().saturating_sub(self.quantiles.get(start).copied().unwrap_or(0));
        (f64::from(long) * f64::from(HalfLife::Short.share() / HalfLife::Long.share())).max(1.0)
    }
}
