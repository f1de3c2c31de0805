//! A small network that corrects each candidate's prior score. It learns by a softmax over each list, and starts from no
//! correction at all, so that with little to learn from it stays near the prior.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, s};

use crate::{
    math::{Block, Layer, Matrix, MatrixRows, Seed, add_scaled, approximate, blocks, dense::multiply, dot, vectorized},
    models::{Progress, Stopped},
};

/// How many features a candidate has. A saved network holds only for the features that it learned on.
pub const WIDTH: usize = 64;
/// A lasting taste goes by only the first of them.
pub const LASTING_WIDTH: usize = WIDTH / 2;
const FIRST: usize = 48;
const SECOND: usize = 16;
/// A feature counts as at most this many standard deviations from its mean.
const FURTHEST: f32 = 6.0;
/// Lessons keep their features in steps of one over this, which takes half the memory.
const STEPS_PER_UNIT: f32 = 512.0;
const LISTS_PER_BATCH: usize = 32;
const PASSES: usize = 12;
const RATE: f32 = 0.01;
/// Weights decay toward no correction, and the more so the fewer lessons there are.
const LEAST_DECAY: f32 = 0.02;
const PRIOR_BELIEF: f32 = 1500.0;
pub const PROGRESS_STEPS: usize = 10;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Weights {
    first: [[[f32; 16]; FIRST / 16]; WIDTH],
    first_biases: [[f32; 16]; FIRST / 16],
    second: [[[f32; SECOND]; 16]; FIRST / 16],
    second_biases: [f32; SECOND],
    last: [f32; SECOND],
    /// Straight from the features.
    direct: [f32; WIDTH],
    offset: [f32; 16],
}

#[derive(Debug, Clone)]
pub struct Network {
    /// They standardise the features. One that never varied in the lessons has a scale of zero, and so no effect.
    pub means: Vec<f32>,
    pub scales: Vec<f32>,
    pub weights: Vec<f32>,
}

/// One list's candidates, and which of them the user went on to choose.
pub struct Lesson {
    features: Vec<i16>,
    priors: Vec<f32>,
    pub chosen: Vec<usize>,
}

impl Lesson {
    pub fn new(features: &Matrix, priors: Vec<f32>, chosen: Vec<usize>) -> Self {
        Self {
            features: features
                .flat()
                .iter()
                .map(|value| (value * STEPS_PER_UNIT + 0.5_f32.copysign(*value)) as i16)
                .collect(),
            priors,
            chosen,
        }
    }

    fn width(&self) -> usize {
        self.features.len() / self.priors.len()
    }

    #[inline(always)]
    fn copy_features(&self, into: &mut [f32]) {
        for (value, &steps) in into.iter_mut().zip(&self.features) {
            *value = f32::from(steps) / STEPS_PER_UNIT;
        }
    }
}

/// What the layers give for some candidates, each a row.
struct Layers {
    inputs: Matrix,
    first: Matrix,
    second: Matrix,
    outputs: Vec<f32>,
}

impl Layers {
    fn new(inputs: Matrix) -> Self {
        let rows = inputs.nrows();
        Self {
            inputs,
            first: Matrix::zeros((rows, FIRST)),
            second: Matrix::zeros((rows, SECOND)),
            outputs: vec![0.0; rows],
        }
    }
}

fn view<T: bytemuck::Pod>(weights: &T, columns: usize) -> ArrayView2<'_, f32> {
    let numbers: &[f32] = bytemuck::cast_slice(std::slice::from_ref(weights));
    ArrayView2::from_shape((numbers.len() / columns, columns), numbers).expect("a layer is a whole number of rows")
}

fn view_mut<T: bytemuck::Pod>(weights: &mut T, columns: usize) -> ArrayViewMut2<'_, f32> {
    let numbers: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(weights));
    ArrayViewMut2::from_shape((numbers.len() / columns, columns), numbers).expect("a layer is a whole number of rows")
}

