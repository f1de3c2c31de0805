//! The sequence model. A history is the sum of its latest items' vectors, with a learned weight for each dimension at each
//! distance from the end. An item's vector includes those of its attributes.

mod clusters;
mod fit;

use std::{ops::Range, sync::OnceLock};

pub use fit::SequenceFit;

use crate::{
    dataset::Link,
    math::{LANES, Matrix, MatrixRows, add_scaled, approximate, multiply_bytes, padded, sum, to_bytes, vectorized},
};
use clusters::{Clusters, Likeliest};

pub const DIMENSIONS: usize = 64;
/// How many of a history's items are read.
pub const LENGTH: usize = 32;
/// Of an item's attribute values.
const MOST_VALUES: usize = 32;
/// A history is compared with every vector if there are at most this many. Of more, the first are the head.
const ALL_COMPARED: usize = 16_384;
const HEAD: usize = 4096;

pub type Vector = [f32; DIMENSIONS];

#[derive(Debug, Clone, Default)]
pub struct SequenceModel {
    /// For the most used items.
    pub items: ItemVectors,
    /// By distance from the end of a history.
    pub gates: Matrix,
    /// By place in the vocabulary.
    pub values: Matrix,
    /// That of an item which nobody has had yet.
    pub new_bias: f32,
    /// Follows from `items`, and is not saved.
    pub index: Index,
}

#[derive(Debug, Clone, Default)]
pub struct Index(OnceLock<Clusters>);

/// What the model expects next, in proportion to each item's chance.
#[derive(Default)]
pub struct Forecast {
    /// By item, as far as the head goes.
    pub chances: Vec<f32>,
    /// The products of those items with the two queries.
    pub products: [Vec<f32>; 2],
    /// The likeliest of the other items.
    pub in_tail: Vec<Link>,
    /// The logarithm of the sum over all items.
    pub log_total: f32,
}

/// A byte for each number, laid out so that vector instructions score sixteen items at once.
#[derive(Debug, Clone, Default)]
pub struct ItemVectors {
    /// For each sixteen items, a line for each dimension.
    pub lines: Vec<[i8; LANES]>,
    pub units: Vec<f32>,
    pub biases: Vec<f32>,
}

impl ItemVectors {
    pub fn count(&self) -> usize {
        self.units.len()
    }

    /// An empty `vector` leaves the item without one.
    pub fn set(&mut self, item: usize, vector: &[f32], bias: f32) {
        let count = self.count().max(item + 1);
        self.lines.resize(count.div_ceil(LANES) * DIMENSIONS, [0; LANES]);
        [&mut self.units, &mut self.biases].into_iter().for_each(|numbers| numbers.resize(count, 0.0));
        let (unit, bytes) = to_bytes(vector.iter().copied());
        let lines = self.lines[item / LANES * DIMENSIONS..].iter_mut();
        lines.zip(bytes).for_each(|(line, byte)| line[item % LANES] = byte);
        (self.units[item], self.biases[item]) = (unit, if vector.is_empty() { f32::MIN } else { bias });
    }

    /// `None` if the item has no vector.
    #[inline(always)]
    pub fn unit(&self, item: usize) -> Option<f32> {
        self.units.get(item).copied().filter(|&unit| unit > 0.0)
    }

    pub fn get(&self, item: usize) -> Option<Vector> {
        let (unit, lines) = (self.unit(item)?, &self.lines[item / LANES * DIMENSIONS..][..DIMENSIONS]);
        Some(std::array::from_fn(|dimension| unit * f32::from(lines[dimension][item % LANES])))
    }

    /// For each of `queries`, its products with some `items`, padded to whole blocks. Those start on a whole block.
    fn multiply(&self, queries: &[Vector; 2], items: Range<usize>) -> [Vec<f32>; 2] {
        let mut products = [(); 2].map(|()| vec![0.0; padded(items.len())]);
        let blocks = &self.lines.as_chunks().0[items.start / LANES..items.end.div_ceil(LANES)];
        multiply_bytes(products.each_mut().map(|sums| sums.as_chunks_mut().0), queries, blocks);
        vectorized(
            #[inline(always)]
            || {
                for products in &mut products {
                    products.iter_mut().zip(&self.units[items.clone()]).for_each(|(product, unit)| *product *= unit);
                }
            },
        );
        products
    }

