//! The sampler's prior over one side's vectors: a centre, a regression on history and trust, and the centroid.
//!
//! Dimensions are independent here, so each block of sixteen is drawn on its own thread.

use rayon::prelude::*;

use super::centroid::{Centroid, Similarity};
use crate::{
    dataset::Rows,
    math::{Block, LANES, Matrix, MatrixRows, Random, Seed, add_scaled, one_block_at_a_time, prefetch, vectorized},
};

/// Every precision has a Gamma prior worth this many values whose squares sum to one.
pub(super) const BELIEF: f64 = 10.0;

/// One group of X in `m = centre + X Y + pull · centroid`. Each row of X has unit length.
pub struct Features {
    /// For each feature, who has it.
    postings: Rows<u32>,
    /// The value of all features of each owner.
    values: Vec<f32>,
}

impl Features {
    pub fn new(postings: Rows<u32>, count: usize) -> Self {
        let mut values = vec![0.0_f32; count];
        postings.entries().iter().for_each(|&owner| values[owner as usize] += 1.0);
        Self { postings, values: values.into_iter().map(|held| held.max(1.0).sqrt().recip()).collect() }
    }
}

/// What a later run can start from: the precision of each dimension of the vectors, and of each group of Y.
#[derive(Debug, Clone, Default)]
pub struct Precisions {
    pub vectors: Vec<f32>,
    pub groups: Vec<Vec<f32>>,
}

pub struct Prior {
    groups: Vec<Features>,
    pub centroid: Option<(Centroid, f32)>,
    blocks: Vec<PriorBlock>,
    /// Of the factors, but not of the bias.
    least_precision: f32,
}

struct PriorBlock {
    precision: Block,
    centre: Block,
    /// Y by group, with its precision.
    coefficients: Vec<(Vec<Block>, Block)>,
    /// `centre + X Y`.
    explained: Vec<Block>,
    mean: Vec<Block>,
}

impl Prior {
    pub fn new(count: usize, width: usize, groups: Vec<Features>, start: &Precisions, least_precision: f32) -> Self {
        let block = |block: usize| {
            let of = |saved: Option<&Vec<f32>>, fresh| {
                saved.and_then(|saved| saved.as_chunks().0.get(block).copied()).unwrap_or([fresh; LANES])
            };
            let group = |(index, group): (usize, &Features)| {
                (vec![[0.0; LANES]; group.postings.len()], of(start.groups.get(index), 100.0))
            };
            let zeros = vec![[0.0; LANES]; count];
            PriorBlock {
                precision: of(Some(&start.vectors), 10.0),
                centre: [0.0; LANES],
                coefficients: groups.iter().enumerate().map(group).collect(),
                explained: zeros.clone(),
                mean: zeros,
            }
        };
        Self { blocks: (0..width / LANES).map(block).collect(), groups, centroid: None, least_precision }
    }

    pub fn precisions(&self) -> Precisions {
        Precisions {
            vectors: self.blocks.iter().flat_map(|block| block.precision).collect(),
            groups: (0..self.groups.len())
                .map(|group| self.blocks.iter().flat_map(|block| block.coefficients[group].1).collect())
                .collect(),
        }
    }

    pub fn prefetch_mean(&self, entity: usize) {
        self.blocks.iter().for_each(|block| prefetch(&block.mean[entity]));
    }

    pub fn mean_of(&self, entity: usize, mean: &mut [f32]) {
        mean.as_chunks_mut().0.iter_mut().zip(&self.blocks).for_each(|(mean, block)| *mean = block.mean[entity]);
    }

    /// Draws the prior given the vectors. Without `learn`, the precisions stay.
    pub fn draw(&mut self, vectors: &Matrix, learn: bool, seed: Seed) {
        self.blocks.par_iter_mut().enumerate().for_each(|(index, block)| {
            let mut random = seed.at(index).random();
            let mut residuals = block.unexplained(vectors, index);
            let pulled = self.centroid.as_ref().map(|(centroid, pull)| (centroid.of(&residuals), *pull));
            if let Some((centroids, pull)) = &pulled {
                add_scaled(residuals.as_flattened_mut(), -pull, centroids.as_flattened());
            }
            vectorized(
                #[inline(always)]
                || {
                    block.recentre(&mut residuals, &mut random);
                    for (features, (coefficients, precision)) in self.groups.iter().zip(&mut block.coefficients) {
                        regress(features, coefficients, [&block.precision, precision], &mut residuals, &mut random);
                        if learn {
                            *precision = draw_precision(coefficients, &mut random);
                        }
                    }
                },
            );
            if learn {
                block.precision = draw_precision(&residuals, &mut random);
                for precision in &mut block.precision[usize::from(index == 0)..] {
                    *precision = precision.max(self.least_precision);
                }
            }
            block.mean = vectors.column_block(index);
            add_scaled(block.mean.as_flattened_mut(), -1.0, residuals.as_flattened());
            block.explained.clone_from(&block.mean);
            if let Some((centroids, pull)) = &pulled {
                add_scaled(block.explained.as_flattened_mut(), -pull, centroids.as_flattened());
            }
        });
    }

