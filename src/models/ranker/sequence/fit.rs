//! Fits the sequence model by sampled softmax. A batch shares its negatives, so most of the work is three matrix products.

use super::{DIMENSIONS, ItemVectors, LENGTH, SequenceModel, Vector, add_product, counted, history_scale};
use crate::{
    dataset::Rows,
    math::{Matrix, MatrixRows, Random, Seed, approximate, dense::multiply, dot, prefetch, sum, vectorized},
    models::{Progress, Stopped, ranker::Steps},
};

/// A list scores every item that has a vector. So in a larger catalogue than the first of these, only the most visited
/// items get one, up to the second.
const SMALL_CATALOGUE: usize = 16_384;
const MOST_ITEMS: usize = 65_536;
const FEWEST_VISITS: f32 = 3.0;
const RATE: f32 = 0.12;
const DECAY: f32 = 0.04;
/// Of 256 items of a history, and of as many dimensions.
const DROPPED: u8 = 56;
const BATCH: usize = 256;
const NEGATIVES: usize = 256;
/// Negatives are drawn from this many tickets, of which an item holds the root of its count.
const TICKETS: usize = 1 << 20;

/// How many rows ahead are fetched from memory.
const AHEAD: usize = 6;
const UNTOUCHED: u32 = u32::MAX;

/// Vectors that learn by Adagrad, with one rate each.
struct Learner {
    vectors: Vec<Vector>,
    squares: Vec<f32>,
    /// Those with a gradient in this batch, the gradients in the same order, and each vector's place among them.
    touched: Vec<u32>,
    gradients: Vec<Vector>,
    places: Vec<u32>,
}

impl Learner {
    fn new(count: usize, random: &mut Random) -> Self {
        Self {
            vectors: (0..count).map(|_| std::array::from_fn(|_| 0.05 * random.normal())).collect(),
            squares: vec![0.1; count],
            touched: Vec::new(),
            gradients: Vec::new(),
            places: vec![UNTOUCHED; count],
        }
    }

    #[inline(always)]
    fn gradient(&mut self, index: u32) -> &mut Vector {
        let place = &mut self.places[index as usize];
        if *place == UNTOUCHED {
            *place = self.touched.len() as u32;
            self.touched.push(index);
            self.gradients.push([0.0; DIMENSIONS]);
        }
        &mut self.gradients[*place as usize]
    }

    /// The touched ones stay listed.
    #[inline(always)]
    fn descend(&mut self, decay: f32) {
        for (place, gradient) in self.gradients.iter().enumerate() {
            if let Some(&ahead) = self.touched.get(place + AHEAD) {
                prefetch(&self.vectors[ahead as usize]);
            }
            let index = self.touched[place] as usize;
            self.squares[index] += dot(gradient, gradient) / DIMENSIONS as f32;
            let (step, mut vector) = (RATE / self.squares[index].sqrt(), self.vectors[index]);
            for place in 0..DIMENSIONS {
                vector[place] -= step * (gradient[place] + decay * vector[place]);
            }
            (self.vectors[index], self.places[index]) = (vector, UNTOUCHED);
        }
        self.gradients.clear();
    }
}

#[inline(always)]
fn row(matrix: &Matrix, index: usize) -> &Vector {
    &matrix.flat().as_chunks().0[index]
}

#[inline(always)]
fn row_mut(matrix: &mut Matrix, index: usize) -> &mut Vector {
    &mut matrix.flat_mut().as_chunks_mut().0[index]
}

#[inline(always)]
fn add_scaled(sum: &mut Vector, scale: f32, vector: &Vector) {
    add_product(sum, &[scale; DIMENSIONS], vector);
}

/// A fit that can go on with more rows of the same items.
pub struct SequenceFit<'a> {
    /// Each item's attribute values.
    values_of: &'a Rows<u32>,
    own: Learner,
    values: Learner,
    /// Each item's own vector plus its values', as of its last update.
    whole: Vec<Vector>,
    gates: [Vector; LENGTH],
    gate_squares: [Vector; LENGTH],
    /// An item with fewer visits keeps no vector.
    fewest_visits: f32,
    biases: Vec<f32>,
    bias_squares: Vec<f32>,
    random: Random,
}

