//! Where to put a user or an item that has no ratings: a ridge regression of the trained vectors on traits.

use serde::{Deserialize, Serialize};

use crate::{
    dataset::Rows,
    math::{Matrix, MatrixRows, add_scaled},
};

/// A trait is half believed once this many typical entities hold it.
const RIDGE: f32 = 6.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Placement {
    pub centre: Vec<f32>,
    pub(super) effects: Matrix,
}

impl Placement {
    pub fn fit(vectors: &Matrix, weights: &[f32], traits: &Rows<u32>) -> Self {
        let width = vectors.ncols();
        let total: f32 = weights.iter().sum::<f32>().max(1e-9);
        let ridge = RIDGE * (weights.iter().map(|weight| weight * weight).sum::<f32>() / total).max(1e-9);
        let holders = Rows::grouped(
            traits.cells().filter(|(entity, _)| *entity < weights.len()).map(|(entity, &held)| (held as usize, entity)),
        );
        let mut placement = Self { centre: vec![0.0; width], effects: Matrix::zeros((holders.len(), width)) };
        let mut residuals = vectors.clone();
        let mut refit = |effect: &mut [f32], holders: &mut dyn Iterator<Item = (usize, f32)>, ridge: f32| {
            let holders: Vec<_> = holders.collect();
            let length = ridge + holders.iter().map(|&(entity, value)| weights[entity] * value * value).sum::<f32>();
            let mut step: Vec<f32> = effect.iter().map(|value| -ridge * value / length).collect();
            holders.iter().for_each(|&(entity, value)| {
                add_scaled(&mut step, weights[entity] * value / length, residuals.at(entity))
            });
            holders.iter().for_each(|&(entity, value)| add_scaled(residuals.at_mut(entity), -value, &step));
            add_scaled(effect, 1.0, &step);
        };
        for _ in 0..4 {
            refit(&mut placement.centre, &mut (0..weights.len()).map(|entity| (entity, 1.0)), 1e-9);
            for (held, holders) in holders.iter().enumerate() {
                refit(
                    placement.effects.at_mut(held),
                    &mut holders.iter().map(|&entity| (entity, value(traits[entity].len()))),
                    ridge,
                );
            }
        }
        placement
    }

    /// `traits` are places in the model's vocabulary.
    pub fn place(&self, traits: &[u32]) -> Vec<f32> {
        let mut vector = self.centre.clone();
        for &held in traits.iter().filter(|&&held| (held as usize) < self.effects.nrows()) {
            add_scaled(&mut vector, value(traits.len()), self.effects.at(held as usize));
        }
        vector
    }
}

fn value(traits: usize) -> f32 {
    (traits as f32).sqrt().recip()
}