    /// The candidate whose centroid best predicts each vector from the others', if any beats having none.
    pub fn best_similarity(
        &self,
        vectors: &Matrix,
        centroid: &mut Centroid,
        candidates: &[Similarity],
        pull: f32,
    ) -> Option<Similarity> {
        let residuals: Vec<_> =
            self.blocks.iter().enumerate().map(|(index, block)| block.unexplained(vectors, index)).collect();
        let mut gain = |similarity| -> f64 {
            centroid.reweigh(similarity);
            let gain = |residuals: &Vec<Block>| -> f64 {
                let mut left = residuals.clone();
                add_scaled(left.as_flattened_mut(), -pull, centroid.of(residuals).as_flattened());
                squares(residuals)
                    .iter()
                    .zip(squares(&left))
                    .map(|(before, after)| ((before + 1e-9) / (after + 1e-9)).ln())
                    .sum()
            };
            residuals.iter().map(gain).sum()
        };
        let gains = candidates.iter().map(|&similarity| (gain(similarity), similarity));
        gains.filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, similarity)| similarity)
    }
}

impl PriorBlock {
    fn unexplained(&self, vectors: &Matrix, index: usize) -> Vec<Block> {
        let mut residuals = vectors.column_block(index);
        add_scaled(residuals.as_flattened_mut(), -1.0, self.explained.as_flattened());
        residuals
    }

    #[inline(always)]
    fn recentre(&mut self, residuals: &mut [Block], random: &mut Random) {
        let (mut sum, noise, count) = ([0.0; LANES], random.noise(), residuals.len() as f32 + BELIEF as f32);
        residuals.iter().for_each(|residual| add_scaled(&mut sum, 1.0, residual));
        // The centre is believed to be zero as if that had been seen, or in a tiny store it would wander without bound.
        add_scaled(&mut sum, -BELIEF as f32, &self.centre);
        let shift: Block =
            std::array::from_fn(|lane| sum[lane] / count + noise[lane] / (count * self.precision[lane]).sqrt());
        add_scaled(&mut self.centre, 1.0, &shift);
        for residual in residuals {
            add_scaled(residual, -1.0, &shift);
            one_block_at_a_time();
        }
    }
}

/// One Gibbs pass over the rows of Y, which keeps the residuals in step.
#[inline(always)]
fn regress(
    features: &Features,
    coefficients: &mut [Block],
    [precision, own_precision]: [&Block; 2],
    residuals: &mut [Block],
    random: &mut Random,
) {
    let values = &features.values[..residuals.len()];
    for (feature, coefficient) in coefficients.iter_mut().enumerate() {
        let postings = &features.postings[feature];
        let (mut moment, mut length) = ([0.0; LANES], 0.0);
        for &owner in postings {
            let value = values[owner as usize];
            add_scaled(&mut moment, value, &residuals[owner as usize]);
            length += value * value;
        }
        let (noise, mut change) = (random.noise(), [0.0; LANES]);
        for lane in 0..LANES {
            let variance = 1.0 / (precision[lane] * length + own_precision[lane]);
            let drawn = precision[lane] * (moment[lane] + length * coefficient[lane]) * variance
                + noise[lane] * variance.sqrt();
            change[lane] = coefficient[lane] - drawn;
            coefficient[lane] = drawn;
        }
        for &owner in postings {
            add_scaled(&mut residuals[owner as usize], values[owner as usize], &change);
        }
    }
}

#[inline(always)]
fn squares(vectors: &[Block]) -> [f64; LANES] {
    let mut sums = [0.0; LANES];
    for vector in vectors {
        (0..LANES).for_each(|lane| sums[lane] += f64::from(vector[lane] * vector[lane]));
    }
    sums
}

#[inline(always)]
fn draw_precision(vectors: &[Block], random: &mut Random) -> Block {
    squares(vectors).map(|squares| random.precision(BELIEF + vectors.len() as f64, 1.0 + squares))
}
