//! Time offsets: what ratings made in the same season, day or sitting have in common.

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
    /// A parent comes before its children.
    pub bins: Vec<Bin>,
}

pub struct Bin {
    pub level: usize,
    pub number: Seconds,
    pub parent: Option<usize>,
    /// Empty but in the finest bins.
    pub entries: Range<usize>,
    /// The precision of what the ratings below say of this bin, and the same times their residual.
    pub weight: f32,
    pub sum: f32,
    /// This bin's offset plus its ancestors'.
    pub total: f32,
}

impl Bins {
    /// Groups entries that are in order of time. There is a level for each of `precisions`.
    /// `weighed` gives the weight and the weighted residual of a run of entries.
    #[inline(always)]
    pub fn gather(
        &mut self,
        entries: &[Entry],
        spans: &[Seconds],
        precisions: &[f32],
        weighed: impl Fn(Range<usize>) -> (f32, f32),
    ) {
        self.bins.clear();
        let Some(&finest) = spans[..precisions.len()].last() else { return };
        let mut open = [usize::MAX; 3];
        let mut start = entries.iter().take_while(|entry| entry.time == UNDATED).count();
        while let Some(Entry { time, .. }) = entries.get(start) {
            let (mut parent, from) = (None, time - time % finest);
            let end = start + entries[start..].iter().take_while(|entry| entry.time - from < finest).count();
            for (level, span) in spans[..precisions.len()].iter().enumerate() {
                let number = time / span;
                if self.bins.get(open[level]).is_none_or(|bin| bin.number != number) {
                    open[level] = self.bins.len();
                    let entries = if *span == finest { start..end } else { 0..0 };
                    let (weight, sum) = weighed(entries.clone());
                    self.bins.push(Bin { level, number, parent, entries, weight, sum, total: 0.0 });
                }
                parent = Some(open[level]);
            }
            start = end;
        }
        for index in (0..self.bins.len()).rev() {
            let bin = &self.bins[index];
            let (passed, weight, sum) = (bin.passed_up(precisions), bin.weight, bin.sum);
            if let Some(parent) = bin.parent {
                self.bins[parent].weight += passed * weight;
                self.bins[parent].sum += passed * sum;
            }
        }
    }

    /// Sets each offset to its conditional mean plus `noise` standard deviations, and shows it to `seen` with its level.
    #[inline(always)]
    pub fn settle(&mut self, precisions: &[f32], mut noise: impl FnMut() -> f32, mut seen: impl FnMut(usize, f32)) {
        for index in 0..self.bins.len() {
            let above = self.bins[index].parent.map_or(0.0, |parent| self.bins[parent].total);
            let bin = &mut self.bins[index];
            let variance = 1.0 / (precisions[bin.level] + bin.weight);
            let offset = (bin.sum - bin.weight * above) * variance + noise() * variance.sqrt();
            bin.total = above + offset;
            seen(bin.level, offset);
        }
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
        self.gather(entries, spans, precisions, |run| {
            (noise_precision * run.len() as f32, noise_precision * residuals[run].iter().sum::<f32>())
        });
        self.settle(precisions, || 0.0, |_, _| {});
    }

    pub fn finest(&self) -> impl Iterator<Item = &Bin> {
        self.bins.iter().filter(|bin| !bin.entries.is_empty())
    }

    /// The sum of the offsets whose bins hold `time`.
    pub fn offset_at(&self, spans: &[Seconds], time: Seconds) -> f32 {
        self.bins.iter().rfind(|bin| bin.number == time / spans[bin.level]).map_or(0.0, |bin| bin.total)
    }
}

impl Bin {
    /// The share of this bin's evidence that its own offset leaves for its parent.
    pub fn passed_up(&self, precisions: &[f32]) -> f32 {
        precisions[self.level] / (precisions[self.level] + self.weight)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::math::dense;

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
