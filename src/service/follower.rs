//! The only task that changes the engine: it applies the log in order, and swaps in a new engine for a new model.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Priority, Service, blocking, locked, memory};
use crate::{
    domain::{Change, Kinds},
    engine::Engine,
    models::{Model, Undecodable},
    store::{Commit, Error, Head, Mark, ModelKey, Result, Store},
    training::Report,
};

/// Polling needs no LISTEN, which a connection pooler would break.
const POLL: Duration = Duration::from_millis(200);
/// The most commits that are read at once.
const PAGE: usize = 64;

/// A commit from this process's writer, which saves reading it back.
pub(super) struct Handed {
    /// The mark that it leads on from.
    pub after: Mark,
    pub commit: Commit,
    /// The request to catch up that it meets.
    pub ticket: u64,
}

pub(super) struct Loaded {
    pub live: Live,
    pub mark: Mark,
    pub head: Head,
}

/// The active model with its report. A damaged one is given up for the one before it.
pub(super) async fn active_model(store: &Store, priority: Priority) -> Result<(Head, Option<(Model, Report)>)> {
    loop {
        let head = store.head().await?;
        let Some(key) = head.active else { return Ok((head, None)) };
        let damage = match store.model(key).await {
            Ok(bytes) => match priority.run(1, move || Model::decode(&bytes)).await.map_err(Error::Failed)? {
                Ok(model) => {
                    let report = store
                        .version(key.version)
                        .await?
                        .and_then(|version| serde_json::from_str(&version.report?).ok());
                    return Ok((head, Some((model, report.unwrap_or_default()))));
                }
                Err(Undecodable::Newer) => {
                    return Err(Error::Failed(format!("version {}: {}", key.version, Undecodable::Newer)));
                }
                Err(damage) => damage.to_string(),
            },
            Err(Error::Corrupt(damage)) => damage,
            Err(other) => return Err(other),
        };
        tracing::error!(version = key.version, "skipping a model: {damage}");
        store.discard_model(key, &damage).await?;
    }
}

pub(super) async fn load(store: &Store, kinds: &Kinds, priority: Priority) -> Result<Loaded> {
    let (head, saved) = active_model(store, priority).await?;
    let (model, report) = saved.unwrap_or_else(|| (Model::untrained(), Report::default()));
    let (snapshot, kinds) = (store.snapshot(None).await?, kinds.clone());
    let engine = priority.run(0, move || Engine::new(model, &snapshot.tables, &kinds)).await.map_err(Error::Failed)?;
    Ok(Loaded {
        live: Live {
            engine,
            version: head.active.map(|key| key.version),
            report,
            untrained: snapshot.changes - head.trained_changes,
        },
        mark: snapshot.mark,
        head,
    })
}

/// A new model can wait for spare time, but writes are waiting for an engine that has gone stale.
async fn reload(service: Arc<Service>, is_stale: bool) -> Result<Loaded> {
    let (store, priority) = match is_stale {
        true => (service.store.clone(), Priority::Normal),
        false => (service.background_store(), Priority::for_background().await),
    };
    load(&store, &service.settings.kinds, priority).await
}

struct Follower {
    service: Arc<Service>,
    /// How far the engine has come. Missing when the log cannot lead on from there.
    mark: Option<Mark>,
    model: Option<ModelKey>,
    /// A new engine in the making. The old one follows the log meanwhile.
    next: Option<AbortOnDropHandle<Result<Loaded>>>,
    /// How many commits to ask for.
    page: usize,
    head_read: Instant,
    retry_after: Instant,
}

pub(super) async fn follow(service: Arc<Service>, mark: Mark, model: Option<ModelKey>) {
    let mut follower = Follower {
        service: service.clone(),
        mark: Some(mark),
        model,
        next: None,
        page: PAGE,
        head_read: Instant::now(),
        retry_after: Instant::now(),
    };
    while service.rest(service.wake_follower.notified(), if follower.next.is_some() { POLL / 20 } else { POLL }).await {
        let (ticket, started) = (service.requested.load(Ordering::SeqCst), Instant::now());
        let Some(stepped) = service.stopping.run_until_cancelled(follower.step(ticket)).await else { break };
        match (&stepped, service.status().database_up) {
            (Err(error), true) => tracing::error!("cannot follow the store, so answers may be stale: {error}"),
            (Ok(()), false) => tracing::info!("following the store again"),
            _ => {}
        }
        service.status.send_modify(|status| {
            status.database_up = stepped.is_ok();
            match stepped {
                Ok(()) if follower.mark.is_some() => (status.served, status.caught_up) = (ticket, started),
                Ok(()) => {}
                Err(_) => status.failed = ticket,
            }
        });
    }
    service.status.send_modify(|status| status.failed = u64::MAX);
}

