//! Sums and products with vectors that take a byte for each number.

use pulp::Simd;

use super::{Block, LANES, one_block_at_a_time, vector::multiply_add};

/// The unit in which the largest of the values is 127, and each of them in it. The unit is finite only if they all are.
pub fn to_bytes(values: impl Iterator<Item = f32> + Clone) -> (f32, impl Iterator<Item = i8>) {
    let unit = values.clone().map(f32::abs).max_by(f32::total_cmp).unwrap_or(0.0) / 127.0;
    (unit, values.map(move |value| (value / unit).round() as i8))
}

/// Of whole blocks.
#[inline(always)]
pub fn add_bytes(sum: &mut [f32], scale: f32, vector: &[i8]) {
    let (sums, vector) = (sum.as_chunks_mut::<LANES>().0, vector.as_chunks::<LANES>().0);
    for block in 0..vector.len().min(sums.len()) {
        let (mut sum, bytes) = (sums[block], vector[block]);
        for lane in 0..LANES {
            sum[lane] += scale * f32::from(bytes[lane]);
        }
        sums[block] = sum;
        one_block_at_a_time();
    }
}

/// Each of `blocks` holds sixteen vectors, with a line for each dimension. Sets `products` to theirs with each of `queries`.
pub fn multiply_bytes<const N: usize>(
    products: [&mut [Block]; 2],
    queries: &[[f32; N]; 2],
    blocks: &[[[i8; LANES]; N]],
) {
    struct Products<'a, const N: usize>([&'a mut [Block]; 2], &'a [[f32; N]; 2], &'a [[[i8; LANES]; N]]);
    impl<const N: usize> pulp::WithSimd for Products<'_, N> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self([first, second], queries, blocks) = self;
            for block in 0..blocks.len() {
                // Several sums for each query, since one would wait on itself.
                let mut sums = [[[0.0; LANES]; 2]; 4];
                for band in 0..N / 4 {
                    for part in 0..4 {
                        let (dimension, mut line) = (4 * band + part, [0.0; LANES]);
                        for lane in 0..LANES {
                            line[lane] = f32::from(blocks[block][dimension][lane]);
                        }
                        multiply_add(simd, &mut sums[part][0], queries[0][dimension], &line);
                        multiply_add(simd, &mut sums[part][1], queries[1][dimension], &line);
                    }
                }
                let [[mut one, mut other], rest @ ..] = sums;
                for part in 0..3 {
                    multiply_add(simd, &mut one, 1.0, &rest[part][0]);
                    multiply_add(simd, &mut other, 1.0, &rest[part][1]);
                }
                (first[block], second[block]) = (one, other);
            }
        }
    }
    pulp::Arch::new().dispatch(Products(products, queries, blocks));
}
