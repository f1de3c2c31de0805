//! Chooses the rows that a run learns its networks and its blend on, and validates on.

use foldhash::HashSet;

use super::{
    scoring::{newest_rows, pair_fraction},
    sources::often_repeated,
};
use crate::{
    dataset::{ItemIx, Tables, UserIx},
    math::Seed,
};

/// With fewer rows than this to choose from, scores would be noise.
const FEWEST_ROWS: usize = 2000;
const MOST_IN_PART: usize = 60_000;
/// The ratings that a warm run holds out.
const FEWEST_WARM: usize = 500;
const MOST_WARM: usize = 6000;

struct Sizes {
    newest: usize,
    random: usize,
}

/// Two sets, since a service is asked both about the future and about what its history lacks.
pub struct Holdout {
    pub train: Tables,
    /// A random sample of the pairs, with all of their rows but the newest.
    pub random: Tables,
    /// The latest rows. Empty if times cannot tell them.
    pub newest: Tables,
}

impl Holdout {
    /// For a cold run.
    pub fn of_all(tables: &Tables, seed: Seed) -> Option<Self> {
        let percent = |percent: usize| (tables.rows() * percent / 100).min(MOST_IN_PART);
        let sizes = match tables.ratings.is_empty() {
            false => Sizes { newest: percent(10), random: percent(8) },
            // A pair that is held out whole cannot be a repeat, and so would teach that nobody wants one.
            true if often_repeated(tables, 0, |_| true) => Sizes { newest: percent(12), random: 0 },
            true => Sizes { newest: percent(12), random: percent(4) },
        };
        (tables.rows() >= FEWEST_ROWS).then(|| Self::pick(tables, |_, _| true, sizes, seed))
    }

    /// For a warm run, whose model will lack it: at most half of the pairs that the earlier model has not seen.
    pub fn among(tables: &Tables, unseen: &HashSet<(UserIx, ItemIx)>, seed: Seed) -> Option<Self> {
        let size = (unseen.len() / 2).min(tables.ratings.len() / 50).min(MOST_WARM);
        let sizes = Sizes { newest: size / 3, random: size - size / 3 };
        (size >= FEWEST_WARM).then(|| Self::pick(tables, |user, item| unseen.contains(&(user, item)), sizes, seed))
    }

    fn pick(tables: &Tables, eligible: impl Fn(UserIx, ItemIx) -> bool + Sync, sizes: Sizes, seed: Seed) -> Self {
        let rows =
            tables.activity().filter(|&(user, item, _)| eligible(user, item)).map(|(user, _, time)| (user, time));
        let (share, is_late) =
            (sizes.random as f64 / rows.clone().count() as f64, newest_rows(rows, sizes.newest, seed));
        let is_newest = |user, item, time| is_late(user, time) && eligible(user, item);
        let is_random = |user, item, time| {
            pair_fraction(seed, user, item) < share && eligible(user, item) && !is_newest(user, item, time)
        };
        Self {
            train: tables.filtered(|user, item, time| !is_newest(user, item, time) && !is_random(user, item, time)),
            random: tables.filtered(is_random),
            newest: tables.filtered(is_newest),
        }
    }

    /// Whether it takes so little that a model of the rest is nearly one of everything.
    pub fn is_slight(&self) -> bool {
        30 * (self.random.ratings.len() + self.newest.ratings.len()) < self.train.ratings.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        dataset::{InteractionRow, Seconds},
        models::fixtures,
    };

    #[test]
    fn a_recent_view_does_not_bring_an_old_rating_into_the_replay() {
        let (mut tables, ..) = fixtures::sample();
        let oldest = *tables.ratings.iter().min_by_key(|row| row.time).unwrap();
        let (user, item, kind) = (oldest.user, oldest.item, tables.kind_names.add(&"view".into()));
        tables.interactions.push(InteractionRow { user, item, kind, time: Seconds::MAX, millis: 0, is_return: false });
        let Holdout { newest, .. } = Holdout::of_all(&tables, Seed::new(1)).unwrap();
        assert!(newest.ratings.len() > 50 && !newest.ratings.contains(&oldest) && newest.interactions.len() == 1);
    }
}
