//! Shares live scores with the other replicas through the store, checks that it takes writes, prunes it, and finishes imports.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use super::{Service, Status, locked};
use crate::{
    domain::Time,
    monitor::{Monitor, Scored, ScoredStep, Standard},
    store::{Error, Head},
};

const SHARE_EVERY: Duration = Duration::from_secs(1);
/// In rounds of sharing.
const PRUNE_EVERY: u32 = 30;
const STRETCH_EVERY: u32 = 3;

/// Scoring a rating costs about as much as storing it. So of the requests in one commit, about this many are scored.
const SCORED_TOGETHER: usize = 4;

#[derive(Default)]
pub(super) struct LiveScores {
    /// How many requests the writer's last commit held.
    crowd: AtomicUsize,
    unshared: Mutex<Unshared>,
    pub budget: Mutex<super::list_scores::Budget>,
    shared: Mutex<Arc<Monitor>>,
    /// Held while sharing, so that nobody reads the store while scores are on their way to it.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Unshared {
    ratings: Vec<Scored>,
    steps: Vec<ScoredStep>,
}

impl LiveScores {
    pub fn note_crowd(&self, requests: usize) {
        self.crowd.store(requests, Ordering::Relaxed);
    }

    /// One rating in this many is to be scored.
    pub fn one_in(&self) -> usize {
        self.crowd.load(Ordering::Relaxed).div_ceil(SCORED_TOGETHER)
    }

    pub fn note(&self, scored: Option<Scored>) {
        locked(&self.unshared).ratings.extend(scored);
    }

    pub fn note_step(&self, step: ScoredStep) {
        locked(&self.unshared).steps.push(step);
    }
}

impl Service {
    /// As last read from the store.
    pub fn last_monitor(&self) -> Arc<Monitor> {
        locked(&self.scores.shared).clone()
    }

    /// The live error of all replicas, with this one's latest scores. The last known, while the store is down.
    pub async fn monitor(self: &Arc<Self>) -> Arc<Monitor> {
        if self.status().database_up {
            let service = self.clone();
            // As a task it finishes even if the caller gives up, so no score is lost or counted twice.
            let sharing = self.tasks.spawn(async move { service.share().await });
            _ = tokio::time::timeout(2 * SHARE_EVERY, sharing).await;
        }
        self.last_monitor()
    }

    /// Tries a write when one `is_due`, or if there is reason to think that it would fail.
    async fn check_writes(&self, is_due: bool) {
        if !self.doubts_writes.swap(false, Ordering::Relaxed)
            && !is_due
            && self.store.is_read_only().await.is_ok_and(|is_read_only| !is_read_only)
        {
            return;
        }
        let tried = self.store.note_serving().await;
        match (&tried, self.status().takes_writes) {
            (Err(error), true) => tracing::error!("writes are refused: {error}"),
            (Ok(()), false) => tracing::info!("writes work again"),
            _ => {}
        }
        self.doubts_writes.fetch_or(tried.is_err(), Ordering::Relaxed);
        self.status.send_modify(|status| status.takes_writes = tried.is_ok());
    }

    async fn share(&self) {
        let _turn = self.scores.turn.lock().await;
        let Unshared { ratings: scores, steps } = std::mem::take(&mut *locked(&self.scores.unshared));
        let mut monitor = Monitor::default();
        let shared = if scores.is_empty() && steps.is_empty() {
            self.store.drift().await.map(|bytes| monitor = Monitor::decode(bytes.as_deref()))
        } else {
            let standard = {
                let live = self.read();
                Standard {
                    version: live.version.unwrap_or(0),
                    baseline: live.baseline(),
                    tolerance: self.settings.drift.tolerance,
                }
            };
            let list_baseline = self.read().report.list_baseline();
            let add = |bytes: Option<Vec<u8>>| {
                monitor = Monitor::decode(bytes.as_deref());
                monitor.add(&scores, Time::now(), standard);
                monitor.lists.add(&steps, Time::now(), standard.version, list_baseline);
                monitor.encode()
            };
            self.store.update_drift(add).await
        };
        match shared {
            Ok(()) => {
                let last = self.last_monitor();
                for (name, alarm) in
                    [("drift", (last.alarm, monitor.alarm)), ("list", (last.lists.alarm, monitor.lists.alarm))]
                {
                    match alarm {
                        (false, true) => tracing::warn!("the {name} alarm is raised"),
                        (true, false) => tracing::info!("the {name} alarm has cleared"),
                        _ => {}
                    }
                }
                *locked(&self.scores.shared) = Arc::new(monitor);
            }
            Err(Error::OutcomeUnknown) => {}
            Err(_) => {
                let mut unshared = locked(&self.scores.unshared);
                unshared.ratings.splice(..0, scores);
                unshared.steps.splice(..0, steps);
            }
        }
    }
}

pub(super) async fn keep_house(service: Arc<Service>) {
    for round in 0_u32.. {
        let running = service.rest(pending::<()>(), SHARE_EVERY).await;
        if round % STRETCH_EVERY == 1 {
            service.metrics.traffic.end_stretch(Time::now());
        }
        if service.status().database_up {
            service.share().await;
            service.stopping.run_until_cancelled(service.check_writes(round % PRUNE_EVERY == 0)).await;
            if running && round % PRUNE_EVERY == 0 {
                let store = &service.store;
                let tidying = async {
                    store.revoke_default_grants().await.and(store.prune_log().await).and(store.prune_versions().await)
                };
                if let Some(Err(error)) = service.stopping.run_until_cancelled(tidying).await {
                    tracing::warn!("cannot tidy the store: {error}");
                }
            }
        }
        if !running {
            break;
        }
    }
}

/// Merges the rest of an import whose own process has stopped.
pub(super) async fn finish_imports(service: Arc<Service>) {
    while service.rest(pending::<()>(), SHARE_EVERY).await {
        let Status { database_up: true, takes_writes: true, head: Head { is_importing: true, .. }, .. } =
            service.status()
        else {
            continue;
        };
        if let Some(Err(error)) = service.stopping.run_until_cancelled(service.store.finish_imports()).await {
            tracing::warn!("cannot finish an import: {error}");
        }
    }
}
