//! Time offsets: what ratings made in the same season, day or session have in common.

use std::ops::Range;

use crate::dataset::{Entry, Seconds, UNDATED};

pub const DAY: Seconds = 86_400;
/// Each span divides the one before it, so their bins nest.
pub const USER_SPANS: &[Seconds] = &[60 * DAY, DAY, 600];
pub const ITEM_SPANS: &[Seconds] = &[120 * DAY];

/// One user's or item's ratings as a tree of time bins, each with a Gaussian offset of its own.
/// The tree lets all offsets be estimated, drawn or integrated out together, exactly and in linear time.
#[derive(Default)]
pub struct Bins {
    /// Level after level from the finest, then room for more.
    bins: Vec<Bin>,
    /// Each level's part of `bins`, the coarsest first.
    levels: [Range<usize>; 3],
    /// The bin of each entry that has a time. Those come last.
    owners: Vec<u32>,
}

#[derive(Clone, Default)]
pub struct Bin {
    pub level: u8,
    pub number: Seconds,
    /// Meaningless at the coarsest level.
    parent: u32,
    /// The precision of what the ratings below say of this bin, and the same times their residual.
    pub weight: f32,
    pub sum: f32,
    /// Of its offset, given its parent's.
    variance: f32,
    /// This bin's offset plus its ancestors'.
    pub total: f32,
}

/// Divides by multiplying, which is exact for 32 bits (Lemire and others, 2019). `divisor` must be above one.
#[inline(always)]
fn divider(divisor: Seconds) -> impl Fn(Seconds) -> Seconds {
    let inverse = u64::MAX / u64::from(divisor) + 1;
    move |time| ((u128::from(inverse) * u128::from(time)) >> 64) as Seconds
}

impl Bins {
    /// Groups entries that are in order of time. There is a level for each of `precisions`. `running` has a zero, then
    /// the sums up to each entry of weight and of weighted residual.
    ///
    /// Where a bin ends is hard to guess, so nothing here branches on it.
    #[inline(always)]
    pub fn gather(&mut self, entries: &[Entry], spans: &[Seconds], precisions: &[f32], running: &[[f64; 2]]) {
        self.levels = Default::default();
        let Some(finest) = precisions.len().checked_sub(1) else { return self.owners.clear() };
        let undated = entries.iter().take_while(|entry| entry.time == UNDATED).count();
        let (entries, running, number_of) = (&entries[undated..], &running[undated..], divider(spans[finest]));
        self.bins.resize(self.bins.len().max(precisions.len() * entries.len()), Bin::default());
        self.owners.resize(entries.len(), 0);
        let (bins, mut count, mut last) = (&mut self.bins[..], 0, Seconds::MAX);
        for (index, (entry, owner)) in entries.iter().zip(&mut self.owners).enumerate() {
            let number = number_of(entry.time);
            count += usize::from(std::mem::replace(&mut last, number) != number);
            // Until the next level is made, `parent` holds where its entries end.
            (*owner, bins[count - 1].number, bins[count - 1].parent) = (count as u32 - 1, number, index as u32 + 1);
        }
        let mut before = running[0];
        for bin in &mut bins[..count] {
            let after = running[bin.parent as usize];
            (bin.weight, bin.sum, before) = ((after[0] - before[0]) as f32, (after[1] - before[1]) as f32, after);
        }
        let mut first = 0;
        for (level, &precision) in precisions.iter().enumerate().rev() {
            self.levels[level] = first..count;
            let (children, parents) = bins[first..].split_at_mut(count - first);
            children
                .iter_mut()
                .for_each(|bin| (bin.level, bin.variance) = (level as u8, 1.0 / (precision + bin.weight)));
            let Some(above) = level.checked_sub(1) else { break };
            let (number_of, mut last, mut weight, mut sum) =
                (divider(spans[above] / spans[level]), Seconds::MAX, 0.0, 0.0);
            first = count;
            for child in children {
                let (number, passed) = (number_of(child.number), precision * child.variance);
                let is_new = std::mem::replace(&mut last, number) != number;
                count += usize::from(is_new);
                let kept = [1.0, 0.0][usize::from(is_new)];
                (weight, sum) = (kept * weight + passed * child.weight, kept * sum + passed * child.sum);
                let parent = &mut parents[count - 1 - first];
                (child.parent, parent.number, parent.weight, parent.sum) = (count as u32 - 1, number, weight, sum);
            }
        }
    }

