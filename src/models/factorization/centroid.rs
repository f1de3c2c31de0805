//! The attribute-weighted centroid of the other users or items, in linear time.
//!
//! Both similarities are `W = Z D Zᵀ` with Z sparse and D diagonal, so no N x N matrix is ever built.

use crate::{
    dataset::{Register, Rows},
    math::{Block, LANES, add_scaled, vectorized},
};

/// gAB costs 2^k for an entity with k attributes, so it keeps each entity's rarest few.
const MOST_VALUES: usize = 6;

/// How alike two entities are, given their attributes A and B.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Similarity {
    /// gAB (section 3.3.1): the logistic function of `θ (|A ∩ B| − c)`.
    Logistic { theta: f32, c: f32 },
    /// TG (section 3.3.2): `|A ∩ B| / √(|A| |B|)`.
    Cosine,
}

pub struct Centroid {
    /// Z. Its columns are attributes for TG, and subsets of attributes for gAB.
    columns: Rows<u32>,
    /// The value of all entries in each row of Z.
    values: Vec<f32>,
    /// The size of each column's subset.
    sizes: Vec<u8>,
    /// D.
    weights: Vec<f32>,
    /// Each entity's weight on itself, and one over its weight on all others.
    own: Vec<(f32, f32)>,
}

impl Centroid {
    /// Over the first `count` entities.
    pub fn new(attributes: &Rows<u32>, count: usize, similarity: Similarity) -> Self {
        let rows = (0..count).map(|entity| &attributes[entity]);
        let (columns, sizes, values) = match similarity {
            Similarity::Logistic { .. } => {
                let (columns, sizes) = shared_subsets(&rows.map(|row| row.iter().copied()).collect());
                (columns, sizes, vec![1.0; count])
            }
            Similarity::Cosine => {
                let sizes = vec![1; attributes.entries().iter().max().map_or(0, |&last| last as usize + 1)];
                (
                    rows.clone().map(|row| row.iter().copied()).collect(),
                    sizes,
                    rows.map(|row| (row.len().max(1) as f32).sqrt().recip()).collect(),
                )
            }
        };
        let mut centroid = Self { columns, values, sizes, weights: Vec::new(), own: Vec::new() };
        centroid.reweigh(similarity);
        centroid
    }

    /// Changes θ and c, which leaves Z as it is.
    pub fn reweigh(&mut self, similarity: Similarity) {
        let by_size = match similarity {
            Similarity::Cosine => [1.0; MOST_VALUES + 1],
            // Newton: f(|A ∩ B|) is the sum, over the subsets S of A ∩ B, of the |S|-th forward difference of f at 0.
            Similarity::Logistic { theta, c } => {
                let mut differences =
                    std::array::from_fn(|shared| 1.0 / (1.0 + f64::from(-theta * (shared as f32 - c)).exp()));
                for order in 1..=MOST_VALUES {
                    (order..=MOST_VALUES).rev().for_each(|index| differences[index] -= differences[index - 1]);
                }
                differences
            }
        };
        self.weights = self.sizes.iter().map(|&size| by_size[usize::from(size)] as f32).collect();
        let mut postings = vec![0.0; self.sizes.len()];
        self.columns.cells().for_each(|(entity, &column)| postings[column as usize] += f64::from(self.values[entity]));
        let own = |(columns, &value): (&[u32], &f32)| {
            let weigh = |amount: &dyn Fn(usize) -> f64| -> f64 {
                columns
                    .iter()
                    .map(|&column| {
                        f64::from(value) * by_size[usize::from(self.sizes[column as usize])] * amount(column as usize)
                    })
                    .sum()
            };
            let others = weigh(&|column| postings[column] - f64::from(value));
            (weigh(&|_| value.into()) as f32, if others > 1e-4 { others.recip() as f32 } else { 0.0 })
        };
        self.own = self.columns.iter().zip(&self.values).map(own).collect();
    }

