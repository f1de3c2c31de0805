//! Sums of errors, which give their RMSE and MAE.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub count: u64,
    squares: f64,
    absolutes: f64,
}

impl Errors {
    pub fn add(&mut self, error: f64) {
        self.merge(&Self { count: 1, squares: error * error, absolutes: error.abs() });
    }

    pub fn merge(&mut self, other: &Self) {
        *self = Self {
            count: self.count + other.count,
            squares: self.squares + other.squares,
            absolutes: self.absolutes + other.absolutes,
        };
    }

    /// `None` with nothing to measure.
    pub fn rmse(&self) -> Option<f64> {
        (self.count > 0).then(|| (self.squares / self.count as f64).sqrt())
    }

    pub fn mae(&self) -> Option<f64> {
        (self.count > 0).then(|| self.absolutes / self.count as f64)
    }
}

impl FromIterator<f64> for Errors {
    fn from_iter<I: IntoIterator<Item = f64>>(errors: I) -> Self {
        let mut sums = Self::default();
        errors.into_iter().for_each(|error| sums.add(error));
        sums
    }
}
