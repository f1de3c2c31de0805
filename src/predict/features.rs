//! Computes the features that the blend corrects its members with.

use super::{
    session::{Horizon::*, Session},
    taste::Taste,
};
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

impl ItemTerms<'_> {
    /// `mean` is that of all ratings.
    pub fn features(&self, session: &Session, taste: &Taste, mean: f32, uncertainty: &Uncertainty) -> Features {
        let running = |horizon| session.running[horizon as usize];
        let residual = |horizon| running(horizon).residuals / (running(horizon).weight + RUNNING_BELIEF);
        let company = |horizon| {
            let near = running(horizon);
            (near.predictions - self.steady * near.weight) / (near.weight + RUNNING_BELIEF)
        };
        let pace = |horizon| running(horizon).pace;
        let level = (self.steady + session.offset).clamp(0.5, 5.5) - mean;
        let (lift, spread, bias) = (self.steady - taste.mean, taste.variance.sqrt() - 1.0, self.vector[0]);
        Features {
            intercept: 1.0,
            user_offset: session.offset,
            item_offset: self.offset,
            item_shift: self.shift,
            circle: self.circle,
            by_attribute: self.by_attribute,
            leanings: session.leanings(self.vector),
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
