//! The rows that a model trains on, readable by user and by item.

use rayon::prelude::*;

use super::{RatingRow, Rows, Seconds, Tables, Vocabulary};
use crate::math::{Link, Seed};

/// Only a user's strongest edges count, which bounds the work that one user can cause.
pub const STRONGEST_EDGES: usize = 200;

/// A rating, seen from its user or from its item.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Entry {
    pub other: u32,
    pub stars: f32,
    pub time: Seconds,
}

impl Entry {
    /// Wrapping sums of this tell whether a row has changed, whatever its order.
    pub fn checksum(&self) -> u32 {
        Seed::new(self.other.into()).with(self.stars.to_bits().into()).with(self.time.into()).fraction().to_bits()
            as u32
    }
}

pub type Links = Rows<Link>;

/// All ratings by user or by item, each row in order of time.
#[derive(Debug, Default)]
pub struct Side {
    pub rows: Rows<Entry>,
    /// Each entry's place on the other side.
    pub mirror: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Sides {
    pub users: Side,
    pub items: Side,
}

impl Sides {
    /// `rows` are in order of user, then time.
    fn new(rows: &[RatingRow]) -> Self {
        let entry = |row: &RatingRow| Entry { other: row.item.0, stars: row.stars, time: row.time };
        let (by_user, mut places) = rayon::join(
            || Rows::grouped(rows.iter().map(|row| (row.user.get(), entry(row)))),
            || Rows::grouped(rows.iter().zip(0..).map(|(row, place)| (row.item.get(), (row.time, place)))),
        );
        places.rows_mut().into_par_iter().for_each(|row| row.sort_unstable());
        let entry = |&(time, place): &(Seconds, u32)| Entry {
            other: rows[place as usize].user.0,
            stars: rows[place as usize].stars,
            time,
        };
        let items = Side { rows: places.map(entry), mirror: places.entries().iter().map(|entry| entry.1).collect() };
        let mut mirror = vec![0; rows.len()];
        items.mirror.iter().zip(0..).for_each(|(&place, back)| mirror[place as usize] = back);
        Self { users: Side { rows: by_user, mirror }, items }
    }

    pub fn count(&self) -> usize {
        self.users.mirror.len()
    }
}

/// The shared attribute values of all users, or of all items.
#[derive(Debug, Clone, Default)]
pub struct Described {
    pub vocabulary: Vocabulary,
    /// For each of them, places in the vocabulary in rising order.
    pub values: Rows<u32>,
}

impl Described {
    pub fn learn(entities: &super::Entities) -> Self {
        let (vocabulary, values) = Vocabulary::learn(&entities.attributes);
        Self { vocabulary, values }
    }
}

pub struct Dataset<'a> {
    pub ratings: Sides,
    /// Ratings and welcome interactions together, if there are any of the latter.
    activity: Option<Sides>,
    /// Each user's strongest edges.
    pub trust: Links,
    pub users: &'a Described,
    pub items: &'a Described,
    /// The mean rating in stars.
    pub mean: f32,
}

impl<'a> Dataset<'a> {
    /// The tables must be sorted.
    pub fn new(tables: &Tables, [users, items]: [&'a Described; 2]) -> Self {
        let unrated =
            tables.welcome().map(|(row, _)| RatingRow { user: row.user, item: row.item, stars: 0.0, time: row.time });
        let mut active: Vec<_> = unrated.collect();
        let activity = (!active.is_empty()).then(|| {
            active.extend(&tables.ratings);
            active.par_sort_unstable_by_key(|row| (row.user, row.item, row.time));
            active.dedup_by_key(|row| (row.user, row.item));
            active.par_sort_unstable_by_key(|row| (row.user, row.time, row.item));
            Sides::new(&active)
        });
        let mut trust =
            Rows::grouped(tables.trust.iter().map(|edge| (edge.truster.get(), Link::new(edge.trustee.0, edge.weight))));
        for edges in trust.rows_mut() {
            edges.sort_unstable_by(|a, b| strongest_first(a, b, &tables.users.ids));
        }
        let trust = trust.iter().map(|edges| edges.iter().take(STRONGEST_EDGES).copied()).collect();
        let stars: f64 = tables.ratings.iter().map(|row| f64::from(row.stars)).sum();
        let mean = if tables.ratings.is_empty() { 3.0 } else { (stars / tables.ratings.len() as f64) as f32 };
        Self { ratings: Sides::new(&tables.ratings), activity, trust, users, items, mean }
    }

    /// Who has what, rated or not. Its stars mean nothing.
    pub fn activity(&self) -> &Sides {
        self.activity.as_ref().unwrap_or(&self.ratings)
    }
}

/// Orders edges by weight, then by the trustee's id, which is the same in every process.
pub fn strongest_first(a: &Link, b: &Link, ids: &[crate::domain::Id]) -> std::cmp::Ordering {
    b.weight.total_cmp(&a.weight).then_with(|| ids[a.to as usize].cmp(&ids[b.to as usize]))
}
