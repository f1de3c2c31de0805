//! Scores a commit's events against their users' lists, just before they are learned.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Service, locked};
use crate::{
    dataset::seconds,
    domain::{Change, Id, Time},
    monitor::{Hits, ScoredStep},
    recommend::RankBy,
    store::Commit,
    training::scoring::{Marked, Step},
};

/// A step costs two lists, and writes wait for it. So scoring may take this share of the time, and save up this much.
const TIME_SHARE: f64 = 0.1;
const MOST_SAVED: Duration = Duration::from_secs(2);

pub(super) struct Budget {
    seconds_left: f64,
    counted: Instant,
}

impl Default for Budget {
    fn default() -> Self {
        Self { seconds_left: MOST_SAVED.as_secs_f64(), counted: Instant::now() }
    }
}

impl Budget {
    fn has_time(&mut self) -> bool {
        let earned = TIME_SHARE * std::mem::replace(&mut self.counted, Instant::now()).elapsed().as_secs_f64();
        self.seconds_left = (self.seconds_left + earned).min(MOST_SAVED.as_secs_f64());
        self.seconds_left > 0.0
    }
}

/// The steps of one commit that have yet to be scored.
#[derive(Default)]
pub(super) struct Unscored(HashMap<(Id, Option<Time>), Step>);

impl Unscored {
    /// An event says nothing of a model's health if there is no model, or it is older than those that were trained on.
    pub fn of(service: &Service, commit: &Commit) -> Self {
        if !commit.ours || !locked(&service.scores.budget).has_time() {
            return Self::default();
        }
        let engine = &service.read().engine;
        let ranker = &engine.lists.ranker;
        let is_telling = |change: &&Change| {
            change
                .interaction()
                .is_some_and(|event| ranker.is_trained() && seconds(event.time) >= ranker.clock.newest())
        };
        let steps = Step::all_of(Change::news(&commit.changes).filter(is_telling).cloned(), &engine.state).into_iter();
        Self(
            steps
                .filter(|step| !step.wanted.is_empty())
                .map(|step| ((step.user.clone(), Some(step.time)), step))
                .collect(),
        )
    }

    /// Scores the step that begins with this change, if one does.
    pub fn score(&mut self, service: &Service, change: &Change) {
        let step = change.interaction().and_then(|event| self.0.remove(&(event.user.clone(), event.time)));
        let Some(step) = step.filter(|_| locked(&service.scores.budget).has_time()) else { return };
        let (started, engine) = (Instant::now(), &service.read().engine);
        let [own, bestsellers] = [RankBy::Relevance, RankBy::Popularity].map(|by| Marked::served(engine, &step, by));
        service.scores.note_step(ScoredStep {
            user: step.user.digest().0 as u16,
            has_history: engine.state.person(Some(&step.user)).rows.size() > 0,
            hits: Hits { any: own.recalls[0] as f32, new: own.new_item_recall.map(|recall| recall as f32) },
            bestseller_hits: bestsellers.recalls[0] as f32,
        });
        locked(&service.scores.budget).seconds_left -= started.elapsed().as_secs_f64();
    }
}
