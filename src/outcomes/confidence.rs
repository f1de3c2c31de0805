//! Intervals that stay valid however often someone looks.
//!
//! Each is a confidence sequence from Robbins's (1970) normal mixture: a value is ruled out once the likelihood ratio
//! against it, averaged over a normal prior, reaches one over the error rate. The likelihood is the binomial one, so that
//! a few conversions or uneven shares do not make it too bold.

use serde::{Deserialize, Serialize};

/// The spread of the prior over the logarithm of a ratio. Lifts of about this size are found soonest.
const PRIOR_DEVIATION: f64 = 0.2;
/// A ratio beyond this, or below one over it, counts as unbounded.
const FARTHEST_RATIO: f64 = 1e6;

/// The users of one variant.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub users: u64,
    pub converted: u64,
    pub value: f64,
}

/// Of one variant's rate of conversion over the control's, less 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lift {
    /// Missing until someone in the control has converted.
    pub estimate: Option<f64>,
    pub low: f64,
    /// Missing while there is no upper bound.
    pub high: Option<f64>,
}

/// The deviance that rules a value out, given Fisher's `information` about it.
fn threshold(information: f64, error_rate: f64) -> f64 {
    let weight = information * PRIOR_DEVIATION.powi(2);
    (1.0 + weight.recip()) * ((1.0 + weight).ln() - 2.0 * error_rate.ln())
}

impl Arm {
    pub fn rate(&self) -> Option<f64> {
        (self.users > 0).then(|| self.converted as f64 / self.users as f64)
    }

    /// Twice the log-likelihood by which its own rate beats `rate`.
    fn deviance(&self, rate: f64) -> f64 {
        let term = |count: u64, share: f64| {
            if count == 0 { 0.0 } else { count as f64 * (count as f64 / (self.users as f64 * share.max(0.0))).ln() }
        };
        2.0 * (term(self.converted, rate) + term(self.users - self.converted, 1.0 - rate))
    }

    /// Whether it has too many or too few of `all` users for its `share` to be chance.
    pub fn is_off_share(&self, all: u64, share: f64, error_rate: f64) -> bool {
        let drawn = Self { users: all, converted: self.users, value: 0.0 };
        all > 0 && drawn.deviance(share) > threshold(all as f64 * share * (1.0 - share), error_rate)
    }

    /// `None` until both have users and someone has converted.
    pub fn lift_over(&self, control: &Self, error_rate: f64) -> Option<Lift> {
        let (own, other) = (self.rate()?, control.rate()?);
        let [n1, c1, n0, c0] = [self.users, self.converted, control.users, control.converted].map(|count| count as f64);
        if c0 + c1 == 0.0 {
            return None;
        }
        let pooled = (c0 + c1) / (n0 + n1 + 1.0);
        let threshold = threshold(pooled / (1.0 - pooled) / (n0.recip() + n1.recip()), error_rate);
        let is_ruled_out = |log_ratio: f64| {
            // The control's likeliest rate under this ratio is the lesser root of a quadratic (Koopman, 1984).
            let ratio = log_ratio.exp();
            let (a, b, c) = (ratio * (n0 + n1), ratio * (n1 + c0) + n0 + c1, c0 + c1);
            let rate = 2.0 * c / (b + (b * b - 4.0 * a * c).max(0.0).sqrt());
            control.deviance(rate) + self.deviance(ratio * rate) > threshold
        };
        let farthest = FARTHEST_RATIO.ln();
        let bound = |mut outer: f64| {
            let mut inner = (own / other).ln().clamp(-farthest, farthest);
            is_ruled_out(outer).then(|| {
                for _ in 0..30 {
                    let middle = inner.midpoint(outer);
                    *if is_ruled_out(middle) { &mut outer } else { &mut inner } = middle;
                }
                outer.exp_m1()
            })
        };
        Some(Lift {
            estimate: (c0 > 0.0).then(|| own / other - 1.0),
            low: bound(-farthest).unwrap_or(-1.0),
            high: bound(farthest),
        })
    }
}
