//! The mean-and-biases model: the baseline that every other must beat, and their starting point.

use rayon::prelude::*;

use crate::{
    dataset::{Dataset, Side},
    math::{Matrix, MatrixRows, Seed, padded},
};

pub struct Biases {
    mean: f32,
    users: Vec<f32>,
    items: Vec<f32>,
    /// Of the training errors.
    pub variance: f32,
    /// How much heavier their tails are than a Gaussian's.
    pub excess_kurtosis: f32,
}

impl Biases {
    pub fn fit(data: &Dataset) -> Self {
        let shrunk_means = |side: &Side, others: &[f32], penalty: f32| -> Vec<f32> {
            let sums = (0..side.rows.len()).into_par_iter().map(|entity| &side.rows[entity]).map(|row| {
                row.iter().map(|entry| entry.stars - data.mean - others[entry.other as usize]).sum::<f32>()
                    / (row.len() as f32 + penalty)
            });
            sums.collect()
        };
        let (mut users, mut items) = (vec![0.0; data.ratings.users.rows.len()], Vec::new());
        for _ in 0..4 {
            items = shrunk_means(&data.ratings.items, &users, 4.0);
            users = shrunk_means(&data.ratings.users, &items, 6.0);
        }
        let mut biases = Self { mean: data.mean, users, items, variance: 0.0, excess_kurtosis: 0.0 };
        let errors = data
            .ratings
            .users
            .rows
            .cells()
            .map(|(user, entry)| f64::from(entry.stars - biases.predict(user, entry.other as usize)).powi(2));
        let (squares, fourths) =
            errors.fold((1.0, 3.0), |(squares, fourths), square| (squares + square, fourths + square * square));
        let count = data.ratings.count() as f64 + 1.0;
        (biases.variance, biases.excess_kurtosis) =
            ((squares / count) as f32, (count * fourths / squares.powi(2) - 3.0) as f32);
        biases
    }

    /// In stars, for any indexes.
    pub fn predict(&self, user: usize, item: usize) -> f32 {
        self.mean + self.users.get(user).unwrap_or(&0.0) + self.items.get(item).unwrap_or(&0.0)
    }

    /// Vectors for the users and the items: the bias, then small random factors.
    pub(super) fn with_random_factors(&self, rank: usize, seed: Seed) -> [Matrix; 2] {
        let mut random = seed.named("start").random();
        [&self.users, &self.items].map(|biases| {
            let mut vectors = Matrix::zeros((biases.len(), padded(rank + 1)));
            for (entity, &bias) in biases.iter().enumerate() {
                let vector = vectors.at_mut(entity);
                vector[0] = bias;
                vector[1..=rank].fill_with(|| 0.1 * random.normal());
            }
            vectors
        })
    }
}
