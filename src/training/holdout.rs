//! Chooses the rows that a run validates on.

use foldhash::HashSet;

use crate::{
    dataset::{ItemIx, RatingRow, Seconds, Tables, UserIx},
    math::Seed,
    training::scoring::{RELEVANT, pair_fraction, time_cut},
};

/// With fewer rows than this to choose from, scores would be noise.
const FEWEST_ROWS: usize = 2000;
const MOST_NEWEST: usize = 20_000;
const MOST_SCATTERED: usize = 60_000;
/// The ratings that a warm run holds out.
const FEWEST_WARM: usize = 500;
const MOST_WARM: usize = 6000;

struct Sizes {
    newest: usize,
    scattered: usize,
}

/// Two sets, since a service is asked both about the future and about what its history lacks.
pub struct Holdout {
    pub train: Tables,
    /// A random sample, in order of user.
    pub scattered: Part,
    /// The latest rows, in order of time. Empty if times cannot tell them.
    pub newest: Part,
}

#[derive(Default)]
pub struct Part {
    pub ratings: Vec<RatingRow>,
    /// The pairs that a good list would hold.
    pub wanted: Vec<(UserIx, ItemIx)>,
}

impl Holdout {
    /// For a cold run.
    pub fn of_all(tables: &Tables, seed: Seed) -> Option<Self> {
        let rows = tables.rows();
        let (newest, scattered) = ((rows * 3 / 100).min(MOST_NEWEST), (rows * 8 / 100).min(MOST_SCATTERED));
        (rows >= FEWEST_ROWS).then(|| Self::pick(tables, |_, _| true, Sizes { newest, scattered }, seed))
    }

    /// For a warm run, whose model will lack it: at most half of the pairs that the earlier model has not seen.
    pub fn among(tables: &Tables, unseen: &HashSet<(UserIx, ItemIx)>, seed: Seed) -> Option<Self> {
        let size = (unseen.len() / 2).min(tables.ratings.len() / 50).min(MOST_WARM);
        let sizes = Sizes { newest: size / 3, scattered: size - size / 3 };
        (size >= FEWEST_WARM).then(|| Self::pick(tables, |user, item| unseen.contains(&(user, item)), sizes, seed))
    }

    fn pick(tables: &Tables, eligible: impl Fn(UserIx, ItemIx) -> bool + Sync, sizes: Sizes, seed: Seed) -> Self {
        let welcome = tables.welcome();
        let rated = tables.ratings.iter().map(|row| (row.user, row.item, row.time));
        let rows = rated.chain(tables.interactions.iter().map(|row| (row.user, row.item, row.time)));
        let times: Vec<Seconds> = rows.clone().filter(|row| eligible(row.0, row.1)).map(|row| row.2).collect();
        let share = sizes.scattered as f64 / times.len() as f64;
        let cut = time_cut(times, sizes.newest);
        let newest: HashSet<_> =
            rows.filter(|row| row.2 > cut && eligible(row.0, row.1)).map(|row| (row.0, row.1)).collect();
        let is_newest = |user, item| newest.contains(&(user, item));
        let is_scattered =
            |user, item| pair_fraction(seed, user, item) < share && eligible(user, item) && !is_newest(user, item);
        let part = |holds: &dyn Fn(UserIx, ItemIx) -> bool| {
            let ratings: Vec<_> = tables.ratings.iter().filter(|row| holds(row.user, row.item)).copied().collect();
            let touched = tables
                .interactions
                .iter()
                .filter(|row| welcome[row.kind as usize] && holds(row.user, row.item))
                .map(|row| (row.user, row.item));
            let mut wanted: Vec<_> = ratings
                .iter()
                .filter(|row| row.stars >= RELEVANT)
                .map(|row| (row.user, row.item))
                .chain(touched)
                .collect();
            wanted.sort_unstable();
            wanted.dedup();
            Part { ratings, wanted }
        };
        let mut holdout = Self {
            train: tables.filtered(|user, item, _| !is_newest(user, item) && !is_scattered(user, item)),
            scattered: part(&is_scattered),
            newest: part(&is_newest),
        };
        // A recent interaction holds out its pair's rating too, but an old rating would flatter the replay.
        holdout.newest.ratings.retain(|row| row.time > cut);
        holdout.newest.ratings.sort_by_key(|row| row.time);
        holdout
    }

    /// Whether it takes so little that a model of the rest is nearly one of everything.
    pub fn is_slight(&self) -> bool {
        50 * self.ratings() < self.train.ratings.len()
    }

    pub fn ratings(&self) -> usize {
        self.scattered.ratings.len() + self.newest.ratings.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{dataset::InteractionRow, models::fixtures};

    #[test]
    fn a_recent_view_does_not_bring_an_old_rating_into_the_replay() {
        let (mut tables, ..) = fixtures::sample();
        let oldest = *tables.ratings.iter().min_by_key(|row| row.time).unwrap();
        let (user, item, kind) = (oldest.user, oldest.item, tables.kind_names.add(&"view".into()));
        tables.interactions.push(InteractionRow { user, item, kind, time: Seconds::MAX, millis: 0, is_return: false });
        let Holdout { train, newest, .. } = Holdout::of_all(&tables, Seed::new(1)).unwrap();
        assert!(newest.ratings.len() > 50 && !newest.ratings.contains(&oldest) && !train.ratings.contains(&oldest));
    }
}
