//! The only task that changes the engine: it applies the log in order, and swaps in a new engine for a new model.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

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

/// A commit from this process's writer, which saves reading it back.
pub(super) struct Handed {
    /// The mark that it leads on from.
    pub after: Mark,
    pub commit: Commit,
    /// The request to catch up that it meets.
    pub ticket: u64,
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

pub(super) async fn follow(service: Arc<Service>, mark: Mark, loaded: Head) {
    let mut follower = Follower {
        service: service.clone(),
        mark: Some(mark),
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
        (self.mark, self.loaded) = (Some(mark), head);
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
