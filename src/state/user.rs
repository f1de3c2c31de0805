//! One user's rows.

use std::ops::RangeInclusive;

use thin_vec::ThinVec;

use crate::{
    dataset::{Entry, InteractionRow, ItemIx, Link, STRONGEST_EDGES, Seconds, UserIx, millis, seconds},
    domain::{Attributes, Digest, Kind, Time},
};

#[derive(Clone, Default)]
pub struct User {
    pub attributes: Attributes,
    /// False for an index that is free.
    pub exists: bool,
    pub digest: Digest,
    /// In order of time, then item.
    pub ratings: Vec<Entry>,
    /// In order of time.
    pub events: Vec<Event>,
    /// Strongest first.
    pub trusts: Vec<Link>,
    /// Who trusts this user, in order of index.
    pub followers: ThinVec<UserIx>,
}

/// An interaction, seen from its user.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub item: ItemIx,
    /// What it means, which for a return is not what its kind does.
    pub kind: Kind,
    pub time: Seconds,
    pub millis: u16,
    /// Its kind's place among the state's names.
    pub(super) name: u32,
}

impl Event {
    pub fn new(row: &InteractionRow, kind: Kind) -> Self {
        let kind = if row.is_return { kind.returned() } else { kind };
        Self { item: row.item, kind, time: row.time, millis: row.millis, name: row.kind }
    }

    /// One that a request tells of, which is never stored.
    pub(super) fn unstored(item: ItemIx, kind: Kind, time: Option<Time>) -> Self {
        Self { item, kind, time: seconds(time), millis: millis(time), name: u32::MAX }
    }

    pub fn moment(&self) -> (Seconds, u16) {
        (self.time, self.millis)
    }
}

/// All that one user has done with one item. Counters go by pairs, so that nobody counts twice for an item.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub item: ItemIx,
    pub rating: Option<Entry>,
    /// Of its weightiest row. A rating weighs 1.
    pub weight: f32,
    /// Of its latest row that shows interest.
    pub time: Seconds,
}

impl Pair {
    fn rated(entry: &Entry) -> Self {
        Self { item: ItemIx(entry.other), rating: Some(*entry), weight: 1.0, time: entry.time }
    }

    fn met(event: &Event) -> Self {
        let (weight, time) = if event.kind.is_welcome() { (event.kind.weight, event.time) } else { (0.0, 0) };
        Self { item: event.item, rating: None, weight, time }
    }

    fn with(self, other: Self) -> Self {
        let (weight, time) = (self.weight.max(other.weight), self.time.max(other.time));
        Self { rating: self.rating.or(other.rating), weight, time, ..self }
    }
}

impl User {
    /// How many ratings and interactions there are.
    pub fn size(&self) -> usize {
        self.ratings.len() + self.events.len()
    }

    /// When they were last active.
    pub fn latest(&self) -> Option<Seconds> {
        self.events.last().map(|event| event.time).max(self.ratings.last().map(|entry| entry.time))
    }

    /// From their first row to their last.
    pub fn span(&self) -> Option<RangeInclusive<Seconds>> {
        let firsts = [self.events.first().map(|event| event.time), self.ratings.first().map(|entry| entry.time)];
        Some(firsts.into_iter().flatten().min()?..=self.latest()?)
    }

    /// The edges that count.
    pub fn trusted(&self) -> &[Link] {
        &self.trusts[..self.trusts.len().min(STRONGEST_EDGES)]
    }

    /// What they have done with each item.
    pub fn pairs(&self) -> Vec<Pair> {
        let mut pairs: Vec<Pair> =
            self.ratings.iter().map(Pair::rated).chain(self.events.iter().map(Pair::met)).collect();
        if !self.events.is_empty() {
            pairs.sort_unstable_by_key(|pair| pair.item);
            pairs.dedup_by(|later, first| (later.item == first.item).then(|| *first = first.with(*later)).is_some());
        }
        pairs
    }

    /// The same for one item. Their rating is looked for only if `is_rated`.
    pub(super) fn pair(&self, item: ItemIx, is_rated: bool) -> Option<Pair> {
        let rating = is_rated.then(|| self.ratings.iter().rfind(|entry| entry.other == item.0)).flatten();
        let events = self.events.iter().filter(|event| event.item == item);
        rating.map(Pair::rated).into_iter().chain(events.map(Pair::met)).reduce(Pair::with)
    }
}