/// A visit to predict, by its place among all, and the place where its user's begin.
#[derive(Clone, Copy)]
struct Example {
    visit: u32,
    first: u32,
}

/// Room for one batch.
struct Batch {
    /// For each example: its target, and the items of its history that dropout left, with their distances.
    targets: Vec<u32>,
    inputs: Rows<(u32, u8)>,
    /// Dropout of dimensions, times the history's scale.
    masks: Matrix,
    histories: Matrix,
    history_gradients: Matrix,
    negatives: [u32; NEGATIVES],
    negative_vectors: Matrix,
    chances: Matrix,
}

impl<'a> SequenceFit<'a> {
    /// `most_visits` are each item's in the last rows that it will learn from. They only decide how much room it takes.
    pub fn new(steps: &Steps, most_visits: &[f32], values_of: &'a Rows<u32>, seed: Seed) -> Self {
        let fewest_visits = match most_visits.get(MOST_ITEMS) {
            _ if most_visits.len() <= SMALL_CATALOGUE => 0.0,
            first_left_out => first_left_out.map_or(0.0, |visits| visits + 1.0).max(FEWEST_VISITS),
        };
        let last = most_visits.iter().take(MOST_ITEMS).rposition(|&visits| visits >= fewest_visits);
        let (items, mut random) = (last.map_or(1, |last| last + 1), seed.random());
        let values = values_of.entries().iter().max().map_or(0, |&last| last as usize + 1);
        let fading = |dimension: usize| 0.3 + 0.67 * dimension as f32 / (DIMENSIONS - 1) as f32;
        let mut fit = Self {
            values_of,
            fewest_visits,
            own: Learner::new(items, &mut random),
            values: Learner::new(values, &mut random),
            whole: vec![[0.0; DIMENSIONS]; items],
            gates: std::array::from_fn(|distance| {
                std::array::from_fn(|dimension| fading(dimension).powi(distance as i32).max(1e-4))
            }),
            gate_squares: [[10.0; DIMENSIONS]; LENGTH],
            biases: steps.counts(items).into_iter().map(f32::ln_1p).collect(),
            bias_squares: vec![1.0; items],
            random,
        };
        (0..items).for_each(|item| fit.refresh(item));
        fit
    }

    #[inline(always)]
    fn refresh(&mut self, item: usize) {
        let (mut whole, (values, share)) = (self.own.vectors[item], counted(&self.values_of[item]));
        for &value in values {
            add_scaled(&mut whole, share, &self.values.vectors[value as usize]);
        }
        self.whole[item] = whole;
    }

    /// Goes through the visits up to `passes` times, but learns from at most `most` of them.
    pub fn learn(&mut self, steps: &Steps, passes: usize, most: usize, progress: &Progress) -> Result<(), Stopped> {
        let (items, histories) = (self.biases.len(), &steps.0);
        let odds: Vec<f32> = steps.counts(items).into_iter().map(|count| (count + 1.0).sqrt()).collect();
        let per_odds = TICKETS as f32 / odds.iter().sum::<f32>();
        let tickets: Vec<u32> = (0..)
            .zip(&odds)
            .flat_map(|(item, odds)| std::iter::repeat_n(item, (odds * per_odds).ceil() as usize))
            .collect();
        let log_odds: Vec<f32> = odds.into_iter().map(f32::ln).collect();
        let examples = (0..histories.len()).flat_map(|user| {
            let span = histories.span(user);
            span.clone().map(move |visit| Example { visit: visit as u32, first: span.start as u32 })
        });
        let is_example = |example: &Example| {
            let visit = histories.entries()[example.visit as usize];
            visit.step > 0 && (visit.item as usize) < items
        };
        let (mut examples, mut batch, mut left) = (Vec::from_iter(examples.filter(is_example)), Batch::new(), most);
        for _ in 0..passes {
            self.random.shuffle(&mut examples);
            for examples in examples[..left.min(examples.len())].chunks(BATCH) {
                progress.check()?;
                batch.negatives.fill_with(|| tickets[self.random.below(tickets.len())]);
                vectorized(
                    #[inline(always)]
                    || {
                        self.encode(steps, examples, &mut batch);
                        self.find_gradients(&log_odds, &mut batch);
                        self.descend(&batch);
                    },
                );
            }
            left = left.saturating_sub(examples.len());
        }
        Ok(())
    }

