//! What answers requests, and the lock around it.

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::locked;
use crate::{
    domain::Change,
    engine::{Engine, Part},
    monitor::Baseline,
    state::{Binder, State},
    store::{Commit, Mark},
    training::Report,
};

pub struct Live {
    pub engine: Engine,
    /// Missing before the first training.
    pub version: Option<i64>,
    /// That of the rating models, which a swap replaces a moment before the ranker.
    pub ratings_version: Option<i64>,
    pub report: Report,
    /// The running count of changed rows when the model read them.
    pub(super) trained_changes: i64,
    pub(super) place: Place,
    /// A part of the next model, while it is being bound.
    pub(super) arriving: Mutex<Option<Binder<dyn Part>>>,
}

/// How far along the log an engine is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub mark: Mark,
    /// The running count of changed rows.
    pub changes: i64,
    /// Whether it has passed a commit whose rows it lacks, such as a large import.
    pub is_stale: bool,
}

impl Place {
    /// Once the engine has applied all of the commit's changes.
    pub fn pass(&mut self, commit: &Commit) {
        self.mark = commit.mark;
        self.changes += commit.changes.iter().filter(|change| !matches!(change, Change::Defined(_))).count() as i64;
        self.is_stale |= !commit.is_whole;
    }
}

impl Live {
    pub fn baseline(&self) -> Option<Baseline> {
        self.report.baseline(self.engine.state.scale)
    }

    /// Rows changed since the model read them.
    pub fn untrained(&self) -> i64 {
        (self.place.changes - self.trained_changes).max(0)
    }

    pub(super) fn apply(&mut self, change: &Change) {
        let updates = self.engine.apply(change);
        if let Some(binder) = &mut *locked(&self.arriving) {
            updates.iter().for_each(|update| binder.follow(&self.engine.state, update));
        }
    }
}

pub(super) struct LiveLock {
    live: RwLock<Live>,
    /// A writer that waits for `live` holds up every new reader. So it first waits here, for the long reads to end.
    long_reads: RwLock<()>,
    /// A waiting writer holds this, or else one long read after another would keep it out.
    turnstile: Mutex<()>,
}

impl LiveLock {
    pub fn new(live: Live) -> Self {
        Self { live: RwLock::new(live), long_reads: RwLock::new(()), turnstile: Mutex::new(()) }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Live> {
        // After a panic in a change the follower reloads, and until then stale answers beat none.
        self.live.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_at_length<T>(&self, read: impl FnOnce(&Live) -> T) -> T {
        drop(locked(&self.turnstile));
        let _long = self.long_reads.read().unwrap_or_else(PoisonError::into_inner);
        read(&self.read())
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let turn = locked(&self.turnstile);
        let _none_long = self.long_reads.write().unwrap_or_else(PoisonError::into_inner);
        drop(turn);
        change(&mut self.live.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// Binds a part of a model in short slices, between which writes go on, and then puts it in service along with
    /// whatever `then` changes. It gives up, and returns false, once it is no longer `wanted`.
    pub fn replace(
        &self,
        part: impl FnOnce(&State) -> Box<dyn Part>,
        wanted: impl Fn() -> bool,
        then: impl FnOnce(&mut Live),
    ) -> bool {
        {
            let live = self.read();
            *locked(&live.arriving) = Some(Binder::new(part(&live.engine.state)));
        }
        let advance =
            |live: &Live| locked(&live.arriving).as_mut().is_some_and(|binder| binder.advance(&live.engine.state));
        while wanted() && self.read_at_length(advance) {}
        // Either is dropped outside the lock.
        let outcome = self.change(|live| {
            let arrived = locked(&live.arriving).take();
            match arrived {
                Some(binder) if wanted() => {
                    then(live);
                    Ok(binder.finish(&live.engine.state).install(&mut live.engine))
                }
                unwanted => Err(unwanted),
            }
        });
        outcome.is_ok()
    }
}
