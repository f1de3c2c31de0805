//! The ways to cut one set of rows into training and test rows.

use crate::{
    dataset::Tables,
    domain::Invalid,
    math::Seed,
    training::scoring::{Split, newest_rows, pair_fraction},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    /// This share of the ratings, at random.
    Random(f64),
    /// The latest share.
    Time(f64),
    /// Each rating is tested in one of this many folds.
    Folds(usize),
}

impl Cut {
    pub fn folds(self) -> usize {
        if let Self::Folds(folds) = self { folds } else { 1 }
    }

    /// The tables must be sorted.
    pub fn split(self, tables: &Tables, fold: usize, seed: Seed) -> Result<Split, Invalid> {
        let fraction = |user, item| pair_fraction(seed.named("test"), user, item);
        let split = match self {
            Self::Random(share) => Split::new(tables, |user, item, _| fraction(user, item) < share),
            Self::Folds(folds) => {
                Split::new(tables, |user, item, _| (fraction(user, item) * folds as f64) as usize == fold)
            }
            Self::Time(share) => {
                let rows = tables.activity().map(|(user, _, time)| (user, time));
                let is_newest = newest_rows(rows, (share * tables.rows() as f64) as usize, seed.named("test"));
                Split::new(tables, |user, _, time| is_newest(user, time))
            }
        };
        if split.test.is_empty() {
            let cause = if matches!(self, Self::Time(_)) {
                "too few rows have times that differ"
            } else {
                "there are too few ratings"
            };
            return Err(Invalid::new("nothing_to_test", format!("the split leaves nothing to test: {cause}")));
        }
        Ok(split)
    }
}

/// Keeps a random share of the training rows.
pub fn thinned(tables: &Tables, share: f64, seed: Seed) -> Tables {
    tables.filtered(|user, item, _| pair_fraction(seed.named("thin"), user, item) < share)
}
