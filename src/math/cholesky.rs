//! Solves a small symmetric system by Cholesky's method without roots, on blocks of vector registers.

use pulp::Simd;

use super::{Block, LANES, vector::multiply_add};

/// Solves `A x = side` for both sides, with `A = L D Lᵀ`, and adds `L⁻ᵀ D^-½ noise` to the second. For noise of unit
/// variance, that has the covariance `A⁻¹`. What lies left of A's diagonal does not count, and A is used up.
#[inline(always)]
pub fn solve<S: Simd, const B: usize>(
    simd: S,
    matrix: &mut [[Block; B]],
    mut sides: [[Block; B]; 2],
    noise: &[Block; B],
) -> [[Block; B]; 2] {
    // Going back along L's rows takes whole registers, where A's columns would take one number at a time.
    let (mut lower, mut solved) = ([[[[0.0; LANES]; B]; LANES]; B], [[[0.0; LANES]; B]; 2]);
    let (size, lower) = (matrix.len().min(B * LANES), lower.as_flattened_mut());
    for first in 0..B {
        for index in first * LANES..size.min((first + 1) * LANES) {
            let (line, lane) = (matrix[index], index % LANES);
            // Rounding can push a pivot of a nearly singular system below zero.
            let inverse = line[first][lane].max(1e-6).recip();
            for band in first..B {
                for later in (index + 1).max(band * LANES)..size.min((band + 1) * LANES) {
                    let share = line[band][later % LANES] * inverse;
                    lower[later][first][lane] = share;
                    for block in band..B {
                        multiply_add(simd, &mut matrix[later][block], -share, &line[block]);
                    }
                }
            }
            for side in 0..2 {
                let value = sides[side][first][lane] * inverse;
                solved[side][first][lane] = value;
                for block in first..B {
                    multiply_add(simd, &mut sides[side][block], -value, &line[block]);
                }
            }
            solved[1][first][lane] += noise[first][lane] * inverse.sqrt();
        }
    }
    for last in (0..B).rev() {
        for index in (last * LANES..size.min((last + 1) * LANES)).rev() {
            for side in 0..2 {
                let value = solved[side][last][index % LANES];
                for block in 0..last + 1 {
                    multiply_add(simd, &mut solved[side][block], -value, &lower[index][block]);
                }
            }
        }
    }
    solved
}