#[inline(always)]
fn each_row<const N: usize>(matrix: &mut Matrix, rows: usize, mut change: impl FnMut(usize, &mut [f32; N])) {
    for (index, row) in matrix.flat_mut().as_chunks_mut::<N>().0[..rows].iter_mut().enumerate() {
        change(index, row);
        crate::math::one_block_at_a_time();
    }
}

fn block_rows<const B: usize>(matrix: &mut Matrix, rows: usize) -> &mut [[Block; B]] {
    &mut matrix.flat_mut().as_chunks_mut().0.as_chunks_mut().0[..rows]
}

impl Network {
    fn weights(&self) -> &Weights {
        bytemuck::from_bytes(bytemuck::cast_slice(&self.weights))
    }

    /// For each row of features, about the logarithm of the chance that the candidate is chosen. All rows are `alike` in
    /// some columns.
    pub fn logits(&self, features: Matrix, alike: Range<usize>, priors: &[f32]) -> Vec<f32> {
        let mut layers = Layers::new(features);
        self.forward(&mut layers, priors.len(), alike);
        layers.outputs.iter_mut().zip(priors).for_each(|(output, prior)| *output += prior);
        layers.outputs
    }

    /// For the first `rows` of the inputs, which it standardises in place.
    fn forward(&self, Layers { inputs, first, second, outputs }: &mut Layers, rows: usize, alike: Range<usize>) {
        let (weights, width) = (self.weights(), self.means.len());
        let (mut shared, mut varied) = (Vec::with_capacity(width), Vec::with_capacity(width));
        for column in (0..width).filter(|&column| self.scales[column] != 0.0) {
            if alike.contains(&column) { &mut shared } else { &mut varied }.push(column);
        }
        let units: [usize; FIRST] = std::array::from_fn(|unit| unit);
        let [means, scales] = [&self.means, &self.scales].map(|all| all.as_chunks::<LASTING_WIDTH>().0);
        vectorized(
            #[inline(always)]
            || {
                each_row::<LASTING_WIDTH>(
                    inputs,
                    rows * means.len(),
                    #[inline(always)]
                    |index, part| {
                        let (means, scales) = (means[index & (means.len() - 1)], scales[index & (means.len() - 1)]);
                        for place in 0..LASTING_WIDTH {
                            part[place] = ((part[place] - means[place]) * scales[place]).clamp(-FURTHEST, FURTHEST);
                        }
                    },
                );
                let mut biases = [weights.first_biases];
                Layer { weights: &weights.first, columns: &shared, biases: biases[0], floor: f32::MIN }.apply(
                    inputs.flat(),
                    width,
                    &mut biases[..rows.min(1)],
                );
                Layer { weights: &weights.first, columns: &varied, biases: biases[0], floor: 0.0 }.apply(
                    inputs.flat(),
                    width,
                    block_rows(first, rows),
                );
                Layer {
                    weights: weights.second.as_flattened().as_chunks().0,
                    columns: &units,
                    biases: [weights.second_biases],
                    floor: 0.0,
                }
                .apply(first.flat(), FIRST, block_rows(second, rows));
                let rows =
                    blocks(second.flat()).iter().zip(inputs.flat().chunks_exact(width)).zip(&mut outputs[..rows]);
                for ((second, inputs), output) in rows {
                    *output = dot(second, &weights.last) + dot(inputs, &weights.direct) + weights.offset[0];
                }
            },
        );
    }

    pub(super) fn is_sound(&self, width: usize) -> bool {
        [self.means.len(), self.scales.len(), size_of_val(&self.weights[..])] == [width, width, size_of::<Weights>()]
            && self.means.iter().chain(&self.scales).chain(&self.weights).all(|number| number.is_finite())
    }

