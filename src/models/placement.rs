//! Where to put a user or an item that has no ratings: a ridge regression of the trained vectors on attributes.

use crate::{
    dataset::Rows,
    math::{Matrix, MatrixRows, add_scaled},
};

/// A value is half believed once this many typical entities hold it.
const RIDGE: f32 = 6.0;

#[derive(Debug, Clone)]
pub struct Placement {
    pub centre: Vec<f32>,
    pub(super) effects: Matrix,
}

impl Placement {
    pub fn fit(vectors: &Matrix, weights: &[f32], attributes: &Rows<u32>) -> Self {
        let width = vectors.ncols();
        let total: f32 = weights.iter().sum::<f32>().max(1e-9);
        let ridge = RIDGE * (weights.iter().map(|weight| weight * weight).sum::<f32>() / total).max(1e-9);
        let postings = Rows::grouped(
            attributes
                .cells()
                .filter(|(entity, _)| *entity < weights.len())
                .map(|(entity, &held)| (held as usize, entity)),
        );
        let mut placement = Self { centre: vec![0.0; width], effects: Matrix::zeros((postings.len(), width)) };
        let mut residuals = vectors.clone();
        let mut refit = |effect: &mut [f32], postings: &mut dyn Iterator<Item = (usize, f32)>, ridge: f32| {
            let postings: Vec<_> = postings.collect();
            let length = ridge + postings.iter().map(|&(entity, value)| weights[entity] * value * value).sum::<f32>();
            let mut step: Vec<f32> = effect.iter().map(|value| -ridge * value / length).collect();
            postings.iter().for_each(|&(entity, value)| {
                add_scaled(&mut step, weights[entity] * value / length, residuals.at(entity))
            });
            postings.iter().for_each(|&(entity, value)| add_scaled(residuals.at_mut(entity), -value, &step));
            add_scaled(effect, 1.0, &step);
        };
        for _ in 0..4 {
            refit(&mut placement.centre, &mut (0..weights.len()).map(|entity| (entity, 1.0)), 1e-9);
            for (held, postings) in postings.iter().enumerate() {
                refit(
                    placement.effects.at_mut(held),
                    &mut postings.iter().map(|&entity| (entity, value(attributes[entity].len()))),
                    ridge,
                );
            }
        }
        placement
    }

    /// `attributes` are places in the model's vocabulary.
    pub fn place(&self, attributes: &[u32]) -> Vec<f32> {
        let mut vector = self.centre.clone();
        for &held in attributes.iter().filter(|&&held| (held as usize) < self.effects.nrows()) {
            add_scaled(&mut vector, value(attributes.len()), self.effects.at(held as usize));
        }
        vector
    }
}

fn value(attributes: usize) -> f32 {
    (attributes as f32).sqrt().recip()
}
