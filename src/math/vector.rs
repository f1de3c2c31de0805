//! Short vectors in blocks of sixteen, which compile to the widest instructions that the caller was given.

use ndarray::Array2;
use pulp::Simd;
use wide::f32x4;

pub const LANES: usize = 16;
pub type Block = [f32; LANES];
/// Row-major, with a width that is a multiple of [`LANES`].
pub type Matrix = Array2<f32>;

pub fn padded(width: usize) -> usize {
    width.next_multiple_of(LANES)
}

/// Runs `work` with the best vector instructions of this processor. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// The name of the instructions that [`vectorized`] chooses.
pub fn instructions() -> &'static str {
    struct Lanes;
    impl pulp::WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    match pulp::Arch::new().dispatch(Lanes) {
        16 => "AVX-512",
        8 => "AVX2",
        4 => "NEON",
        _ => "no vector instructions",
    }
}

#[inline(always)]
pub fn blocks(vector: &[f32]) -> &[Block] {
    vector.as_chunks().0
}

/// A block as the four-lane registers that every processor has. Compilers make a poor job of sums across plain arrays.
#[inline(always)]
fn quarters(block: &Block) -> [f32x4; 4] {
    bytemuck::cast(*block)
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a, b, mut sum) = (blocks(a), blocks(b), f32x4::ZERO);
    for block in 0..a.len().min(b.len()) {
        let (a, b) = (quarters(&a[block]), quarters(&b[block]));
        sum += (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]);
    }
    sum.reduce_add()
}

/// Of whole blocks.
#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    let mut sums = [f32x4::ZERO; 4];
    for block in blocks(values) {
        let parts = quarters(block);
        (0..4).for_each(|part| sums[part] += parts[part]);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_add()
}

/// A bit for each of up to 64 values, which is set if the value is at least `floor`.
#[inline(always)]
pub fn reaching(values: &[f32], floor: f32) -> u64 {
    let bits = |values: &[f32]| {
        values.iter().enumerate().fold(0, |bits, (place, &value)| bits | u64::from(value >= floor) << place)
    };
    let Ok(whole) = <&[f32; 64]>::try_from(values) else { return bits(values) };
    let (parts, floors) = (bytemuck::cast::<_, [f32x4; 16]>(*whole), f32x4::splat(floor));
    let pairs: [f32x4; 4] = std::array::from_fn(|part| {
        parts[part].fast_max(parts[part + 4]).fast_max(parts[part + 8].fast_max(parts[part + 12]))
    });
    if !pairs[0].fast_max(pairs[1]).fast_max(pairs[2].fast_max(pairs[3])).simd_ge(floors).any() {
        return 0;
    }
    (0..16).fold(0, |bits, part| bits | u64::from(parts[part].simd_ge(floors).to_bitmask()) << (4 * part))
}

/// Adds `vector` times a square matrix to `sum`.
#[inline(always)]
pub fn add_product(sum: &mut [f32], vector: &[f32], matrix: &[f32]) {
    struct Product<'a>(&'a mut [Block], &'a [Block], &'a [Block]);
    impl pulp::WithSimd for Product<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let (Self(sums, vector, matrix), mut parts) = (self, [[0.0; LANES]; 2]);
            let width = sums.len();
            for block in 0..width {
                // Two sums, since one would wait on itself.
                (parts[0], parts[1]) = (sums[block], [0.0; LANES]);
                for band in 0..width {
                    let lines = &matrix[band * LANES * width + block..][..(LANES - 1) * width + 1];
                    for line in 0..LANES {
                        multiply_add(simd, &mut parts[line % 2], vector[band][line], &lines[line * width]);
                    }
                }
                let [mut even, odd] = parts;
                multiply_add(simd, &mut even, 1.0, &odd);
                sums[block] = even;
            }
        }
    }
    pulp::Arch::new().dispatch(Product(sum.as_chunks_mut().0, blocks(vector), blocks(matrix)));
}

/// Goes in a loop over blocks. For AVX-512 the compiler would otherwise gather one lane from each of sixteen blocks,
/// which is several times slower than taking them in turn.
#[inline(always)]
pub fn one_block_at_a_time() {
    std::hint::black_box(());
}

