//! Holds rows out of training.

use crate::{
    dataset::{ItemIx, Seconds, Tables, UserIx},
    domain::Change,
    math::Seed,
};

pub struct Split {
    pub train: Tables,
    /// Ratings and interactions.
    pub test: Vec<Change>,
}

/// A number in 0..1 for a pair of sorted tables. A pair's rating and interactions share it, so they stay together.
pub fn pair_fraction(seed: Seed, user: UserIx, item: ItemIx) -> f64 {
    seed.at(user.get()).at(item.get()).fraction()
}

/// Tells at most the newest `count` of the rows, and none of the oldest time. What a user did at one time stays together.
pub fn newest_rows(
    rows: impl Iterator<Item = (UserIx, Seconds)>,
    count: usize,
    seed: Seed,
) -> Box<dyn Fn(UserIx, Seconds) -> bool + Sync> {
    let key = move |user: UserIx, time: Seconds| (time, (seed.at(user.get()).fraction() * f64::from(u32::MAX)) as u32);
    let mut keys: Vec<_> = rows.map(|(user, time)| key(user, time)).collect();
    let oldest = keys.iter().min().map_or(0, |key| key.0);
    let cut = keys.len().checked_sub(count + 1).map(|place| *keys.select_nth_unstable(place).1);
    Box::new(move |user, time| time > oldest && Some(key(user, time)) > cut)
}

impl Split {
    pub fn new(tables: &Tables, held_out: impl Fn(UserIx, ItemIx, Seconds) -> bool + Sync) -> Self {
        let test = tables.filtered(&held_out).changes().collect();
        Self { train: tables.filtered(|user, item, time| !held_out(user, item, time)), test }
    }
}
