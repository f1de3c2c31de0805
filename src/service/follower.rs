//! The task that keeps the engine in step with the store: it applies the log in order, and starts swaps and reloads.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use foldhash::HashSet;
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Service, blocking,
    list_scores::Unscored,
    live::Place,
    locked, memory,
    reload::{Backlog, Reloaded, reload},
    swap::swap,
};
use crate::{
    domain::{Change, Rating},
    monitor::Scored,
    predict::ratings_per_taste,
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
    /// Whose model is in service. Missing while a swap may have replaced only a part of it.
    loaded: Option<Head>,
    /// Only one runs at a time, so that their memory does not add up.
    job: Option<Job>,
    /// The last position that was jumped to, because the log did not lead there.
    jumped_to: i64,
    /// How many commits to ask for.
    page: usize,
    head_read: Instant,
    retry_after: Instant,
}

struct Job {
    aim: Aim,
    task: JoinHandle<Result<Done>>,
    cancelled: CancellationToken,
}

enum Aim {
    Swap(Head),
    Reload(Backlog),
}

enum Done {
    Swapped(bool),
    Reloaded(Box<Reloaded>),
}

pub(super) async fn follow(service: Arc<Service>, loaded: Head) {
    let mut follower = Follower {
        service: service.clone(),
        loaded: Some(loaded),
        job: None,
        jumped_to: 0,
        page: PAGE,
        head_read: Instant::now(),
        retry_after: Instant::now(),
    };
    while service.rest(service.wake_follower.notified(), if follower.job.is_some() { POLL / 20 } else { POLL }).await {
        let (ticket, started) = (service.requested.load(Ordering::SeqCst), Instant::now());
        let Some(stepped) = service.stopping.run_until_cancelled(follower.step(ticket)).await else { break };
        match (&stepped, service.status().database_up) {
            (Err(error), true) => tracing::error!("cannot follow the store, so answers may be stale: {error}"),
            (Ok(()), false) => tracing::info!("following the store again"),
            _ => {}
        }
        let is_stale = service.read().place.is_stale;
        service.status.send_modify(|status| {
            status.database_up = stepped.is_ok();
            match stepped {
                // Half an import is not meant to be served.
                Ok(()) if is_stale && !status.head.is_importing => status.served = ticket,
                Ok(()) => (status.served, status.caught_up) = (ticket, started),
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
        if let Some(job) = self.job.take_if(|job| job.task.is_finished()) {
            self.finish(job).await?;
        }
        if self.head_read.elapsed() >= POLL / 2 {
            let head = self.service.store.head().await?;
            self.head_read = Instant::now();
            self.service.status.send_modify(|status| status.head = head);
            match &self.job {
                Some(Job { aim: Aim::Swap(aim), cancelled, .. }) if aim.active != head.active => cancelled.cancel(),
                None if self.head_read > self.retry_after => self.job = self.start_job(head),
                _ => {}
            }
        }
        Ok(())
    }

    /// A swap comes first, since it is short and a run of imports must not hold a rollback up.
    fn start_job(&mut self, head: Head) -> Option<Job> {
        let (service, cancelled) = (self.service.clone(), self.service.stopping.child_token());
        let (tasks, token) = (&self.service.tasks, cancelled.clone());
        // After a swap has failed, a reload gets its turn.
        if self.loaded.map_or(!self.is_stale(), |loaded| loaded.active != head.active) {
            self.loaded = None;
            let task = tasks.spawn(async move { swap(service, head, token).await.map(Done::Swapped) });
            return Some(Job { aim: Aim::Swap(head), task, cancelled });
        }
        (self.is_stale() && !head.is_importing).then(|| {
            let (mark, backlog) = (service.read().place.mark, Backlog::default());
            let reloading = reload(service, mark, backlog.clone(), token);
            let task = tasks.spawn(async { Ok(Done::Reloaded(reloading.await?.into())) });
            Job { aim: Aim::Reload(backlog), task, cancelled }
        })
    }

    fn is_stale(&self) -> bool {
        self.service.read().place.is_stale
    }

    async fn finish(&mut self, Job { aim, task, cancelled }: Job) -> Result<()> {
        match (task.await.unwrap_or_else(|panic| Err(Error::Failed(panic.to_string()))), aim) {
            (Ok(Done::Swapped(true)), Aim::Swap(head)) => {
                tracing::info!(version = head.active.map(|key| key.version), "serving");
                self.loaded = Some(head);
            }
            _ if cancelled.is_cancelled() => {}
            (Ok(Done::Reloaded(reloaded)), Aim::Reload(backlog)) => self.install(*reloaded, backlog).await?,
            (Ok(_), _) => {}
            (Err(error), _) => {
                tracing::error!("cannot load the store: {error}");
                self.retry_after = Instant::now() + 10 * POLL;
            }
        }
        self.service.wake_trainer.notify_one();
        Ok(())
    }

    /// The new engine may be ahead of the old one, but never behind it.
    async fn install(&mut self, mut reloaded: Reloaded, backlog: Backlog) -> Result<()> {
        let service = self.service.clone();
        let old = blocking(move || {
            reloaded.catch_up(&backlog);
            service.live.change(|live| {
                live.place = reloaded.place;
                std::mem::replace(&mut live.engine, reloaded.engine)
            })
        });
        let (old, counts) = (old.await?, self.service.read().engine.state.counts());
        tracing::info!(ratings = counts.ratings, interactions = counts.interactions, "reloaded");
        tokio::task::spawn_blocking(move || {
            drop(old);
            memory::tidy(counts);
        });
        self.jumped_to = 0;
        self.catch_up().await
    }

    /// Applies the writer's commits as far as they lead on from the mark, and returns the last ticket that they meet.
    async fn apply_handed(&mut self) -> Option<u64> {
        let (handed, mark) = (locked(&self.service.handed).clone(), self.service.read().place.mark);
        // Until the reload, this process's answers must still reflect its own writes.
        let jumped_over = handed.iter().filter(|handed| handed.commit.mark.position <= self.jumped_to);
        let commits: Vec<_> = jumped_over.map(|handed| handed.commit.clone()).collect();
        if !commits.is_empty() {
            let service = self.service.clone();
            _ = blocking(move || commits.iter().for_each(|commit| apply(&service, commit, |_| {}))).await;
        }
        let next = leading_on(mark, &handed);
        self.apply(next.iter().map(|handed| handed.commit.clone()).collect()).await;
        // One that the log has yet to reach stays, in case the log turns out not to lead there.
        let mark = self.service.read().place.mark;
        let done = handed.iter().take_while(|handed| handed.commit.mark.position <= mark.position).count();
        locked(&self.service.handed).drain(..done);
        next.last().map(|last| last.ticket)
    }

    async fn catch_up(&mut self) -> Result<()> {
        loop {
            // Large commits can make a page outlast the timeout, so after a failure it starts again from one.
            let (page, mark) = (std::mem::replace(&mut self.page, 1), self.service.read().place.mark);
            let commits = self.service.store.commits_after(mark, page).await?;
            self.page = PAGE.min(2 * page);
            let Some(commits) = commits else { return self.jump().await };
            let is_last_page = commits.len() < page;
            self.apply(commits.into_iter().map(Arc::new).collect()).await;
            if is_last_page {
                return Ok(());
            }
        }
    }

    /// Goes on from the log's end, after a restore or a long outage.
    async fn jump(&mut self) -> Result<()> {
        let (service, mark) = (self.service.clone(), self.service.store.last_mark().await?);
        self.lose_reload();
        blocking(move || service.live.change(|live| (live.place.mark, live.place.is_stale) = (mark, true))).await?;
        self.jumped_to = mark.position;
        self.apply_handed().await;
        Ok(())
    }

    /// A reload that is under way can no longer be brought level.
    fn lose_reload(&self) {
        if let Some(Job { aim: Aim::Reload(_), cancelled, .. }) = &self.job {
            cancelled.cancel();
        }
    }

    async fn apply(&mut self, commits: Vec<Arc<Commit>>) {
        let (service, Some(last)) = (self.service.clone(), commits.last().map(|last| last.mark)) else { return };
        if let Some(Job { aim: Aim::Reload(backlog), .. }) = &self.job {
            locked(backlog).extend(commits.iter().cloned());
        }
        let applying = move || commits.iter().for_each(|commit| apply(&service, commit, |place| place.pass(commit)));
        if blocking(applying).await.is_err() {
            self.service.live.change(|live| (live.place.mark, live.place.is_stale) = (last, true));
        }
    }
}

/// Takes the lock for a few changes at a time, so that a large commit does not stall readers, and ends with `pass`.
/// The replica that accepted a rating scores it, after learning all those before it.
fn apply(service: &Service, commit: &Commit, pass: impl Fn(&mut Place)) {
    let (mut rest, mut unscored) = (&commit.changes[..], Unscored::of(service, commit));
    let mut news = Change::news(rest).count();
    loop {
        let run = rest.split_off(..next_run(rest).min(rest.len())).unwrap_or_default();
        let is_news = news > 0;
        news = news.saturating_sub(run.len());
        run.iter().for_each(|change| unscored.score(service, change));
        let prepare = |change| {
            let (rating, engine) = (Change::rating(change).filter(|_| commit.ours && is_news)?, &service.read().engine);
            let person = engine.state.person(Some(&rating.user));
            let one_in = ratings_per_taste(&person).max(service.scores.one_in());
            let is_scored = Scored::is_telling(engine, rating) && rand::random_range(0..one_in) == 0;
            is_scored.then(|| engine.ratings.prepare(&person)).map(|()| rating)
        };
        let scored: Vec<_> = run.iter().map(prepare).collect();
        service.live.change(|live| {
            for (change, scored) in run.iter().zip(scored) {
                // A rating that took the commit's own time was posted without one.
                let score = |rating: &Rating| Scored::new(&live.engine, rating, rating.time != Some(commit.time));
                service.scores.note(scored.and_then(score));
                live.apply(change);
            }
            if rest.is_empty() {
                pass(&mut live.place);
            }
        });
        if rest.is_empty() {
            return;
        }
    }
}

/// How many changes go under one lock: ratings by different users, whose tastes can all be worked out before it.
fn next_run(changes: &[Change]) -> usize {
    let mut raters = HashSet::default();
    let ratings = changes.iter().take(RUN).map_while(Change::rating);
    ratings.take_while(|rating| raters.insert(&rating.user)).count().max(1)
}