#[inline(always)]
pub fn add_scaled(sum: &mut [f32], scale: f32, vector: &[f32]) {
    let (sums, vector) = (sum.as_chunks_mut::<LANES>().0, blocks(vector));
    for block in 0..sums.len().min(vector.len()) {
        if block > 0 {
            one_block_at_a_time();
        }
        let (mut sum, part) = (sums[block], vector[block]);
        for lane in 0..LANES {
            sum[lane] += scale * part[lane];
        }
        sums[block] = sum;
    }
}

/// Starts loading `values` into the cache, where the processor has a stable way to ask for that.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        for line in 0..size_of_val(values).div_ceil(64) {
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                values.as_ptr().cast::<i8>().wrapping_add(64 * line),
            );
        }
    }
}

/// The same for one of them, if there is one at that place.
#[inline(always)]
pub fn prefetch_at<T>(values: &[T], place: usize) {
    if let Some(value) = values.get(place) {
        prefetch(std::slice::from_ref(value));
    }
}

/// A matrix as plain slices.
pub trait MatrixRows {
    fn flat(&self) -> &[f32];
    fn flat_mut(&mut self) -> &mut [f32];
    fn at(&self, row: usize) -> &[f32];
    fn at_mut(&mut self, row: usize) -> &mut [f32];
    /// Sixteen columns of every row.
    fn column_block(&self, block: usize) -> Vec<Block>;
}

impl MatrixRows for Matrix {
    #[inline(always)]
    fn flat(&self) -> &[f32] {
        self.as_slice().expect("matrices are row-major")
    }

    #[inline(always)]
    fn flat_mut(&mut self) -> &mut [f32] {
        self.as_slice_mut().expect("matrices are row-major")
    }

    #[inline(always)]
    fn at(&self, row: usize) -> &[f32] {
        &self.flat()[row * self.ncols()..][..self.ncols()]
    }

    #[inline(always)]
    fn at_mut(&mut self, row: usize) -> &mut [f32] {
        let width = self.ncols();
        &mut self.flat_mut()[row * width..][..width]
    }

    fn column_block(&self, block: usize) -> Vec<Block> {
        blocks(self.flat()).iter().skip(block).step_by(self.ncols() / LANES).copied().collect()
    }
}

#[inline(always)]
pub(super) fn multiply_add<S: Simd>(simd: S, sum: &mut Block, scale: f32, block: &Block) {
    let scale = simd.splat_f32s(scale);
    let (sums, parts) = (S::as_mut_simd_f32s(sum).0, S::as_simd_f32s(block).0);
    for part in 0..LANES / S::F32_LANES {
        sums[part] = simd.mul_add_e_f32s(scale, parts[part], sums[part]);
    }
}

#[inline(always)]
pub(super) fn scaled<S: Simd>(simd: S, scale: f32, block: &Block) -> Block {
    let mut product = [0.0; LANES];
    multiply_add(simd, &mut product, scale, block);
    product
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn vector_kernels_agree_with_plain_loops() {
        let mut random = Seed::new(1).random();
        for width in [16, 32, 64] {
            let [a, b]: [Vec<f32>; 2] = std::array::from_fn(|_| (0..width).map(|_| random.normal()).collect());
            let plain: f32 = a.iter().zip(&b).map(|(a, b)| a * b).sum();
            assert!((vectorized(|| dot(&a, &b)) - plain).abs() < 1e-4);
            let (matrix, mut product) =
                (Matrix::from_shape_simple_fn((width, width), || random.normal()), vec![0.0; width]);
            add_product(&mut product, &a, matrix.flat());
            assert!(
                ndarray::aview1(&a).dot(&matrix).iter().zip(product).all(|(plain, fast)| (plain - fast).abs() < 1e-4)
            );
            for some in [&a[..], &a[3..]] {
                let highest = some.iter().copied().fold(f32::MIN, f32::max);
                let place = some.iter().position(|&value| value == highest).unwrap();
                assert_eq!((reaching(some, highest), reaching(some, highest.next_up())), (1 << place, 0));
            }
            let mut sum = a.clone();
            vectorized(|| add_scaled(&mut sum, 0.5, &b));
            assert_eq!(sum, a.iter().zip(&b).map(|(a, b)| a + 0.5 * b).collect::<Vec<_>>());
        }
    }
}
