//! Computes the features that the blend corrects its members with.

use super::{Predictor, session::Horizon::*};
use crate::models::{Features, Uncertainty};

/// A running mean is shrunk as if it also held this much weight at zero.
const RUNNING_BELIEF: f32 = 2.0;

/// The parts of one item's prediction.
pub(super) struct ItemTerms<'a> {
    /// In the lead.
    pub vector: &'a [f32],
    /// The lead's prediction apart from time and trust.
    pub steady: f32,
    pub offset: f32,
    pub shift: f32,
    pub circle: f32,
    pub by_attribute: f32,
}

impl Predictor<'_> {
    pub(super) fn features(&self, item: &ItemTerms, uncertainty: &Uncertainty) -> Features {
        let (session, taste, mean) = (&self.session, &self.taste, self.ratings.model.lead().mean);
        let running = |horizon| session.running[horizon as usize];
        let residual = |horizon| running(horizon).residuals / (running(horizon).weight + RUNNING_BELIEF);
        let company = |horizon| {
            let near = running(horizon);
            (near.predictions - item.steady * near.weight) / (near.weight + RUNNING_BELIEF)
        };
        let pace = |horizon| running(horizon).weight.ln_1p() / 3.0;
        let level = (item.steady + session.offset).clamp(0.5, 5.5) - mean;
        let (lift, spread, bias) = (item.steady - taste.mean, taste.variance.sqrt() - 1.0, item.vector[0]);
        Features {
            intercept: 1.0,
            user_offset: session.offset,
            item_offset: item.offset,
            item_shift: item.shift,
            circle: item.circle,
            by_attribute: item.by_attribute,
            leanings: session.leanings(item.vector),
            residuals: [Moment, Seconds, Minutes, Hour, Day, Weeks].map(residual),
            company: [Moment, Seconds, Minutes, Day].map(company),
            pace: [Moment, Minutes, Day].map(pace),
            pace_by_bias: pace(Day) * bias,
            level: [level, level.powi(2), level.powi(3)],
            lift,
            lift_by_spread: lift * spread,
            lift_by_top_share: lift * taste.top_excess,
            lift_by_new_user: lift * uncertainty.new_user,
            lift_by_new_item: lift * uncertainty.new_item,
            bias_by_spread: bias * spread,
            generosity_by_new_item: (taste.mean - mean) * uncertainty.new_item,
        }
    }
}
