//! Carries out one training run under the store's lease.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Priority, Service, Settings, load::active_model, memory::HugePages};
use crate::{
    domain::Time,
    models::{Model, ModelName, Progress, Stopped, saved},
    store::{Cause, Ending, Error, Lease, ModelKey, Result, SHUT_DOWN, State, Store, Version},
    training::{InService, Report, Run, Trained, Verdict},
};

const HEARTBEAT: Duration = Duration::from_millis(500);
const SAVE_PATIENCE: Duration = Duration::from_secs(60);

pub struct Trainer<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub stopping: &'a CancellationToken,
    /// The server that it runs in, if any. It then trains at a low priority, so that requests come first.
    pub service: Option<&'a Service>,
}

impl Trainer<'_> {
    /// Runs the waiting version or a new one, and returns how it ended: as refused if any part was. `None` if another
    /// trainer has the lease, or has moved on from the `latest` run that the caller saw.
    pub async fn take(&self, cause: Cause, latest: Option<&Version>) -> Result<Option<State>> {
        let Some(lease) = self.store.start_training(cause, latest).await? else { return Ok(None) };
        tracing::info!(version = lease.version, ?cause, "training");
        // The run of a trainer that died counts as failed.
        self.service.filter(|_| lease.is_taken_over).inspect(|service| service.metrics.count_training(State::Failed));
        let progress = Arc::new(Progress::default());
        let mut work = pin!(self.work(progress.clone()));
        let ending = tokio::select! {
            ending = &mut work => ending.unwrap_or_else(|error| Ending::without_model(State::Failed, error)),
            lost = self.keep_alive(lease, &progress) => {
                progress.cancel();
                return Err(lost);
            }
            () = self.stopping.cancelled() => {
                progress.cancel();
                Ending::without_model(State::Failed, SHUT_DOWN)
            }
        };
        self.save(lease, &ending).await?;
        if let Some(reason) = &ending.reason {
            tracing::warn!(version = lease.version, state = ending.state.name(), "{reason}");
        }
        if ending.state == State::Ready {
            self.stopping.run_until_cancelled(self.store.prune_versions()).await.unwrap_or(Ok(()))?;
        }
        Ok(Some(if ending.state == State::Ready && ending.reason.is_some() { State::Refused } else { ending.state }))
    }

    /// A restart of the database should not cost a finished run.
    async fn save(&self, lease: Lease, ending: &Ending) -> Result<()> {
        let deadline = Instant::now() + SAVE_PATIENCE;
        loop {
            match self.store.finish_training(lease, ending).await {
                Err(Error::Unavailable(_) | Error::OutcomeUnknown)
                    if Instant::now() < deadline && !self.stopping.is_cancelled() => {}
                outcome => return outcome,
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// Returns only if another trainer has taken over. An outage alone does not end a run.
    async fn keep_alive(&self, lease: Lease, progress: &Progress) -> Error {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(lost @ Error::LeaseLost) = self.store.heartbeat(lease, progress.fraction()).await {
                return lost;
            }
        }
    }

    async fn work(&self, progress: Arc<Progress>) -> Result<Ending> {
        let priority = if self.service.is_some() { Priority::for_background().await } else { Priority::Normal };
        let mut attempt = pin!(self.attempt(progress.clone(), priority));
        tokio::select! {
            ending = &mut attempt => return ending,
            () = priority.starved() => progress.cancel(),
        }
        // Two attempts at once would take twice the memory.
        if let Ok(ending @ Ending { state: State::Ready, .. }) = attempt.await {
            return Ok(ending);
        }
        tracing::warn!("no core is idle any more, so the run starts again at a higher priority");
        progress.restart();
        self.attempt(progress, Priority::Low).await
    }

    /// A server that has it in service spares the run a second copy.
    async fn active_model(&self) -> Result<Option<(Model, Report)>> {
        let head = self.store.head().await?;
        let served = self.service.zip(head.active).and_then(|(service, ModelKey { version, .. })| {
            let live = service.read();
            let is_active = [live.version, live.ratings_version] == [Some(version); 2];
            (is_active && live.trained_changes == head.trained_changes)
                .then(|| (live.engine.model(), live.report.clone()))
        });
        Ok(if served.is_some() { served } else { active_model(self.store, &self.settings.training).await?.1 })
    }

    async fn attempt(&self, progress: Arc<Progress>, priority: Priority) -> Result<Ending> {
        self.store.finish_imports().await?;
        let earlier = self.active_model().await?;
        let snapshot = self.store.snapshot(earlier.as_ref().map(|(model, _)| model.ratings.position)).await?;
        let (mut tables, settings) = (snapshot.tables, self.settings.clone());
        let _huge_pages = self.service.map(|_| HugePages::for_training(tables.rows()));
        let train = move || {
            if tables.rows() == 0 {
                return Ok(Ending::without_model(State::Refused, "the store has no ratings or interactions"));
            }
            let in_service = earlier.as_ref().map(|(model, report)| InService { model, report });
            let run = Run { settings: &settings.training, in_service, now: Time::now(), progress: &progress };
            let Trained { model, report, verdict } = run.train(&mut tables)?;
            let rmse = report
                .validation
                .as_ref()
                .and_then(|validation| validation.models.get(&ModelName::Blend))
                .map(|accuracy| accuracy.rmse);
            tracing::info!(
                seconds = (report.train_seconds * 10.0).round() / 10.0,
                warm = report.warm_start,
                validation_rmse = rmse.map(|rmse| (rmse * 1e4).round() / 1e4),
                "trained"
            );
            let ready = |reason| Ending {
                state: State::Ready,
                model: Some(saved::encode(&model)),
                reason,
                changes: None,
                report: None,
            };
            let ending = match verdict {
                Verdict::Accepted => ready(None),
                Verdict::Partly(reason) => ready(Some(reason)),
                Verdict::Refused(reason) => Ending::without_model(State::Refused, reason),
            };
            Ok(Ending { report: serde_json::to_string(&report).ok(), ..ending })
        };
        let ending = priority.run(self.settings.training.threads, train).await.map_err(Stopped::Failed).flatten();
        let ending = ending.unwrap_or_else(|stopped| Ending::without_model(State::Failed, stopped));
        Ok(Ending { changes: Some(snapshot.changes), ..ending })
    }
}