    #[inline(always)]
    fn encode(&mut self, steps: &Steps, examples: &[Example], batch: &mut Batch) {
        let (visits, items) = (steps.0.entries(), self.biases.len());
        batch.targets.clear();
        batch.inputs.clear();
        batch.histories.fill(0.0);
        for (index, example) in examples.iter().enumerate() {
            if let Some(ahead) = examples.get(index + AHEAD) {
                prefetch(
                    &visits[(ahead.first as usize).max((ahead.visit as usize).saturating_sub(LENGTH))
                        ..=ahead.visit as usize],
                );
            }
            let (target, coins) = (visits[example.visit as usize], self.random.bytes::<LENGTH>());
            let earlier = visits[example.first as usize..][..target.earlier as usize].iter().rev().take(LENGTH);
            let kept = earlier
                .zip(0..)
                .filter(|&(visit, distance)| (visit.item as usize) < items && coins[usize::from(distance)] >= DROPPED);
            batch.inputs.push(kept.map(|(visit, distance)| (visit.item, distance)));
            batch.targets.push(target.item);
        }
        for (index, example) in examples.iter().enumerate() {
            for &(item, _) in &batch.inputs[index + 2] {
                prefetch(&self.whole[item as usize]);
            }
            prefetch(&self.whole[batch.targets[index] as usize]);
            prefetch(&self.whole[batch.negatives[index % NEGATIVES] as usize]);
            let scale = history_scale((visits[example.visit as usize].earlier as usize).min(LENGTH))
                / (1.0 - f32::from(DROPPED) / 256.0);
            let (mut history, coins) = ([0.0; DIMENSIONS], self.random.bytes::<DIMENSIONS>());
            for &(item, distance) in &batch.inputs[index] {
                add_product(&mut history, &self.gates[usize::from(distance)], &self.whole[item as usize]);
            }
            let mask = row_mut(&mut batch.masks, index);
            for place in 0..DIMENSIONS {
                mask[place] = if coins[place] >= DROPPED { scale } else { 0.0 };
            }
            add_product(row_mut(&mut batch.histories, index), &history, mask);
        }
    }

    /// Those of the histories and of the scored items. It also moves the biases.
    #[inline(always)]
    fn find_gradients(&mut self, log_odds: &[f32], batch: &mut Batch) {
        let offsets = batch.negatives.map(|item| self.biases[item as usize] - log_odds[item as usize]);
        for (place, &item) in batch.negatives.iter().enumerate() {
            *row_mut(&mut batch.negative_vectors, place) = self.whole[item as usize];
        }
        multiply(batch.chances.view_mut(), batch.histories.view(), batch.negative_vectors.t());
        let (mut misses, mut totals) = ([0.0; BATCH], [0.0; NEGATIVES]);
        let all_chances = batch.chances.flat_mut().as_chunks_mut::<NEGATIVES>().0;
        all_chances[batch.targets.len()..].fill([0.0; NEGATIVES]);
        for (index, (&target, chances)) in batch.targets.iter().zip(all_chances).enumerate() {
            let target = target as usize;
            let own = dot(row(&batch.histories, index), &self.whole[target]) + self.biases[target] - log_odds[target];
            for place in 0..NEGATIVES {
                chances[place] = approximate::exp((chances[place] + offsets[place] - own).clamp(-25.0, 25.0));
            }
            let share = 1.0 / (1.0 + sum(chances));
            for chance in chances.iter_mut() {
                *chance *= share;
            }
            crate::math::add_scaled(&mut totals, 1.0, chances);
            misses[index] = share - 1.0;
        }
        multiply(batch.history_gradients.view_mut(), batch.chances.view(), batch.negative_vectors.view());
        multiply(batch.negative_vectors.view_mut(), batch.chances.t(), batch.histories.view());
        for (index, &target) in batch.targets.iter().enumerate() {
            add_scaled(row_mut(&mut batch.history_gradients, index), misses[index], &self.whole[target as usize]);
            add_scaled(self.own.gradient(target), misses[index], row(&batch.histories, index));
        }
        for (place, &item) in batch.negatives.iter().enumerate() {
            add_scaled(self.own.gradient(item), 1.0, row(&batch.negative_vectors, place));
        }
        for (&item, slope) in batch.targets.iter().zip(misses).chain(batch.negatives.iter().zip(totals)) {
            self.bias_squares[item as usize] += slope * slope;
            self.biases[item as usize] -= RATE * slope / self.bias_squares[item as usize].sqrt();
        }
    }

