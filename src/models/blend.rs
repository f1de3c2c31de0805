//! The default model: a weighted mean of the others, with corrections, and the interval around it.

use bytemuck::{Pod, Zeroable};
use ndarray::{Array1, Array2, s};

use crate::math::dense;

const FEATURES: usize = size_of::<Features>() / size_of::<f32>();
const UNCERTAINTIES: usize = size_of::<Uncertainty>() / size_of::<f32>();
const COVERAGE: f32 = 0.8;
/// A feature is half believed at this many validation ratings.
const RIDGE: f64 = 300.0;
/// A user or an item is half known at this many ratings.
const HALF_KNOWN: f32 = 5.0;

/// Everything that goes into one blended prediction.
#[derive(Debug, Clone, Copy)]
pub struct Inputs {
    /// Each member's prediction in stars, in the model's order.
    pub members: [f32; 3],
    pub features: Features,
    pub uncertainty: Uncertainty,
}

/// What the members leave unused. A saved blend has a weight for each, in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Features {
    pub intercept: f32,
    /// The lead's time offsets.
    pub user_offset: f32,
    pub item_offset: f32,
    /// What ratings since training have added to the item's bias.
    pub item_shift: f32,
    /// How much more the user's circle likes the item than everyone does.
    pub circle: f32,
    /// The user's mean residual on the item's attributes.
    pub by_attribute: f32,
    /// How far the session's residuals lean toward the item, within minutes and within a day.
    pub leanings: [f32; 2],
    /// The session's mean residuals, from the shortest horizon to the longest.
    pub residuals: [f32; 6],
    /// How much more is predicted for the session's other items. People rate alike what they rate together.
    pub company: [f32; 4],
    /// How many ratings the session has.
    pub pace: [f32; 3],
    pub pace_by_bias: f32,
    /// Powers of the prediction, since the ends of the scale bend what is linear in the middle.
    pub level: [f32; 3],
    /// The prediction less the user's mean, and that times how they use the scale and how little is known.
    pub lift: f32,
    pub lift_by_spread: f32,
    pub lift_by_top_share: f32,
    pub lift_by_new_user: f32,
    pub lift_by_new_item: f32,
    pub bias_by_spread: f32,
    pub generosity_by_new_item: f32,
}

/// What the variance of a prediction's error is linear in.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Uncertainty {
    intercept: f32,
    /// The variance of the user's residuals.
    noise: f32,
    /// From one, with no ratings, toward zero.
    pub new_user: f32,
    pub new_item: f32,
}

impl Uncertainty {
    pub fn new(noise: f32, user_ratings: usize, item_ratings: usize) -> Self {
        let [new_user, new_item] = [user_ratings, item_ratings].map(|count| 1.0 / (1.0 + count as f32 / HALF_KNOWN));
        Self { intercept: 1.0, noise, new_user, new_item }
    }
}

fn numbers<T: Pod>(fields: &T) -> &[f32] {
    bytemuck::cast_slice(std::slice::from_ref(fields))
}

#[derive(Debug, Clone, PartialEq)]
pub struct Blend {
    /// They are not negative, and sum to one.
    pub weights: [f32; 3],
    pub(super) corrections: [f32; FEATURES],
    /// Weights on the uncertainty that give the square of the interval's half width.
    pub(super) spread: [f32; UNCERTAINTIES],
}

impl Blend {
    /// For a store too small to validate on.
    pub fn even(members: usize) -> Self {
        Self {
            weights: std::array::from_fn(|member| f32::from(member < members) / members as f32),
            corrections: [0.0; FEATURES],
            spread: [0.4, 1.0, 0.8, 0.8],
        }
    }

    /// From held-out ratings in stars.
    pub fn fit(members: usize, held_out: &[(Inputs, f32)]) -> Self {
        let mut blend = Self::even(members);
        let rows = held_out.iter().map(|(inputs, stars)| {
            let even = blend.unclamped(inputs);
            let gaps = inputs.members[..members].iter().map(move |member| member - even);
            (gaps.chain(numbers(&inputs.features).iter().copied()).collect(), stars - even)
        });
        let (mut gram, mut moment) = normal_equations(members + FEATURES, rows);
        for feature in members..members + FEATURES {
            gram[[feature, feature]] += RIDGE * gram[[feature, feature]] / held_out.len().max(1) as f64 + 10.0;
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
            UNCERTAINTIES,
            held_out
                .iter()
                .zip(&errors)
                .map(|((inputs, _), error)| (numbers(&inputs.uncertainty).to_vec(), error * error)),
        );
        gram.diag_mut().mapv_inplace(|value| value + 1.0);
        let Some(solved) = dense::solve_non_negative(&gram, &moment, UNCERTAINTIES) else { return };
        self.spread = std::array::from_fn(|term| solved[term] as f32 + 1e-4);
        let mut ratios: Vec<f32> =
            held_out.iter().zip(errors).map(|((inputs, _), error)| (error / self.half_width(inputs)).powi(2)).collect();
        ratios.sort_unstable_by(f32::total_cmp);
        let stretch = ratios.get((COVERAGE * ratios.len() as f32) as usize).copied().unwrap_or(1.0);
        self.spread = self.spread.map(|weight| weight * stretch);
    }

    fn unclamped(&self, inputs: &Inputs) -> f32 {
        weighted(&self.weights, &inputs.members) + weighted(&self.corrections, numbers(&inputs.features))
    }

    pub fn predict(&self, inputs: &Inputs) -> f32 {
        self.unclamped(inputs).clamp(1.0, 5.0)
    }

    pub fn half_width(&self, inputs: &Inputs) -> f32 {
        weighted(&self.spread, numbers(&inputs.uncertainty)).sqrt()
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
