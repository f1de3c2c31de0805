//! One layer of a small network, for many rows at once.

use pulp::Simd;

use super::{Block, LANES, vector::multiply_add};

/// It gives `B` blocks of outputs.
#[derive(Clone, Copy)]
pub struct Layer<'a, const B: usize> {
    /// By input.
    pub weights: &'a [[Block; B]],
    /// The inputs that count.
    pub columns: &'a [usize],
    pub biases: [Block; B],
    /// No output is less.
    pub floor: f32,
}

impl<const B: usize> Layer<'_, B> {
    /// `inputs` has a row of this `width` for each of the `outputs`.
    pub fn apply(self, inputs: &[f32], width: usize, outputs: &mut [[Block; B]]) {
        struct Apply<'a, const B: usize>(Layer<'a, B>, &'a [f32], usize, &'a mut [[Block; B]]);
        impl<const B: usize> pulp::WithSimd for Apply<'_, B> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                let Self(layer, inputs, width, outputs) = self;
                // As many sums as leave a few registers free.
                match B * LANES / S::F32_LANES {
                    1 => layer.apply_in_tiles::<S, 8>(simd, inputs, width, outputs),
                    2 | 3 => layer.apply_in_tiles::<S, 4>(simd, inputs, width, outputs),
                    _ => layer.apply_in_tiles::<S, 2>(simd, inputs, width, outputs),
                }
            }
        }
        pulp::Arch::new().dispatch(Apply(self, inputs, width, outputs));
    }

    #[inline(always)]
    fn apply_in_tiles<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        inputs: &[f32],
        width: usize,
        outputs: &mut [[Block; B]],
    ) {
        let (weights, floor) = (&self.weights[..width], simd.splat_f32s(self.floor));
        for (tile, outputs) in outputs.chunks_mut(ROWS).enumerate() {
            let (mut rows, mut sums) = ([&inputs[..width]; ROWS], [self.biases; ROWS]);
            for row in 0..ROWS {
                rows[row] = &inputs[(tile * ROWS + row.min(outputs.len() - 1)) * width..][..width];
            }
            for &column in self.columns {
                // In this order, only one block of weights takes registers at a time.
                for block in 0..B {
                    for row in 0..ROWS {
                        multiply_add(simd, &mut sums[row][block], rows[row][column], &weights[column][block]);
                    }
                }
            }
            for row in 0..ROWS {
                let mut output = sums[row];
                for part in S::as_mut_simd_f32s(output.as_flattened_mut()).0 {
                    *part = simd.max_f32s(*part, floor);
                }
                if row < outputs.len() {
                    outputs[row] = output;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn it_agrees_with_plain_loops_for_any_number_of_rows() {
        let mut random = Seed::new(1).random();
        let weights = Vec::from_iter((0..5).map(|_| [random.noise(), random.noise(), random.noise()]));
        let layer = Layer { weights: &weights, columns: &[0, 3, 4], biases: weights[1], floor: 0.0 };
        for rows in 0..10 {
            let (inputs, mut outputs) =
                (Vec::from_iter((0..5 * rows).map(|_| random.normal())), vec![weights[0]; rows]);
            layer.apply(&inputs, 5, &mut outputs);
            for (inputs, outputs) in inputs.chunks(5).zip(outputs) {
                for (unit, output) in outputs.as_flattened().iter().enumerate() {
                    let term = |&column: &usize| inputs[column] * weights[column].as_flattened()[unit];
                    let plain = layer.biases.as_flattened()[unit] + layer.columns.iter().map(term).sum::<f32>();
                    assert!((plain.max(0.0) - output).abs() < 1e-5);
                }
            }
        }
    }
}
