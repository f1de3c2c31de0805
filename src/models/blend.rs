//! The default model: a weighted mean of the others, with corrections, and the interval around it.

use ndarray::{Array1, Array2, s};
use serde::{Deserialize, Serialize};

use crate::math::dense;

/// Cues that the members leave unused, such as how the user's last few ratings went. The engine lists them.
pub const CUES: usize = 32;
const COVERAGE: f32 = 0.8;
/// A cue is half believed at this many validation ratings.
const RIDGE: f64 = 300.0;

/// Everything that goes into one blended prediction.
#[derive(Debug, Clone, Copy)]
pub struct Inputs {
    /// Each member's prediction in stars, in the model's order.
    pub members: [f32; 3],
    pub cues: [f32; CUES],
    /// What the error's variance is linear in: one, the user's own variance, and how little is known of the user and the item.
    pub doubts: [f32; 4],
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blend {
    /// They are not negative, and sum to one.
    pub weights: [f32; 3],
    corrections: [f32; CUES],
    /// Weights on the doubts that give the square of the interval's half width.
    spread: [f32; 4],
}

impl Blend {
    /// For a store too small to validate on.
    pub fn even(members: usize) -> Self {
        Self {
            weights: std::array::from_fn(|member| f32::from(member < members) / members as f32),
            corrections: [0.0; CUES],
            spread: [0.4, 1.0, 0.8, 0.8],
        }
    }

    /// From held-out ratings in stars.
    pub fn fit(members: usize, held_out: &[(Inputs, f32)]) -> Self {
        let mut blend = Self::even(members);
        let rows = held_out.iter().map(|(inputs, stars)| {
            let even = blend.unclamped(inputs);
            let gaps = inputs.members[..members].iter().map(move |member| member - even);
            (gaps.chain(inputs.cues).collect(), stars - even)
        });
        let (mut gram, mut moment) = normal_equations(members + CUES, rows);
        for cue in members..members + CUES {
            gram[[cue, cue]] += RIDGE * gram[[cue, cue]] / held_out.len().max(1) as f64 + 10.0;
        }
        // A weak pull toward even weights, and an overwhelming one toward a sum of one.
        gram.slice_mut(s![..members, ..members]).mapv_inplace(|value| value + 1e8);
        for member in 0..members {
            gram[[member, member]] += 2.0;
            moment[member] += 2.0 / members as f64 + 1e8;
        }
        if let Some(solved) = dense::solve_non_negative(&gram, &moment, members) {
            let slots = blend.weights[..members].iter_mut().chain(&mut blend.corrections);
            slots.zip(solved).for_each(|(slot, value)| *slot = value as f32);
        }
        blend.fit_spread(held_out);
        blend
    }

    fn fit_spread(&mut self, held_out: &[(Inputs, f32)]) {
        let errors: Vec<f32> = held_out.iter().map(|(inputs, stars)| stars - self.predict(inputs)).collect();
        let (mut gram, moment) = normal_equations(
            4,
            held_out.iter().zip(&errors).map(|((inputs, _), error)| (inputs.doubts.to_vec(), error * error)),
        );
        gram.diag_mut().mapv_inplace(|value| value + 1.0);
        let Some(solved) = dense::solve_non_negative(&gram, &moment, 4) else { return };
        self.spread = std::array::from_fn(|doubt| solved[doubt] as f32 + 1e-4);
        let mut ratios: Vec<f32> =
            held_out.iter().zip(errors).map(|((inputs, _), error)| (error / self.half_width(inputs)).powi(2)).collect();
        ratios.sort_unstable_by(f32::total_cmp);
        let stretch = ratios.get((COVERAGE * ratios.len() as f32) as usize).copied().unwrap_or(1.0);
        self.spread = self.spread.map(|weight| weight * stretch);
    }

    fn unclamped(&self, inputs: &Inputs) -> f32 {
        weighted(&self.weights, &inputs.members) + weighted(&self.corrections, &inputs.cues)
    }

    pub fn predict(&self, inputs: &Inputs) -> f32 {
        self.unclamped(inputs).clamp(1.0, 5.0)
    }

    pub fn half_width(&self, inputs: &Inputs) -> f32 {
        weighted(&self.spread, &inputs.doubts).sqrt()
    }

    pub(super) fn is_finite(&self) -> bool {
        self.weights.iter().chain(&self.corrections).chain(&self.spread).all(|number| number.is_finite())
    }
}

fn weighted(weights: &[f32], values: &[f32]) -> f32 {
    weights.iter().zip(values).map(|(weight, value)| weight * value).sum()
}

fn normal_equations(size: usize, rows: impl Iterator<Item = (Vec<f32>, f32)>) -> (Array2<f64>, Array1<f64>) {
    let mut table = Vec::new();
    for (row, target) in rows {
        table.extend(row.into_iter().chain([target]).map(f64::from));
    }
    let table = Array2::from_shape_vec((table.len() / (size + 1), size + 1), table).expect("every row has that size");
    let sums = table.slice(s![.., ..size]).t().dot(&table);
    (sums.slice(s![.., ..size]).to_owned(), sums.column(size).to_owned())
}