    /// `Σ w(u, u′) p_u′` over the others, with weights that sum to one. Zero for an entity that is like no other.
    pub fn of(&self, vectors: &[Block]) -> Vec<Block> {
        vectorized(
            #[inline(always)]
            || {
                let mut sums = vec![[0.0; LANES]; self.weights.len()];
                for (entity, vector) in vectors.iter().enumerate() {
                    for &column in &self.columns[entity] {
                        add_scaled(&mut sums[column as usize], self.values[entity], vector);
                    }
                }
                let mut centroids = vec![[0.0; LANES]; vectors.len()];
                for (entity, centroid) in centroids.iter_mut().enumerate() {
                    let (own, inverse_total) = self.own[entity];
                    let mut sum = [0.0; LANES];
                    for &column in &self.columns[entity] {
                        add_scaled(
                            &mut sum,
                            self.values[entity] * self.weights[column as usize],
                            &sums[column as usize],
                        );
                    }
                    add_scaled(&mut sum, -own, &vectors[entity]);
                    add_scaled(centroid, inverse_total, &sum);
                }
                centroids
            },
        )
    }

    /// `w_u·` of equations 8 and 9: one, or zero for an entity that is like no other.
    pub fn total(&self, entity: usize) -> f32 {
        f32::from(self.own[entity].1 > 0.0)
    }
}

/// Each entity's subsets of attributes that another entity holds too, the empty one included, and each subset's size.
fn shared_subsets(attributes: &Rows<u32>) -> (Rows<u32>, Vec<u8>) {
    let postings = Rows::grouped(attributes.entries().iter().map(|&held| (held as usize, ())));
    // A subset is named by the subset without its last trait, and that trait.
    let mut subsets: Register<(u32, u32)> = [(u32::MAX, 0)].into_iter().collect();
    let (mut sizes, mut counts) = (vec![0_u8], vec![attributes.len()]);
    let mut all = Rows::default();
    for row in attributes.iter() {
        let mut rarest: Vec<u32> = row.iter().copied().filter(|&held| postings[held as usize].len() > 1).collect();
        rarest.sort_unstable_by_key(|&held| (postings[held as usize].len(), held));
        let mut own = vec![0];
        for &held in rarest.iter().take(MOST_VALUES) {
            for index in 0..own.len() {
                let subset = subsets.add(&(own[index], held)) as usize;
                if subset == sizes.len() {
                    sizes.push(sizes[own[index] as usize] + 1);
                    counts.push(0);
                }
                counts[subset] += 1;
                own.push(subset as u32);
            }
        }
        all.push(own);
    }
    let mut kept = Vec::new();
    let mut keep = |size| {
        kept.push(size);
        kept.len() as u32 - 1
    };
    let columns: Vec<_> = sizes.into_iter().zip(counts).map(|(size, count)| (count > 1).then(|| keep(size))).collect();
    (all.iter().map(|row| row.iter().filter_map(|&subset| columns[subset as usize])).collect(), kept)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::Seed;

    #[test]
    fn it_equals_the_dense_definition() {
        let mut random = Seed::new(3).random();
        let mut rows: Vec<Vec<u32>> =
            (0..60).map(|_| (0..9).filter(|_| random.fraction() < 0.3).take(MOST_VALUES).collect()).collect();
        rows.extend([vec![], vec![20]]);
        let vectors: Vec<Block> = rows.iter().map(|_| random.noise()).collect();
        let values: Rows<u32> = rows.iter().cloned().collect();
        for similarity in [
            Similarity::Cosine,
            Similarity::Logistic { theta: 1.0, c: 1.0 },
            Similarity::Logistic { theta: 3.0, c: 2.0 },
        ] {
            let weight = |a: &[u32], b: &[u32]| {
                let shared = a.iter().filter(|held| b.contains(held)).count() as f32;
                match similarity {
                    Similarity::Cosine => shared / ((a.len() * b.len()).max(1) as f32).sqrt(),
                    Similarity::Logistic { theta, c } => {
                        (theta * (shared - c)).exp() / (1.0 + (theta * (shared - c)).exp())
                    }
                }
            };
            for (entity, centroid) in Centroid::new(&values, rows.len(), similarity).of(&vectors).iter().enumerate() {
                let others = (0..rows.len())
                    .filter(|&other| other != entity)
                    .map(|other| (weight(&rows[entity], &rows[other]), vectors[other][5]));
                let (total, sum) =
                    others.fold((0.0, 0.0), |(total, sum), (weight, value)| (total + weight, sum + weight * value));
                assert!((centroid[5] - sum / f32::max(total, 1e-9)).abs() < 1e-4, "{similarity:?}, entity {entity}");
            }
        }
    }
}