    fn untaught(lessons: &[&Lesson], seed: Seed) -> Self {
        let width = lessons[0].width();
        let (mut sums, mut count) = (vec![[0.0_f64; 2]; width], 0.0);
        for row in lessons.iter().step_by(1 + lessons.len() / 2000).flat_map(|lesson| lesson.features.chunks(width)) {
            for ([sum, squares], &steps) in sums.iter_mut().zip(row) {
                let value = f64::from(f32::from(steps) / STEPS_PER_UNIT);
                (*sum, *squares) = (*sum + value, *squares + value * value);
            }
            count += 1.0;
        }
        let spreads =
            sums.iter().map(|[sum, squares]| (squares / count - (sum / count).powi(2)).max(0.0).sqrt() as f32);
        let (mut weights, mut random): (Weights, _) = (bytemuck::Zeroable::zeroed(), seed.random());
        view_mut(&mut weights.first, FIRST).mapv_inplace(|_| random.normal() * (2.0 / WIDTH as f32).sqrt());
        view_mut(&mut weights.second, SECOND).mapv_inplace(|_| random.normal() * (2.0 / FIRST as f32).sqrt());
        let log_totals = lessons.iter().map(|lesson| lesson.priors.iter().map(|prior| prior.exp()).sum::<f32>().ln());
        weights.offset[0] = -log_totals.sum::<f32>() / lessons.len() as f32;
        Self {
            means: sums.iter().map(|[sum, _]| (sum / count) as f32).collect(),
            scales: spreads.map(|spread| if spread > 1e-3 { 1.0 / (spread + 0.02) } else { 0.0 }).collect(),
            weights: bytemuck::cast_slice(&[weights]).to_vec(),
        }
    }

    /// By Adam with weight decay (Loshchilov and Hutter, 2019), for at most `most_batches`. Each lesson has a chosen item.
    pub fn fit(lessons: &[&Lesson], most_batches: usize, seed: Seed, progress: &Progress) -> Result<Self, Stopped> {
        let (mut network, mut random) = (Self::untaught(lessons, seed), seed.named("batches").random());
        let batches = (PASSES * lessons.len() / LISTS_PER_BATCH).clamp(PROGRESS_STEPS * 10, most_batches);
        let decay = LEAST_DECAY + PRIOR_BELIEF / lessons.len() as f32;
        let longest = lessons.iter().map(|lesson| lesson.priors.len()).max().unwrap_or(0);
        let room = || Layers::new(Matrix::zeros((LISTS_PER_BATCH * longest, lessons[0].width())));
        let (mut layers, mut errors) = (room(), room());
        let mut moments = vec![[0.0_f32; 2]; network.weights.len()];
        for number in 0..batches {
            if number % (batches / PROGRESS_STEPS) == 0 {
                progress.step()?;
            }
            let batch: [&Lesson; LISTS_PER_BATCH] = std::array::from_fn(|_| lessons[random.below(lessons.len())]);
            let gradient = network.gradient(&batch, &mut layers, &mut errors);
            let rate = RATE * (1.0 - number as f32 / batches as f32);
            let warmed = 1.0 - 0.99_f32.powi(number as i32 + 1);
            let slopes: &[f32] = bytemuck::cast_slice(std::slice::from_ref(&gradient));
            let offset = network.weights.len() - 16;
            for (place, ((weight, [mean, square]), slope)) in
                network.weights.iter_mut().zip(&mut moments).zip(slopes).enumerate()
            {
                (*mean, *square) = (*mean + 0.1 * (slope - *mean), *square + 0.01 * (slope * slope - *square));
                *weight -= rate
                    * (*mean / ((*square / warmed).sqrt() + 1e-6) + if place < offset { decay * *weight } else { 0.0 });
                // Numbers near zero are slow to compute with.
                [weight, mean, square]
                    .into_iter()
                    .filter(|number| number.abs() < 1e-15)
                    .for_each(|number| *number = 0.0);
            }
        }
        Ok(network)
    }

