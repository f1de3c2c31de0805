//! Sums by index, where few of the indexes are used at a time.

use super::Link;

/// No sum comes out as minus zero, so it can mark an unused index.
const UNUSED: f32 = -0.0;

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
