//! The items' vectors. A large catalogue's tail has few ratings to go by, so a byte for each of its numbers is enough.

use std::borrow::Cow;

use ndarray::s;

use crate::math::{Matrix, MatrixRows, prefetch};

/// The most rated items, which come first, keep their numbers as they are.
const HEAD: usize = 65_536;

#[derive(Debug, Clone)]
pub struct Vectors {
    pub(super) head: Matrix,
    /// Row after row, each in its own unit.
    pub(super) tail: Vec<i8>,
    pub(super) units: Vec<f32>,
}

impl Vectors {
    pub fn new(all: Matrix) -> Self {
        let head = all.nrows().min(HEAD);
        let (mut tail, mut units) = (Vec::with_capacity((all.nrows() - head) * all.ncols()), Vec::new());
        for vector in (head..all.nrows()).map(|row| all.at(row)) {
            let unit = vector.iter().map(|value| value.abs()).max_by(f32::total_cmp).unwrap_or(0.0) / 127.0;
            tail.extend(vector.iter().map(|value| (value / unit).round() as i8));
            units.push(unit);
        }
        Self { head: all.slice(s![..head, ..]).to_owned(), tail, units }
    }

    pub fn count(&self) -> usize {
        self.head.nrows() + self.units.len()
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.head.ncols()
    }

    #[inline(always)]
    pub fn get(&self, item: u32) -> Option<Cow<'_, [f32]>> {
        match (item as usize).checked_sub(self.head.nrows()) {
            None => Some(self.head.at(item as usize).into()),
            Some(row) => self.units.get(row).map(|&unit| self.expand(row, unit).into()),
        }
    }

    #[inline(never)]
    fn expand(&self, row: usize, unit: f32) -> Vec<f32> {
        self.tail[row * self.width()..][..self.width()].iter().map(|&byte| unit * f32::from(byte)).collect()
    }

    /// Starts loading a vector into the cache.
    #[inline(always)]
    pub fn prefetch(&self, item: u32) {
        match (item as usize).checked_sub(self.head.nrows()) {
            None => prefetch(self.head.at(item as usize)),
            Some(row) if row < self.units.len() => {
                prefetch(&self.units[row..=row]);
                prefetch(&self.tail[row * self.width()..][..self.width()]);
            }
            Some(_) => {}
        }
    }

    pub fn to_matrix(&self) -> Matrix {
        let mut all = Matrix::zeros((self.count(), self.width()));
        (0..)
            .map_while(|item| self.get(item))
            .enumerate()
            .for_each(|(row, vector)| all.at_mut(row).copy_from_slice(&vector));
        all
    }

    pub(super) fn is_finite(&self) -> bool {
        self.head.iter().all(|number| number.is_finite()) && self.units.iter().all(|unit| (127.0 * unit).is_finite())
    }

    pub(super) fn is_sound(&self) -> bool {
        self.tail.len() == self.units.len() * self.width()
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
        let errors = (vectors.to_matrix() - &all).mapv(f32::abs);
        assert!(errors.slice(s![..HEAD, ..]).sum() == 0.0 && errors.iter().all(|&error| error < 0.004));
        assert!(vectors.is_sound() && vectors.is_finite() && vectors.get(HEAD as u32 + 100).is_none());
        all[[HEAD, 3]] = f32::NAN;
        assert!(!Vectors::new(all).is_finite());
    }
}
