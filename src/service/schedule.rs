//! The task that decides when to train.

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;

use super::{Service, Trainer};
use crate::{
    domain::Time,
    store::{Cause, Result, State, Version},
    training::{Schedule, Settings},
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long to wait after a run that failed before it could read its rows.
const BACK_OFF: SignedDuration = SignedDuration::from_secs(2);
/// A small store is retrained each time it doubles, from this size on.
const SMALLEST_STEP: i64 = 50;

/// What the decision rests on.
struct Situation<'a> {
    /// The latest runs, newest first.
    runs: &'a [Version],
    /// The running count of changed rows.
    changes: i64,
    /// One that was trained on the store's present scale.
    has_model: bool,
    /// Ratings and interactions: now, and in the model in service.
    rows: usize,
    trained_rows: usize,
    alarm: bool,
    now: Time,
}

/// The latest run that got as far as reading the rows.
fn last_to_read(runs: &[Version]) -> Option<&Version> {
    runs.iter().find(|run| run.changes.is_some())
}

fn since(run: Option<&Version>) -> Time {
    run.and_then(|run| run.finished_at).unwrap_or_default()
}

/// Of the running count of changed rows, those that no run has read.
fn unread(changes: i64, runs: &[Version]) -> i64 {
    changes - last_to_read(runs).and_then(|run| run.changes).unwrap_or(0)
}

#[derive(Debug, Clone, Copy)]
pub enum NextRun {
    OnRequest,
    At(Time),
    OnChange,
    Due,
}

impl Service {
    /// When the schedule next calls for a run, given the latest ones.
    pub fn next_run(&self, runs: &[Version]) -> NextRun {
        match self.settings.training.schedule.next(since(last_to_read(runs))) {
            None => NextRun::OnRequest,
            Some(time) if time > Time::now() => NextRun::At(time),
            Some(_) if unread(self.status().head.changes, runs) == 0 => NextRun::OnChange,
            Some(_) => NextRun::Due,
        }
    }
}

fn due(settings: &Settings, situation: &Situation) -> Option<Cause> {
    let &Situation { runs, changes, has_model, rows, trained_rows, alarm, now } = situation;
    // A running one can only be taken if its trainer has gone silent.
    if let Some(open) = runs.iter().find(|run| run.finished_at.is_none()) {
        return Some(open.cause);
    }
    let (last, untrained) = (last_to_read(runs), unread(changes, runs));
    if rows == 0 || runs.first().is_some_and(|run| run.changes.is_none() && now < since(Some(run)).plus(BACK_OFF)) {
        return None;
    }
    if !has_model {
        return (untrained != 0 || last.is_none_or(|run| run.state == State::Ready)).then_some(Cause::FirstModel);
    }
    if untrained == 0 || matches!(settings.schedule, Schedule::Off) {
        return None;
    }
    let enough = settings.after_changes.min((trained_rows as i64).max(SMALLEST_STEP));
    let causes = [
        (alarm && now >= since(last).plus(settings.drift_cooldown), Cause::Drift),
        (enough > 0 && untrained >= enough, Cause::NewRatings),
        (settings.schedule.next(since(last)).is_some_and(|next| next <= now), Cause::Schedule),
    ];
    causes.into_iter().find_map(|(due, cause)| due.then_some(cause))
}

pub(super) async fn train_when_due(service: Arc<Service>) {
    loop {
        if service.status().database_up
            && let Err(error) = look(&service).await
        {
            tracing::warn!("cannot train: {error}");
        }
        if !service.rest(service.wake_trainer.notified(), LOOK_EVERY).await {
            break;
        }
    }
}

async fn look(service: &Service) -> Result<()> {
    // In this order, a run that ends in between looks unfinished, and is not repeated.
    let runs = service.store.versions(10).await?;
    let head = service.store.head().await?;
    let (counts, trained_rows, serving, same_scale) = {
        let live = service.read();
        (live.engine.state.counts(), live.report.rows, live.version, live.report.scale == Some(live.engine.state.scale))
    };
    if serving != head.active.map(|key| key.version) && runs.iter().all(|run| run.finished_at.is_some()) {
        return Ok(());
    }
    let (rows, monitor) = (counts.ratings + counts.interactions, service.last_monitor());
    let situation = Situation {
        runs: &runs,
        changes: head.changes,
        has_model: head.active.is_some() && (same_scale || head.pinned),
        rows,
        trained_rows,
        alarm: monitor.alarm || monitor.lists.alarm,
        now: Time::now(),
    };
    let Some(cause) = due(&service.settings.training, &situation) else { return Ok(()) };
    let trainer = Trainer {
        store: &service.background_store(),
        settings: &service.settings,
        stopping: &service.stopping,
        service: Some(service),
    };
    if let Some(state) = trainer.take(cause, runs.first()).await? {
        service.metrics.count_training(state);
        service.wake_follower.notify_one();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    fn cause(overrides: &[&str], minutes: i64, change: impl FnOnce(&mut Situation)) -> Option<Cause> {
        let (state, cause, start) = (State::Ready, Cause::FirstModel, Time(0));
        let runs = [Version {
            version: 1,
            state,
            cause,
            progress: 1.0,
            requested_at: start,
            finished_at: Some(start),
            changes: Some(500),
            reason: None,
            report: None,
            saved: true,
        }];
        let mut situation = Situation {
            runs: &runs,
            changes: 501,
            has_model: true,
            rows: 501,
            trained_rows: 500,
            alarm: false,
            now: Time(minutes * MINUTE),
        };
        change(&mut situation);
        due(&crate::cli::Settings::with(overrides).unwrap().training, &situation)
    }

    #[test]
    fn the_schedule_waits_for_its_time_and_for_a_change() {
        assert_eq!(cause(&[], 59, |_| {}), None);
        assert_eq!(cause(&[], 60, |_| {}), Some(Cause::Schedule));
        assert_eq!(cause(&["training.schedule=30 0 * * *"], 30, |_| {}), Some(Cause::Schedule));
        assert_eq!(cause(&[], 600, |situation| situation.changes = 500), None);
    }

    #[test]
    fn enough_changes_or_a_doubling_start_a_run_early() {
        assert_eq!(
            cause(&["training.after_changes=10"], 1, |situation| situation.changes = 510),
            Some(Cause::NewRatings)
        );
        assert_eq!(cause(&[], 1, |situation| situation.changes = 999), None);
        assert_eq!(cause(&[], 1, |situation| situation.changes = 1000), Some(Cause::NewRatings));
        assert_eq!(cause(&["training.after_changes=0"], 1, |situation| situation.changes = 9000), None);
    }

    #[test]
    fn an_alarm_starts_a_run_after_the_cool_down() {
        assert_eq!(cause(&[], 14, |situation| situation.alarm = true), None);
        assert_eq!(cause(&[], 15, |situation| situation.alarm = true), Some(Cause::Drift));
    }

    #[test]
    fn with_the_schedule_off_only_a_first_model_is_trained() {
        let off = ["training.schedule=off"];
        assert_eq!(cause(&off, 600, |situation| (situation.alarm, situation.changes) = (true, 9000)), None);
        assert_eq!(
            cause(&off, 0, |situation| (situation.runs, situation.has_model) = (&[], false)),
            Some(Cause::FirstModel)
        );
        assert_eq!(
            cause(&off, 0, |situation| (situation.runs, situation.has_model, situation.rows) = (&[], false, 0)),
            None
        );
    }
}
