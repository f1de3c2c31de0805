//! The vectors of a model's users or items. A long tail has few ratings to go by, so a byte for each of its numbers is enough.

use std::borrow::Cow;

use crate::math::{Matrix, MatrixRows, prefetch, to_bytes};

/// Those with the most ratings, which come first, keep their numbers as they are.
const HEAD: usize = 65_536;

#[derive(Debug, Clone)]
pub struct Vectors {
    pub(super) width: usize,
    /// Both are row after row. Each row of the tail is in its own unit.
    pub(super) head: Vec<f32>,
    pub(super) tail: Vec<i8>,
    pub(super) units: Vec<f32>,
}

impl Vectors {
    pub fn new(all: Matrix) -> Self {
        let (head, width) = (all.nrows().min(HEAD), all.ncols());
        let (mut tail, mut units) = (Vec::with_capacity((all.nrows() - head) * width), Vec::new());
        for (unit, bytes) in (head..all.nrows()).map(|row| to_bytes(all.at(row).iter().copied())) {
            tail.extend(bytes);
            units.push(unit);
        }
        Self { width, head: all.flat()[..head * width].to_vec(), tail, units }
    }

    pub fn count(&self) -> usize {
        self.head.len().checked_div(self.width).unwrap_or(0) + self.units.len()
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    fn in_head(&self, index: u32) -> Option<&[f32]> {
        self.head.get(index as usize * self.width..)?.get(..self.width)
    }

    /// Its row in the tail, with its unit.
    #[inline(always)]
    fn in_tail(&self, index: u32) -> Option<(&[i8], &f32)> {
        let row = (index as usize).checked_sub(HEAD)?;
        self.units.get(row).map(|unit| (&self.tail[row * self.width..][..self.width], unit))
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<Cow<'_, [f32]>> {
        self.in_head(index).map(Cow::from).or_else(|| self.expand(index).map(Cow::from))
    }

    /// For one that is known to be there.
    #[inline(always)]
    pub fn at(&self, index: usize) -> Cow<'_, [f32]> {
        self.get(index as u32).expect("it was trained")
    }

    #[inline(never)]
    fn expand(&self, index: u32) -> Option<Vec<f32>> {
        self.in_tail(index).map(|(bytes, unit)| bytes.iter().map(|&byte| unit * f32::from(byte)).collect())
    }

    /// Starts loading a vector into the cache.
    #[inline(always)]
    pub fn prefetch(&self, index: u32) {
        if let Some(vector) = self.in_head(index) {
            prefetch(vector);
        } else if let Some((bytes, unit)) = self.in_tail(index) {
            prefetch(std::slice::from_ref(unit));
            prefetch(bytes);
        }
    }

    pub(super) fn is_finite(&self) -> bool {
        self.head.iter().all(|number| number.is_finite()) && self.units.iter().all(|unit| (127.0 * unit).is_finite())
    }

    pub(super) fn is_sound(&self) -> bool {
        self.tail.len() == self.units.len() * self.width
            && (self.units.is_empty() || self.head.len() == HEAD * self.width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn the_head_is_exact_and_the_tail_is_right_to_half_a_step() {
        let mut random = Seed::new(1).random();
        let mut all = Matrix::from_shape_simple_fn((HEAD + 100, 16), || 2.0 * random.fraction() - 1.0);
        all.row_mut(HEAD + 1).fill(0.0);
        let vectors = Vectors::new(all.clone());
        for (row, plain) in all.rows().into_iter().enumerate() {
            let most_error = if row < HEAD { 0.0 } else { 0.004 };
            assert!(vectors.at(row).iter().zip(plain).all(|(kept, plain)| (kept - plain).abs() <= most_error), "{row}");
        }
        assert!(vectors.is_sound() && vectors.is_finite() && vectors.get(HEAD as u32 + 100).is_none());
        all[[HEAD, 3]] = f32::NAN;
        assert!(!Vectors::new(all).is_finite());
    }
}
