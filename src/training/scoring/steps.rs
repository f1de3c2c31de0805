//! Held-out rows as what users did next, one step at a time.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::{
    dataset::ItemIx,
    domain::{Change, Id, Kind, Time},
    engine::Engine,
    recommend::Request,
    state::State,
};

/// A held-out rating is wanted in the top 30% of the scale.
const RELEVANT: f32 = 3.8 - 1e-4;

/// A list costs as much as its history, so the steps of one this long are only sampled.
const HEAVY: usize = 10_000;

/// All that one user did at one moment.
pub struct Step {
    pub user: Id,
    pub time: Time,
    pub rows: Vec<Change>,
    /// The items that a good list would have held: those that they liked or showed interest in.
    pub wanted: Vec<Id>,
}

impl Step {
    /// In order of time.
    pub fn all_of(rows: impl IntoIterator<Item = Change>, state: &State) -> Vec<Self> {
        Self::grouped(rows, state, |time| time.unwrap_or_default())
    }

    /// Each user's rows as one step in the far future, so that a score does not depend on the day.
    pub fn by_user(rows: impl IntoIterator<Item = Change>, state: &State) -> Vec<Self> {
        Self::grouped(rows, state, |_| Time(i64::MAX))
    }

    fn grouped(rows: impl IntoIterator<Item = Change>, state: &State, at: impl Fn(Option<Time>) -> Time) -> Vec<Self> {
        let mut steps = BTreeMap::new();
        for row in rows {
            let (user, item, time, is_wanted) = match &row {
                Change::Rated(rating) => {
                    (&rating.user, &rating.item, rating.time, state.scale.to_stars(rating.value) >= RELEVANT)
                }
                Change::Interacted(event) => {
                    let is_welcome = state.kinds.get(&event.kind).is_some_and(Kind::is_welcome);
                    (&event.user, &event.item, event.time, is_welcome && !event.is_return())
                }
                _ => continue,
            };
            // The checksum shuffles the users of one moment, so that any stretch of them is a fair sample.
            let (time, shuffled) = (at(time), crc32fast::hash(user.as_str().as_bytes()));
            let blank = || Self { user: user.clone(), time, rows: Vec::new(), wanted: Vec::new() };
            let step = steps.entry((time, shuffled, user.clone())).or_insert_with(blank);
            step.wanted.extend(is_wanted.then(|| item.clone()));
            step.rows.push(row);
        }
        let mut steps: Vec<Self> = steps.into_values().collect();
        for step in &mut steps {
            step.wanted.sort_unstable();
            step.wanted.dedup();
        }
        steps
    }

    /// For the list that its user would have been shown just before.
    pub fn request(&self) -> Request {
        Request::top(20, &self.user, self.time)
    }

    /// Those of its wanted items that the state knows.
    pub fn wanted_in(&self, state: &State) -> Vec<ItemIx> {
        self.wanted.iter().filter_map(|item| state.find_item(item)).collect()
    }
}

/// Shows `visit` about `most` of the steps that have a wanted item, each before the engine learns it.
///
/// So that all cores have work, it takes `window` steps at a time, and of those first each user's first, then each
/// user's second. Users who act at the same moment are always in one window.
pub fn replay_steps<T: Send>(
    engine: &mut Engine,
    steps: &[Step],
    Pace { window, most }: Pace,
    visit: impl Fn(&Engine, &Step) -> Option<T> + Sync,
) -> Vec<T> {
    let is_scored = |engine: &Engine, step: &Step| {
        let rows = engine.state.person(Some(&step.user)).rows.size();
        !step.wanted.is_empty() && rows > 0 && rows.is_multiple_of(if rows < HEAVY { 1 } else { rows / HEAVY * 101 })
    };
    let share = most as f64 / steps.iter().filter(|step| !step.wanted.is_empty()).count().max(1) as f64;
    let (mut visited, mut rest, mut owed) = (Vec::new(), steps, 0.0);
    while let Some(last) = rest[..window.min(rest.len())].last() {
        let some;
        (some, rest) = rest.split_at(rest.partition_point(|step| step.time <= last.time));
        let (mut rounds, mut turns) = (Vec::<Vec<&Step>>::new(), HashMap::<&Id, usize>::default());
        for step in some {
            let turn = *turns.entry(&step.user).and_modify(|turn| *turn += 1).or_default();
            rounds.resize(rounds.len().max(turn + 1), Vec::new());
            rounds[turn].push(step);
        }
        for round in rounds {
            let is_due = |_: &&&Step| {
                owed = f64::fract(owed) + share;
                owed >= 1.0
            };
            let scored: Vec<_> = round.iter().filter(|step| is_scored(engine, step)).filter(is_due).collect();
            visited.par_extend(scored.into_par_iter().filter_map(|step| visit(engine, step)));
            round.iter().flat_map(|step| &step.rows).for_each(|row| _ = engine.apply(row));
        }
    }
    visited
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub window: usize,
    pub most: usize,
}
