//! Holds rows out of training.

use crate::{
    dataset::{ItemIx, RatingRow, Seconds, Tables, UserIx},
    domain::Rating,
    math::Seed,
};

pub struct Split {
    pub train: Tables,
    /// In order of time.
    pub test: Vec<Rating>,
}

/// A number in 0..1 for a pair of sorted tables. A pair's rating and interactions share it, so they stay together.
pub fn pair_fraction(seed: Seed, user: UserIx, item: ItemIx) -> f64 {
    seed.at(user.get()).at(item.get()).fraction()
}

/// The latest time that leaves at most `count` of `times` after it.
pub fn time_cut(mut times: Vec<Seconds>, count: usize) -> Seconds {
    times.len().checked_sub(count + 1).map_or(0, |place| *times.select_nth_unstable(place).1)
}

impl Split {
    pub fn new(tables: &Tables, held_out: impl Fn(UserIx, ItemIx, Seconds) -> bool + Sync) -> Self {
        let mut test: Vec<&RatingRow> =
            tables.ratings.iter().filter(|row| held_out(row.user, row.item, row.time)).collect();
        test.sort_by_key(|row| row.time);
        let test = test.into_iter().map(|row| tables.rating(row)).collect();
        Self { train: tables.filtered(|user, item, time| !held_out(user, item, time)), test }
    }
}
