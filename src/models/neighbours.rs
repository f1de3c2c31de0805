//! The nearest users or items by what they have in common, through an inverted index with bounded work.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::{
    dataset::{Entry, Link, Rows, Side},
    math::{Seed, Tally},
};

impl Tally {
    /// Empties the tally into the `count` entries, other than `own`, whose `finish`ed sums are furthest from zero.
    pub fn take_strongest(&mut self, count: usize, own: usize, finish: impl Fn(usize, f32) -> f32) -> Vec<Link> {
        let sums = self.drain();
        strongest(
            count,
            sums.filter(|sum| sum.to as usize != own).map(|sum| Link::new(sum.to, finish(sum.to as usize, sum.weight))),
        )
    }
}

/// The `count` links furthest from zero, in order of index. Of equals, the lower index wins.
pub fn strongest(count: usize, links: impl Iterator<Item = Link>) -> Vec<Link> {
    // As one number, links compare without a branch: their size, their index turned round, and their sign.
    let key = |Link { to: index, weight }| {
        u64::from(weight.abs().to_bits()) << 33 | u64::from(!index) << 1 | u64::from(weight.is_sign_negative())
    };
    let mut keys = vec![0; count.saturating_mul(4).min(links.size_hint().1.unwrap_or(usize::MAX)) + 1];
    let (mut kept, mut floor) = (0, key(Link::new(0, -0.0)));
    links.for_each(|link| {
        keys[kept] = key(link);
        kept += usize::from(keys[kept] > floor);
        if kept == keys.len() {
            (floor, kept) = (cut(&mut keys, count), count);
        }
    });
    highest_links(&mut keys[..kept], count)
}

/// Puts the `count` highest keys first, and returns the next. This and `highest_links` are not generic, so that the
/// selection and the sort are compiled once.
fn cut(keys: &mut [u64], count: usize) -> u64 {
    *keys.select_nth_unstable_by_key(count, |&key| Reverse(key)).1
}

fn highest_links(keys: &mut [u64], count: usize) -> Vec<Link> {
    if keys.len() > count {
        cut(keys, count);
    }
    let link = |&key: &u64| Link::new(!(key >> 1) as u32, f32::from_bits((key >> 33) as u32 | (key as u32) << 31));
    let mut links: Vec<_> = keys.iter().take(count).map(link).collect();
    links.sort_unstable_by_key(|link| link.to);
    links
}

/// The indexes in each column of a matrix, shuffled, so that any stretch of a column is a fair sample of it. That is
/// several times quicker to read than every nth.
pub struct Columns(Rows<u32>);

impl Columns {
    pub fn new(side: &Side) -> Self {
        let mut columns = side.rows.map(|entry| entry.other);
        columns.rows_mut().into_par_iter().enumerate().for_each(|(index, column)| {
            Seed::new(0).at(index).random().shuffle(column);
        });
        Self(columns)
    }

    /// Adds `weigh(size of the column)` for each column that `row` shares with another row. Past about `budget` steps
    /// it reads a sample of the row and of the largest columns, and scales that up.
    pub fn tally_shared(&self, tally: &mut Tally, row: &[Entry], budget: usize, weigh: impl Fn(usize) -> f32) {
        let step = 1 + row.len() * 8 / budget;
        let mut shared: Vec<&[u32]> = row.iter().step_by(step).map(|entry| &self.0[entry.other as usize]).collect();
        shared.sort_by_key(|column| column.len());
        let mut left = budget;
        for (done, column) in shared.iter().enumerate() {
            let parts = column.len().div_ceil((left / (shared.len() - done)).max(1)).max(1);
            let (amount, part) = (weigh(column.len()) * (step * parts) as f32, done % parts);
            let sample = &column[column.len() * part / parts..column.len() * (part + 1) / parts];
            tally.add(sample.iter().map(|&other| Link::new(other, amount)));
            left = left.saturating_sub(sample.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strongest_are_those_that_a_full_sort_puts_first() {
        let links: Vec<Link> = (0..500).rev().map(|index| Link::new(index, (index * 37 % 11) as f32 - 4.0)).collect();
        let mut sorted: Vec<_> = links.iter().copied().filter(|link| link.weight != 0.0).collect();
        sorted.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()).then(a.to.cmp(&b.to)));
        for count in [0, 1, 7, 120, 500, usize::MAX] {
            let mut expected = sorted[..count.min(sorted.len())].to_vec();
            expected.sort_by_key(|link| link.to);
            assert_eq!(strongest(count, links.iter().copied()), expected);
        }
    }

    #[test]
    fn a_sample_gives_the_sums_that_reading_everything_would() {
        let entries = |count| (0..count).map(|other| Entry { other, ..Entry::default() });
        let columns = Columns::new(&Side { rows: (0..1000).map(|_| entries(4)).collect(), mirror: Vec::new() });
        for budget in [100_000, 2000, 410] {
            let mut tally = Tally::new(4);
            columns.tally_shared(&mut tally, &entries(1000).collect::<Vec<_>>(), budget, |_| 1.0);
            assert_eq!(strongest(4, tally.drain()), [0, 1, 2, 3].map(|index| Link::new(index, 1000.0)), "{budget}");
        }
    }
}