impl Follower {
    async fn step(&mut self, ticket: u64) -> Result<()> {
        if self.apply_handed().await < Some(ticket) {
            self.catch_up().await?;
        }
        if let Some(next) = self.next.take_if(|next| next.is_finished()) {
            match next.await.unwrap_or_else(|panic| Err(Error::Failed(panic.to_string()))) {
                Ok(loaded) => self.swap(loaded).await?,
                Err(error) => {
                    tracing::error!("cannot load the store: {error}");
                    self.retry_after = Instant::now() + 10 * POLL;
                }
            }
        }
        if self.mark.is_none() || self.head_read.elapsed() >= POLL / 2 {
            let head = self.service.store.head().await?;
            self.head_read = Instant::now();
            self.service.status.send_modify(|status| status.head = head);
            if (self.mark.is_none() || head.active != self.model)
                && self.next.is_none()
                && self.head_read > self.retry_after
            {
                let (service, is_stale) = (self.service.clone(), self.mark.is_none());
                self.next = Some(AbortOnDropHandle::new(tokio::spawn(reload(service, is_stale))));
            }
        }
        Ok(())
    }

    /// Large commits can make a page outlast the timeout, so after a failure it starts again from one.
    async fn commits_after(&mut self, mark: Mark) -> Result<Option<Vec<Commit>>> {
        let page = std::mem::replace(&mut self.page, 1);
        let commits = self.service.store.commits_after(mark, page).await?;
        self.page = PAGE.min(2 * page);
        Ok(commits)
    }

    /// Applies the writer's commits as far as they lead on from the mark, and returns the last ticket that they meet.
    async fn apply_handed(&mut self) -> Option<u64> {
        let (mut commits, mut met) = (Vec::new(), None);
        for Handed { after, commit, ticket } in std::mem::take(&mut *locked(&self.service.handed)) {
            if self.mark == Some(after) {
                (self.mark, met) = (Some(commit.mark), Some(ticket));
                commits.push(commit);
            }
        }
        self.apply(commits).await;
        met
    }

    async fn catch_up(&mut self) -> Result<()> {
        while let Some(mark) = self.mark {
            let (page, commits) = (self.page, self.commits_after(mark).await?);
            let Some(commits) = commits else {
                self.lose_place();
                break;
            };
            self.mark = Some(commits.last().map_or(mark, |last| last.mark));
            let more = commits.len() == page;
            self.apply(commits).await;
            if !more {
                break;
            }
        }
        Ok(())
    }

    async fn apply(&mut self, commits: Vec<Commit>) {
        let service = self.service.clone();
        if !commits.is_empty()
            && blocking(move || commits.iter().for_each(|commit| apply(&service, commit))).await.is_err()
        {
            self.lose_place();
        }
    }

    /// A load that began before now may lack writes that have been answered, and could not catch up with them.
    fn lose_place(&mut self) {
        (self.mark, self.next) = (None, None);
    }

    /// Brings the new engine as far as the old one has come, outside the lock, and only then puts it in service.
    async fn swap(&mut self, Loaded { mut live, mut mark, head }: Loaded) -> Result<()> {
        while self.mark.is_some_and(|old| mark.position < old.position) {
            let Some(commits) = self.commits_after(mark).await?.filter(|commits| !commits.is_empty()) else {
                return Ok(());
            };
            mark = commits.last().map_or(mark, |last| last.mark);
            live = blocking(move || {
                commits.iter().flat_map(|commit| &commit.changes).for_each(|change| live.apply(change));
                live
            })
            .await?;
        }
        let (service, counts) = (self.service.clone(), live.engine.counts());
        tracing::info!(version = live.version, ratings = counts.ratings, "serving");
        let old = blocking(move || std::mem::replace(&mut *service.change(), live)).await?;
        tokio::task::spawn_blocking(move || {
            drop(old);
            memory::tidy(counts);
        });
        (self.mark, self.model) = (Some(mark), head.active);
        self.service.wake_trainer.notify_one();
        self.catch_up().await
    }
}

/// Takes the lock for one change at a time, so that a large commit does not stall readers.
/// The replica that accepted a rating scores it, after learning all those before it.
fn apply(service: &Service, commit: &Commit) {
    for change in &commit.changes {
        if let (Change::Rated(rating), true) = (change, commit.ours) {
            let live = service.read();
            if rand::random_range(0..live.engine.person(Some(&rating.user)).ratings_per_taste()) == 0 {
                // A rating that took the commit's own time was posted without one.
                service.watchman.note(live.engine.score(rating, rating.time != Some(commit.time)));
            }
        }
        service.change().apply(change);
    }
}
