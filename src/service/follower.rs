//! The only task that changes the engine: it applies the log in order, and swaps in a new engine for a new model.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use foldhash::HashSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Service, blocking,
    load::{Loaded, reload},
    locked, memory,
};
use crate::{
    domain::Change,
    store::{Commit, Error, Head, Mark, Result},
};

/// Polling needs no LISTEN, which a connection pooler would break.
const POLL: Duration = Duration::from_millis(200);
/// The most commits that are read at once.
const PAGE: usize = 64;
/// Taking the lock from busy readers costs more than learning a rating, and this many take a third of a millisecond.
const RUN: usize = 32;

/// A commit from this process's writer, which saves reading it back.
#[derive(Clone)]
pub(super) struct Handed {
    /// The mark that it leads on from.
    pub after: Mark,
    pub commit: Arc<Commit>,
    /// The request to catch up that it meets.
    pub ticket: u64,
}

/// Those that follow `mark` without a gap.
pub(super) fn leading_on(mut mark: Mark, handed: &[Handed]) -> Vec<&Handed> {
    let follows = |handed: &&Handed| (handed.after == mark).then(|| mark = handed.commit.mark).is_some();
    handed.iter().filter(follows).collect()
}

struct Follower {
    service: Arc<Service>,
    /// How far the engine has come. Missing when the log cannot lead on from there.
    mark: Option<Mark>,
    /// As it was when the engine was loaded.
    loaded: Head,
    /// A new engine in the making. The old one follows the log meanwhile.
    next: Option<AbortOnDropHandle<Result<Loaded>>>,
    /// How many commits to ask for.
    page: usize,
    head_read: Instant,
    retry_after: Instant,
}

pub(super) async fn follow(service: Arc<Service>, loaded: Head) {
    let mut follower = Follower {
        service: service.clone(),
        mark: Some(service.read().mark),
        loaded,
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
            if (self.mark.is_none() || head.active != self.loaded.active)
                && self.next.is_none()
                && self.head_read > self.retry_after
            {
                // Writes are waiting for a stale engine, and an operator for a pin or its release.
                let is_urgent = self.mark.is_none() || head.pinned || self.loaded.pinned;
                self.next = Some(AbortOnDropHandle::new(tokio::spawn(reload(self.service.clone(), is_urgent))));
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
        let handed = locked(&self.service.handed).clone();
        let next = self.mark.map(|mark| leading_on(mark, &handed)).unwrap_or_default();
        self.apply(next.iter().map(|handed| handed.commit.clone()).collect()).await;
        locked(&self.service.handed).drain(..handed.len());
        next.last().map(|last| last.ticket)
    }

    async fn catch_up(&mut self) -> Result<()> {
        while let Some(mark) = self.mark {
            let (page, commits) = (self.page, self.commits_after(mark).await?);
            let Some(commits) = commits else {
                self.lose_place();
                break;
            };
            let more = commits.len() == page;
            self.apply(commits.into_iter().map(Arc::new).collect()).await;
            if !more {
                break;
            }
        }
        Ok(())
    }

    async fn apply(&mut self, commits: Vec<Arc<Commit>>) {
        let (service, Some(last)) = (self.service.clone(), commits.last()) else { return };
        self.mark = Some(last.mark);
        if blocking(move || commits.iter().for_each(|commit| apply(&service, commit))).await.is_err() {
            self.lose_place();
        }
    }

    /// A load that began before now may lack writes that have been answered, and could not catch up with them.
    fn lose_place(&mut self) {
        (self.mark, self.next) = (None, None);
    }

    /// Brings the new engine as far as the old one has come, outside the lock, and only then puts it in service.
    async fn swap(&mut self, Loaded { mut live, head }: Loaded) -> Result<()> {
        while self.mark.is_some_and(|old| live.mark.position < old.position) {
            let Some(commits) = self.commits_after(live.mark).await?.filter(|commits| !commits.is_empty()) else {
                return Ok(());
            };
            live = blocking(move || {
                for commit in commits {
                    commit.changes.iter().for_each(|change| live.apply(change));
                    live.mark = commit.mark;
                }
                live
            })
            .await?;
        }
        let (service, counts, mark) = (self.service.clone(), live.engine.counts(), live.mark);
        tracing::info!(version = live.version, ratings = counts.ratings, "serving");
        let old = blocking(move || std::mem::replace(&mut *service.change(), live)).await?;
        tokio::task::spawn_blocking(move || {
            drop(old);
            memory::tidy(counts);
        });
        (self.mark, self.loaded) = (Some(mark), head);
        self.service.wake_trainer.notify_one();
        self.catch_up().await
    }
}

/// Takes the lock for a few changes at a time, so that a large commit does not stall readers.
/// The replica that accepted a rating scores it, after learning all those before it.
fn apply(service: &Service, commit: &Commit) {
    let mut rest = &commit.changes[..];
    while let Some(run) = rest.split_off(..next_run(rest)).filter(|run| !run.is_empty()) {
        let prepare = |change| {
            let (rating, engine) = (Change::rating(change).filter(|_| commit.ours)?, &service.read().engine);
            let person = engine.person(Some(&rating.user));
            let is_scored = engine.can_score(rating) && rand::random_range(0..person.ratings_per_taste()) == 0;
            is_scored.then(|| engine.prepare(&person)).map(|()| rating)
        };
        let (scored, mut live) = (run.iter().map(prepare).collect::<Vec<_>>(), service.change());
        for (change, scored) in run.iter().zip(scored) {
            // A rating that took the commit's own time was posted without one.
            service
                .watchman
                .note(scored.and_then(|rating| live.engine.score(rating, rating.time != Some(commit.time))));
            live.apply(change);
        }
        if rest.is_empty() {
            live.mark = commit.mark;
        }
    }
}

/// How many changes go under one lock: ratings by different users, whose tastes can all be worked out before it.
fn next_run(changes: &[Change]) -> usize {
    let mut raters = HashSet::default();
    let ratings = changes.iter().take(RUN).map_while(Change::rating);
    ratings.take_while(|rating| raters.insert(&rating.user)).count().max(1)
}
