//! The Cholesky factor of a small matrix, on blocks of vector registers.

use pulp::Simd;

use super::{
    Block, LANES,
    vector::{multiply_add, scaled},
};

/// `A = UᵀU`. What lies left of U's diagonal is never read.
pub struct Cholesky<'a, const B: usize> {
    upper: &'a [[Block; B]],
    inverse_diagonal: [Block; B],
}

impl<'a, const B: usize> Cholesky<'a, B> {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, matrix: &'a mut [[Block; B]]) -> Self {
        let mut inverse_diagonal = [[0.0; LANES]; B];
        for first in 0..B {
            for index in first * LANES..matrix.len().min((first + 1) * LANES) {
                let (done, rest) = matrix.split_at_mut(index);
                // Two sums, since one would wait on itself.
                let (mut even, mut odd) = ([[0.0; LANES]; B], [[0.0; LANES]; B]);
                let (pairs, last) = done.as_chunks::<2>();
                for [a, b] in pairs {
                    for block in first..B {
                        multiply_add(simd, &mut even[block], a[first][index % LANES], &a[block]);
                        multiply_add(simd, &mut odd[block], b[first][index % LANES], &b[block]);
                    }
                }
                let line = &mut rest[0];
                for block in first..B {
                    if let [a] = last {
                        multiply_add(simd, &mut even[block], a[first][index % LANES], &a[block]);
                    }
                    multiply_add(simd, &mut line[block], -1.0, &even[block]);
                    multiply_add(simd, &mut line[block], -1.0, &odd[block]);
                }
                // Rounding can push a pivot of a nearly singular system below zero.
                let inverse = line[first][index % LANES].max(1e-6).sqrt().recip();
                inverse_diagonal[first][index % LANES] = inverse;
                for block in &mut line[first..] {
                    *block = scaled(simd, inverse, block);
                }
            }
        }
        Self { upper: matrix, inverse_diagonal }
    }

    /// Solves `Uᵀy = rest`.
    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, mut rest: [Block; B]) -> [Block; B] {
        let mut solved = [[0.0; LANES]; B];
        for (index, line) in self.upper.iter().enumerate() {
            let value = rest.as_flattened()[index] * self.inverse_diagonal.as_flattened()[index];
            solved.as_flattened_mut()[index] = value;
            for block in index / LANES..B {
                multiply_add(simd, &mut rest[block], -value, &line[block]);
            }
        }
        solved
    }

    /// Solves `Ux = y` in place, for two sides at once.
    #[inline(always)]
    pub fn backward(&self, first: &mut [Block; B], second: &mut [Block; B]) {
        let (first, second) = (first.as_flattened_mut(), second.as_flattened_mut());
        for index in (0..self.upper.len()).rev() {
            let inverse = self.inverse_diagonal.as_flattened()[index];
            let (a, b) = (first[index] * inverse, second[index] * inverse);
            (first[index], second[index]) = (a, b);
            for ((line, first), second) in self.upper[..index].iter().zip(&mut *first).zip(&mut *second) {
                *first -= line.as_flattened()[index] * a;
                *second -= line.as_flattened()[index] * b;
            }
        }
    }
}
