//! Counts with an upper bound for each stretch of them, so that a search for the largest can pass over most.

use std::ops::Index;

/// A bound stands for this many entries of the level below it.
pub const FAN: usize = 64;
/// The counts themselves are level 0.
pub const TOP_LEVEL: usize = 2;

/// A bound never falls. That may slow a search down, but cannot change what it finds.
#[derive(Debug, Clone, Default)]
pub struct PeakedCounts([Vec<i32>; TOP_LEVEL + 1]);

impl PeakedCounts {
    /// Makes room for the indexes below `size`.
    pub fn reach(&mut self, mut size: usize) {
        for level in &mut self.0 {
            level.resize(size.max(level.len()), 0);
            size = size.div_ceil(FAN);
        }
    }

    #[inline]
    pub fn add(&mut self, mut index: usize, amount: i32) {
        let [counts, bounds @ ..] = &mut self.0;
        counts[index] = counts[index].wrapping_add(amount);
        let count = counts[index];
        for level in bounds {
            index /= FAN;
            level[index] = level[index].max(count);
        }
    }

    #[inline(always)]
    pub fn level(&self, level: usize) -> &[i32] {
        &self.0[level]
    }

    /// Zero past the end.
    pub fn get(&self, index: usize) -> i32 {
        self.0[0].get(index).copied().unwrap_or(0)
    }
}

impl Index<usize> for PeakedCounts {
    type Output = i32;

    #[inline(always)]
    fn index(&self, index: usize) -> &i32 {
        &self.0[0][index]
    }
}