    /// Sets each offset to its conditional mean plus `noise` standard deviations. Returns each level's count of
    /// offsets, and the sum of their squares.
    #[inline(always)]
    pub fn settle(&mut self, mut noise: impl FnMut() -> f32) -> [(usize, f32); 3] {
        let mut sums = [(0, 0.0); 3];
        for (level, places) in self.levels.iter().enumerate() {
            let mut squares = 0.0;
            for place in places.clone() {
                let above = if level == 0 { 0.0 } else { self.bins[self.bins[place].parent as usize].total };
                let bin = &mut self.bins[place];
                let offset = (bin.sum - bin.weight * above) * bin.variance + noise() * bin.variance.sqrt();
                (bin.total, squares) = (above + offset, squares + offset * offset);
            }
            sums[level] = (places.len(), squares);
        }
        sums
    }

    /// Sets each offset to its conditional mean, given residuals of equal precision.
    pub fn estimate(
        &mut self,
        entries: &[Entry],
        spans: &[Seconds],
        precisions: &[f32],
        residuals: &[f32],
        noise_precision: f32,
    ) {
        let (mut running, mut sums) = (vec![[0.0; 2]; 1 + residuals.len()], [0.0; 2]);
        for (slot, residual) in running[1..].iter_mut().zip(residuals) {
            sums = [sums[0] + f64::from(noise_precision), sums[1] + f64::from(noise_precision * residual)];
            *slot = sums;
        }
        self.gather(entries, spans, precisions, &running);
        self.settle(|| 0.0);
    }

    /// A bin comes before its parent.
    pub fn all(&self) -> &[Bin] {
        &self.bins[..self.levels[0].end]
    }

    pub fn finest(&self) -> &[Bin] {
        &self.bins[..self.owners.last().map_or(0, |&last| last as usize + 1)]
    }

    /// Pairs what belongs to each entry with the place of its finest bin, leaving out those that have none.
    #[inline(always)]
    pub fn owning<T>(&self, each: impl ExactSizeIterator<Item = T>) -> impl Iterator<Item = (T, usize)> {
        let undated = each.len() - self.owners.len();
        each.skip(undated).zip(self.owners.iter().map(|&owner| owner as usize))
    }

    /// The sum of the offsets whose bins hold `time`.
    pub fn offset_at(&self, spans: &[Seconds], time: Seconds) -> f32 {
        self.all().iter().find(|bin| bin.number == time / spans[usize::from(bin.level)]).map_or(0.0, |bin| bin.total)
    }
}

impl Bin {
    /// The place of its parent, and the share of this bin's evidence that its own offset leaves for that.
    pub fn passed_up(&self, precisions: &[f32]) -> Option<(usize, f32)> {
        (self.level > 0).then(|| (self.parent as usize, precisions[usize::from(self.level)] * self.variance))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::math::dense;

    #[test]
    fn dividing_by_multiplying_is_exact() {
        for divisor in [60, 144, 600, ITEM_SPANS[0]] {
            let last = Seconds::MAX / divisor * divisor;
            for time in [0, divisor - 1, divisor, last - 1, last, Seconds::MAX] {
                assert_eq!(divider(divisor)(time), time / divisor);
            }
        }
    }

    #[test]
    fn the_tree_gives_the_exact_posterior_mean() {
        let times = [UNDATED, DAY + 5, DAY + 9, DAY + 900, 3 * DAY, 70 * DAY];
        let (residuals, precisions) = ([9.0, 1.0, 0.5, -0.25, 0.75, -1.0], [20.0, 10.0, 5.0]);
        let mut bins = Bins::default();
        bins.estimate(&times.map(|time| Entry { time, ..Entry::default() }), USER_SPANS, &precisions, &residuals, 2.0);
        let shared = |a: Seconds, b: Seconds| -> f64 {
            USER_SPANS
                .iter()
                .zip(precisions)
                .filter(|(span, _)| a / *span == b / *span)
                .map(|(_, p)| 1.0 / f64::from(p))
                .sum()
        };
        let covariance =
            Array2::from_shape_fn((5, 5), |(a, b)| shared(times[a + 1], times[b + 1])) + Array2::<f64>::eye(5) / 2.0;
        let weights =
            dense::solve(&covariance, &Array1::from_iter(residuals[1..].iter().map(|&r| f64::from(r)))).unwrap();
        for time in [DAY + 7, DAY + 5000, 9 * DAY, 500 * DAY] {
            let expected: f64 =
                times[1..].iter().zip(&weights).map(|(&other, weight)| shared(time, other) * weight).sum();
            assert!((f64::from(bins.offset_at(USER_SPANS, time)) - expected).abs() < 1e-6, "{time}");
        }
    }
}