    /// Of the cross-entropy of each list, plus a pull that makes its scores sum to one, so that they mean chances.
    fn gradient(&self, batch: &[&Lesson], layers: &mut Layers, errors: &mut Layers) -> Weights {
        const PULL: f32 = 0.1;
        let (weights, mut gradient, mut rows): (_, Weights, _) = (self.weights(), bytemuck::Zeroable::zeroed(), 0);
        vectorized(
            #[inline(always)]
            || {
                for lesson in batch {
                    lesson.copy_features(&mut layers.inputs.flat_mut()[rows * self.means.len()..]);
                    rows += lesson.priors.len();
                }
            },
        );
        self.forward(layers, rows, 0..0);
        let (mut first_row, some) = (0, s![..rows, ..]);
        for lesson in batch {
            let span = first_row..first_row + lesson.priors.len();
            let (slopes, outputs) = (&mut errors.outputs[span.clone()], &layers.outputs[span.clone()]);
            slopes
                .iter_mut()
                .zip(outputs.iter().zip(&lesson.priors))
                .for_each(|(slope, (output, prior))| *slope = approximate::exp(output + prior));
            let (total, weight) = (slopes.iter().sum::<f32>(), (lesson.chosen.len() as f32).sqrt());
            let scale = weight * (1.0 + PULL * total.ln().clamp(-5.0, 5.0)) / total;
            slopes.iter_mut().for_each(|slope| *slope *= scale);
            lesson.chosen.iter().for_each(|&row| slopes[row] -= weight / lesson.chosen.len() as f32);
            first_row = span.end;
        }
        vectorized(
            #[inline(always)]
            || {
                each_row::<SECOND>(
                    &mut errors.second,
                    rows,
                    #[inline(always)]
                    |row, error| {
                        let (slope, active) = (errors.outputs[row], &layers.second.at(row)[..SECOND]);
                        for unit in 0..SECOND {
                            error[unit] = if active[unit] > 0.0 { slope * weights.last[unit] } else { 0.0 };
                        }
                        add_scaled(&mut gradient.second_biases, 1.0, error);
                        add_scaled(&mut gradient.last, slope, active);
                        add_scaled(&mut gradient.direct, slope, layers.inputs.at(row));
                        gradient.offset[0] += slope;
                    },
                );
                multiply(
                    view_mut(&mut gradient.second, SECOND),
                    layers.first.slice(some).t(),
                    errors.second.slice(some),
                );
                multiply(errors.first.slice_mut(some), errors.second.slice(some), view(&weights.second, SECOND).t());
                each_row::<FIRST>(
                    &mut errors.first,
                    rows,
                    #[inline(always)]
                    |row, error| {
                        let active = &layers.first.at(row)[..FIRST];
                        for unit in 0..FIRST {
                            error[unit] = if active[unit] > 0.0 { error[unit] } else { 0.0 };
                        }
                        add_scaled(gradient.first_biases.as_flattened_mut(), 1.0, error);
                    },
                );
                multiply(
                    view_mut(&mut gradient.first, FIRST).slice_move(s![..self.means.len(), ..]),
                    layers.inputs.slice(some).t(),
                    errors.first.slice(some),
                );
            },
        );
        gradient
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_what_no_weighted_sum_could_and_ignores_what_never_varied() {
        let mut random = Seed::new(1).random();
        let mut lesson = |unseen: f32| {
            let features =
                Matrix::from_shape_fn((10, WIDTH), |(_, place)| if place < 4 { random.normal() } else { unseen });
            let merit = |row: &usize| features[[*row, 0]] * features[[*row, 1]];
            let best = (0..10).max_by(|a, b| merit(a).total_cmp(&merit(b))).unwrap();
            (features, best)
        };
        let lessons: Vec<_> = (0..4000)
            .map(|_| lesson(0.0))
            .map(|(features, best)| Lesson::new(&features, vec![0.0; 10], vec![best]))
            .collect();
        let network = Network::fit(&Vec::from_iter(&lessons), 1000, Seed::new(1), &Progress::default()).unwrap();
        let is_right = |(features, best): &(Matrix, usize)| {
            let logits = network.logits(features.clone(), 0..0, &[0.0; 10]);
            logits.iter().all(|&logit| logit <= logits[*best])
        };
        let right = (0..200).map(|_| lesson(9.0)).filter(is_right).count();
        assert!(right > 160, "{right} of 200");
        let (mut features, _) = lesson(0.0);
        features.column_mut(1).fill(0.7);
        let [plain, quick] = [0..0, 1..2].map(|alike| network.logits(features.clone(), alike, &[0.0; 10]));
        assert!(plain.iter().zip(quick).all(|(plain, quick)| (plain - quick).abs() < 1e-4));
    }
}
