//! The sequence model. A history is the sum of its latest items' vectors, with a learned weight for each dimension at each
//! distance from the end. An item's vector includes those of its attributes.

mod fit;

pub use fit::SequenceFit;

use crate::math::{LANES, Matrix, MatrixRows, add_scaled, multiply_bytes, padded, vectorized};

pub const DIMENSIONS: usize = 64;
/// How many of a history's items are read.
pub const LENGTH: usize = 32;
/// Of an item's attribute values.
const MOST_VALUES: usize = 32;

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
        let unit = vector.iter().fold(0.0, |most, value| value.abs().max(most)) / 127.0;
        let lines = self.lines[item / LANES * DIMENSIONS..].iter_mut();
        lines.zip(vector).for_each(|(line, value)| line[item % LANES] = (value / unit).round() as i8);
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

    /// For each of `queries`, every item's product with it, padded to whole blocks.
    pub fn multiply(&self, queries: &[Vector; 2]) -> [Vec<f32>; 2] {
        let mut products = [(); 2].map(|()| vec![0.0; padded(self.count())]);
        multiply_bytes(products.each_mut().map(|sums| sums.as_chunks_mut().0), queries, self.lines.as_chunks().0);
        vectorized(
            #[inline(always)]
            || {
                for products in &mut products {
                    products.iter_mut().zip(&self.units).for_each(|(product, unit)| *product *= unit);
                }
            },
        );
        products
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
        let [first, second] = items.multiply(&[vectors[0], vectors[1]]);
        for (item, vector) in vectors.iter().enumerate() {
            assert!((first[item] - dot(vector, &vectors[0])).abs() < 0.3);
            assert!((second[item] - dot(&items.get(item).unwrap(), &vectors[1])).abs() < 1e-3);
        }
    }
}