    /// From the items' `products` with a history, and padded as those are.
    fn chances(&self, products: &[f32], items: Range<usize>) -> Vec<f32> {
        let (mut chances, biases) = (vec![0.0; products.len()], &self.biases[items]);
        vectorized(
            #[inline(always)]
            || {
                for (chance, (product, bias)) in chances.iter_mut().zip(products.iter().zip(biases)) {
                    *chance = approximate::exp(product + bias);
                }
            },
        );
        chances
    }
}

/// What a history of this many items is scaled by.
fn history_scale(length: usize) -> f32 {
    (length.max(1) as f32).sqrt().sqrt().recip()
}

#[inline(always)]
fn add_product(sum: &mut Vector, a: &Vector, b: &Vector) {
    let mut new = *sum;
    for place in 0..DIMENSIONS {
        new[place] += a[place] * b[place];
    }
    *sum = new;
}

/// The values that count, and what each counts for.
fn counted(values: &[u32]) -> (&[u32], f32) {
    let values = &values[..values.len().min(MOST_VALUES)];
    (values, (values.len().max(1) as f32).sqrt().recip())
}

impl SequenceModel {
    pub fn is_empty(&self) -> bool {
        self.gates.is_empty()
    }

    fn clusters(&self) -> Option<&Clusters> {
        (self.items.count() > ALL_COMPARED).then(|| self.index.0.get_or_init(|| Clusters::new(&self.items, HEAD)))
    }

    /// Builds the index now, which the first forecast would otherwise wait for.
    pub fn prepare(&self) {
        self.clusters();
    }

    /// `queries` are the vectors of a history and of its last item.
    pub fn forecast(&self, queries: &[Vector; 2]) -> Forecast {
        let head = 0..self.clusters().map_or(self.items.count(), |_| HEAD);
        let mut products = self.items.multiply(queries, head.clone());
        let mut chances = self.items.chances(&products[0], head.clone());
        let Likeliest { chances: in_tail, unsearched } =
            self.clusters().map(|clusters| clusters.likeliest(queries)).unwrap_or_default();
        let total = sum(&chances) + in_tail.iter().map(|item| item.weight).sum::<f32>() + unsearched;
        products.iter_mut().chain([&mut chances]).for_each(|numbers| numbers.truncate(head.end));
        Forecast { chances, products, in_tail, log_total: total.max(f32::MIN_POSITIVE).ln() }
    }

    /// The vector of an item that is known only by its attributes.
    pub fn place(&self, values: &[u32]) -> Vector {
        let (mut vector, (values, share)) = ([0.0; DIMENSIONS], counted(values));
        let known = values.iter().filter(|&&value| (value as usize) < self.values.nrows());
        known.for_each(|&value| add_scaled(&mut vector, share, self.values.at(value as usize)));
        vector
    }

    /// From the vectors of a history's items, newest first.
    pub fn encode(&self, latest: &[Vector]) -> Vector {
        let mut history = [0.0; DIMENSIONS];
        for (vector, gate) in latest.iter().zip(self.gates.flat().as_chunks::<DIMENSIONS>().0) {
            add_product(&mut history, gate, vector);
        }
        history.map(|sum| sum * history_scale(latest.len().min(LENGTH)))
    }

    pub(super) fn is_sound(&self, items: usize) -> bool {
        let ItemVectors { lines, units, biases } = &self.items;
        let numbers = units.iter().chain(biases).chain(&self.gates).chain(&self.values);
        units.len() <= items
            && [biases.len(), lines.len()] == [units.len(), units.len().div_ceil(LANES) * DIMENSIONS]
            && [&self.gates, &self.values].iter().all(|matrix| matrix.is_empty() || matrix.ncols() == DIMENSIONS)
            && numbers.chain([&self.new_bias]).all(|number| number.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::{Seed, dot};

    #[test]
    fn packed_vectors_give_the_products_of_plain_ones() {
        let (mut random, mut items) = (Seed::new(1).random(), ItemVectors::default());
        let vectors: Vec<Vector> = (0..39).map(|_| std::array::from_fn(|_| random.normal())).collect();
        vectors.iter().enumerate().for_each(|(item, vector)| items.set(item, vector, 0.0));
        let [first, second] = items.multiply(&[vectors[0], vectors[1]], 0..39);
        for (item, vector) in vectors.iter().enumerate() {
            assert!((first[item] - dot(vector, &vectors[0])).abs() < 0.3);
            assert!((second[item] - dot(&items.get(item).unwrap(), &vectors[1])).abs() < 1e-3);
        }
    }
}
