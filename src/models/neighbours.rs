//! The nearest users or items by what they have in common, through an inverted index with bounded work.

use crate::{
    dataset::{Entry, Rows, Side},
    math::Top,
};

/// For each row, some other rows with a weight each.
pub type Links = Rows<(u32, f32)>;

/// No sum comes out as minus zero, so it can mark an unused index.
const UNUSED: f32 = -0.0;

/// Sums by index, where few of the indexes are used at a time.
pub struct Tally {
    sums: Vec<f32>,
    /// The first `count` are the indexes in use.
    used: Vec<u32>,
    count: usize,
}

impl Tally {
    pub fn new(size: usize) -> Self {
        Self { sums: vec![UNUSED; size], used: vec![0; size + 1], count: 0 }
    }

    /// Makes room for the indexes below `size`. It must be empty.
    pub fn reach(&mut self, size: usize) {
        if size > self.sums.len() {
            *self = Self::new(size + size / 8);
        }
    }

    #[inline(always)]
    pub fn add(&mut self, entries: impl IntoIterator<Item = (u32, f32)>) {
        let (sums, used, mut count) = (&mut self.sums[..], &mut self.used[..], self.count);
        // A branch here would be guessed wrong half of the time.
        entries.into_iter().for_each(|(index, amount)| {
            let sum = &mut sums[index as usize];
            used[count] = index;
            count += usize::from(sum.to_bits() == UNUSED.to_bits());
            *sum += amount + 0.0;
        });
        self.count = count;
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (u32, f32)> {
        let used = &self.used[..std::mem::take(&mut self.count)];
        used.iter().map(|&index| (index, std::mem::replace(&mut self.sums[index as usize], UNUSED)))
    }

    /// Empties the tally into the `count` entries, other than `own`, whose `finish`ed sums are furthest from zero.
    pub fn take_strongest(&mut self, count: usize, own: usize, finish: impl Fn(usize, f32) -> f32) -> Vec<(u32, f32)> {
        let sums = self.drain();
        strongest(
            count,
            sums.filter(|&(index, _)| index as usize != own).map(|(index, sum)| (index, finish(index as usize, sum))),
        )
    }
}

/// The `count` links furthest from zero, in order of index.
pub fn strongest(count: usize, links: impl Iterator<Item = (u32, f32)>) -> Vec<(u32, f32)> {
    let mut top = Top::new(count, |a: &(u32, f32), b| a.0.cmp(&b.0));
    links.filter(|link| link.1 != 0.0).for_each(|link| top.offer(link.1.abs(), link));
    let mut kept: Vec<_> = top.finish().into_iter().map(|(_, link)| link).collect();
    kept.sort_unstable_by_key(|link| link.0);
    kept
}

/// Adds `weigh(size of the column)` for each column that `row` shares with another row. Past about `budget` steps it
/// reads an even sample of the row and of the largest columns, and scales that up.
pub fn tally_shared(tally: &mut Tally, row: &[Entry], columns: &Side, budget: usize, weigh: impl Fn(usize) -> f32) {
    let step = 1 + row.len() * 8 / budget;
    let mut shared: Vec<&[Entry]> = row.iter().step_by(step).map(|entry| &columns.rows[entry.other as usize]).collect();
    shared.sort_by_key(|column| column.len());
    let mut left = budget;
    for (done, column) in shared.iter().enumerate() {
        let stride = column.len().div_ceil((left / (shared.len() - done)).max(1)).max(1);
        let amount = weigh(column.len()) * (step * stride) as f32;
        tally.add(column.iter().skip(done % stride).step_by(stride).map(|entry| (entry.other, amount)));
        left = left.saturating_sub(column.len() / stride);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_gives_the_sums_that_reading_everything_would() {
        let entries = |count| (0..count).map(|other| Entry { other, ..Entry::default() });
        let columns = Side { rows: (0..1000).map(|_| entries(4)).collect(), mirror: Vec::new() };
        for budget in [100_000, 2000, 410] {
            let mut tally = Tally::new(4);
            tally_shared(&mut tally, &entries(1000).collect::<Vec<_>>(), &columns, budget, |_| 1.0);
            assert_eq!(tally.drain().collect::<Vec<_>>(), [0, 1, 2, 3].map(|index| (index, 1000.0)), "{budget}");
        }
    }
}