    #[inline(always)]
    fn descend(&mut self, batch: &Batch) {
        let mut gate_gradients = [[0.0; DIMENSIONS]; LENGTH];
        for (index, inputs) in batch.inputs.iter().enumerate() {
            let mut slope = [0.0; DIMENSIONS];
            add_product(&mut slope, row(&batch.history_gradients, index), row(&batch.masks, index));
            for &(item, distance) in inputs {
                add_product(&mut gate_gradients[usize::from(distance)], &slope, &self.whole[item as usize]);
                add_product(self.own.gradient(item), &slope, &self.gates[usize::from(distance)]);
            }
        }
        let gates = self.gates.as_flattened_mut().iter_mut().zip(self.gate_squares.as_flattened_mut());
        for ((gate, square), slope) in gates.zip(gate_gradients.as_flattened()) {
            *square += slope * slope;
            *gate -= RATE * slope / square.sqrt();
        }
        for (&item, gradient) in self.own.touched.iter().zip(&self.own.gradients) {
            let (values, share) = counted(&self.values_of[item as usize]);
            for &value in values {
                add_scaled(self.values.gradient(value), share, gradient);
            }
        }
        self.own.descend(DECAY);
        self.values.descend(0.0);
        self.values.touched.clear();
        while let Some(item) = self.own.touched.pop() {
            self.refresh(item as usize);
        }
    }

    pub fn items(&self) -> usize {
        self.biases.len()
    }

    /// It goes by the visits in `steps` alone, or else having a vector would give away an item's later visits.
    pub fn model(&mut self, steps: &Steps) -> SequenceModel {
        let mut items = ItemVectors::default();
        for (item, visits) in steps.counts(self.items()).into_iter().enumerate().rev() {
            self.refresh(item);
            items.set(item, if visits >= self.fewest_visits { &self.whole[item] } else { &[] }, self.biases[item]);
        }
        // The rarest items come last.
        let rare = &self.biases[self.biases.len() * 9 / 10..];
        let new_bias = rare.iter().sum::<f32>() / rare.len().max(1) as f32;
        SequenceModel {
            index: Default::default(),
            items,
            gates: self.gates.to_vec().into(),
            values: self.values.vectors.clone().into(),
            new_bias,
        }
    }
}

impl Batch {
    fn new() -> Self {
        let by_example = |columns| Matrix::zeros((BATCH, columns));
        Self {
            targets: Vec::new(),
            inputs: Rows::default(),
            masks: by_example(DIMENSIONS),
            histories: by_example(DIMENSIONS),
            history_gradients: by_example(DIMENSIONS),
            negatives: [0; NEGATIVES],
            negative_vectors: Matrix::zeros((NEGATIVES, DIMENSIONS)),
            chances: by_example(NEGATIVES),
        }
    }
}
