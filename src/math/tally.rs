//! Sums by index, where few of the indexes are used at a time.

use std::cell::RefCell;

use super::Link;

/// No sum comes out as minus zero, so it can mark an unused index.
const UNUSED: f32 = -0.0;

thread_local! {
    static SPARES: RefCell<Vec<Tally>> = const { RefCell::new(Vec::new()) };
}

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

    /// Lends an empty one for the indexes below `size`. A new one would cost more than the list that needs it, so each
    /// thread keeps as many as it has used at once.
    pub fn lend<T>(size: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let spare = SPARES.with_borrow_mut(Vec::pop).filter(|spare| spare.sums.len() >= size);
        let mut tally = spare.unwrap_or_else(|| Self::new(size + size / 8));
        let result = work(&mut tally);
        tally.drain().for_each(drop);
        SPARES.with_borrow_mut(|spares| spares.push(tally));
        result
    }

    #[inline(always)]
    pub fn add(&mut self, entries: impl IntoIterator<Item = Link>) {
        let (sums, used, mut count) = (&mut self.sums[..], &mut self.used[..], self.count);
        // A branch here would be guessed wrong half of the time.
        entries.into_iter().for_each(|Link { to: index, weight: amount }| {
            let sum = &mut sums[index as usize];
            used[count] = index;
            count += usize::from(sum.to_bits() == UNUSED.to_bits());
            *sum += amount + 0.0;
        });
        self.count = count;
    }

    pub fn get(&self, index: u32) -> f32 {
        self.sums[index as usize] + 0.0
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Link> {
        let used = &self.used[..std::mem::take(&mut self.count)];
        used.iter().map(|&index| Link::new(index, std::mem::replace(&mut self.sums[index as usize], UNUSED)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lent_one_is_empty_and_large_enough_whatever_came_before() {
        Tally::lend(2, |sums| sums.add([Link::new(1, 1.0)]));
        let sums = Tally::lend(2, |outer| {
            outer.add([Link::new(1, 2.0)]);
            Tally::lend(100, |inner| inner.add([Link::new(1, 4.0), Link::new(99, 4.0)]));
            Vec::from_iter(outer.drain())
        });
        assert_eq!(sums, [Link::new(1, 2.0)]);
        assert_eq!(Tally::lend(1000, |sums| [1, 999].map(|index| sums.get(index))), [0.0; 2]);
    }
}
