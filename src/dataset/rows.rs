//! Rows of different lengths in one allocation: a compressed sparse row matrix.

use std::ops::{Index, Range};

use rayon::prelude::*;

/// A row past the end is empty. It holds fewer than 2³² entries.
#[derive(Debug, Clone, PartialEq)]
pub struct Rows<T> {
    ends: Vec<u32>,
    entries: Vec<T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { ends: Vec::new(), entries: Vec::new() }
    }
}

impl<T> Rows<T> {
    pub fn with_capacity(rows: usize, entries: usize) -> Self {
        Self { ends: Vec::with_capacity(rows), entries: Vec::with_capacity(entries) }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        self.entries.extend(row);
        self.ends.push(self.entries.len().try_into().expect("a matrix holds fewer than 2³² entries"));
    }

    pub fn clear(&mut self) {
        self.ends.clear();
        self.entries.clear();
    }

    /// Puts each entry in its row, keeping their order. There are as many rows as the last one needs.
    pub fn grouped(entries: impl Iterator<Item = (usize, T)> + Clone) -> Self
    where
        T: Default + Clone,
    {
        let mut ends: Vec<u32> = Vec::new();
        for (row, _) in entries.clone() {
            ends.resize(ends.len().max(row + 1), 0);
            ends[row] += 1;
        }
        let mut total = 0_u32;
        for end in &mut ends {
            total = total.strict_add(std::mem::replace(end, total));
        }
        let mut grouped = vec![T::default(); total as usize];
        for (row, entry) in entries {
            grouped[ends[row] as usize] = entry;
            ends[row] += 1;
        }
        Self { ends, entries: grouped }
    }

    /// Builds rows on all cores, each thread with its own `scratch`.
    pub fn build<S>(count: usize, scratch: impl Fn() -> S + Sync, row: impl Fn(&mut S, usize) -> Vec<T> + Sync) -> Self
    where
        T: Send,
    {
        // Strides spread the long rows, which come first, and bound how much scratch is made.
        let strides = (4 * rayon::current_num_threads()).min(count);
        let stride = |first| {
            let mut scratch = scratch();
            (first..count).step_by(strides).map(|index| row(&mut scratch, index)).collect::<Vec<_>>().into_iter()
        };
        let mut parts: Vec<_> = (0..strides).into_par_iter().map(stride).collect();
        let total = parts.iter().flat_map(|part| part.as_slice()).map(Vec::len).sum();
        let mut rows = Self::with_capacity(count, total);
        (0..count).filter_map(|index| parts[index % strides].next()).for_each(|row| rows.push(row));
        rows
    }

    /// The same rows with each entry changed, on all cores.
    pub fn map<U: Send>(&self, change: impl Fn(&T) -> U + Sync + Send) -> Rows<U>
    where
        T: Sync,
    {
        Rows { ends: self.ends.clone(), entries: self.entries.par_iter().map(change).collect() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Where a row lies in [`Self::entries`].
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        match self.ends.get(row) {
            Some(&end) => (if row == 0 { 0 } else { self.ends[row - 1] as usize })..end as usize,
            None => 0..0,
        }
    }

    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.len()).map(|row| &self[row])
    }

    /// Every entry with its row.
    pub fn cells(&self) -> impl Iterator<Item = (usize, &T)> + Clone {
        self.iter().enumerate().flat_map(|(index, row)| row.iter().map(move |entry| (index, entry)))
    }

    pub fn rows_mut(&mut self) -> Vec<&mut [T]> {
        let (mut rest, mut start) = (self.entries.as_mut_slice(), 0);
        self.ends
            .iter()
            .filter_map(|&end| rest.split_off_mut(..(end - std::mem::replace(&mut start, end)) as usize))
            .collect()
    }

    /// Splits the rows into runs of about equal work. The split depends on the data alone, so that sums over runs do too.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let (mut runs, mut first) = (Vec::new(), 0);
        for row in 0..self.len() {
            if row + 1 == self.len() || self.span(row).end - self.span(first).start + 16 * (row - first) > 8192 {
                runs.push(first..row + 1);
                first = row + 1;
            }
        }
        runs
    }

    /// Where each row ends in [`Self::entries`].
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// `None` unless the ends fit the entries.
    pub fn from_parts(ends: Vec<u32>, entries: Vec<T>) -> Option<Self> {
        (ends.is_sorted() && ends.last().copied().unwrap_or(0) as usize == entries.len())
            .then_some(Self { ends, entries })
    }
}

impl<T> Index<usize> for Rows<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, row: usize) -> &[T] {
        &self.entries[self.span(row)]
    }
}

impl<T, R: IntoIterator<Item = T>> FromIterator<R> for Rows<T> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut all = Self::default();
        rows.into_iter().for_each(|row| all.push(row));
        all
    }
}
