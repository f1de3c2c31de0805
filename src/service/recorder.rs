//! The task that stores impressions in batches, follows the other replicas', and credits events to them.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::SignedDuration;
use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};

use super::{Service, locked};
use crate::{
    domain::Time,
    outcomes::Impression,
    recommend::Exposure,
    store::{Error, Result, Shown, Store},
};

/// The longest that an impression waits for its batch, and about the most items in one.
const BEAT: Duration = Duration::from_millis(100);
const BATCH_ITEMS: usize = 50_000;
/// Past this many waiting items, as in an outage, further impressions are turned away.
const MOST_WAITING_ITEMS: usize = 1_000_000;
const FOLLOW_EVERY: Duration = Duration::from_millis(400);
const PRUNE_EVERY: Duration = Duration::from_secs(30);
/// An event is credited once it is this old, so that the impressions before it have come in from every replica.
const SETTLING: SignedDuration = SignedDuration::from_millis(400);
/// The most impressions that are read back at a start, or after falling behind.
const MOST_REPLAYED: i64 = 100_000;

#[derive(Default)]
pub struct Recorder {
    pub exposure: Arc<Exposure>,
    /// Impressions that were turned away.
    pub dropped: AtomicU64,
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Waiting>,
    items: usize,
}

/// With neither impressions nor a failure, the reply says that all before it are stored.
struct Waiting {
    impressions: Vec<Impression>,
    /// Gets how many of them were news. Without it, they are tried until they are stored.
    reply: Option<oneshot::Sender<Result<usize>>>,
}

impl Waiting {
    fn items(&self) -> usize {
        self.impressions.iter().map(|impression| impression.items.len()).sum()
    }
}

impl Recorder {
    fn offer(&self, waiting: Waiting) -> Result<()> {
        let mut queue = locked(&self.queue);
        if queue.items >= MOST_WAITING_ITEMS {
            self.dropped.fetch_add(waiting.impressions.len() as u64, Relaxed);
            return Err(Error::Busy("too many impressions are waiting to be stored"));
        }
        queue.items += waiting.items();
        queue.waiting.push(waiting);
        Ok(())
    }

    /// Stores it with the next batch, without waiting for that.
    pub fn note(&self, impression: Impression) -> Result<()> {
        self.offer(Waiting { impressions: vec![impression], reply: None })
    }

    /// Returns how many were news, once they and all that were noted before are stored.
    pub async fn store(&self, impressions: Vec<Impression>) -> Result<usize> {
        let (reply, answer) = oneshot::channel();
        self.offer(Waiting { impressions, reply: Some(reply) })?;
        self.wake.notify_one();
        answer.await.map_err(|_| Error::OutcomeUnknown)?
    }

    pub async fn flush(&self) -> Result<()> {
        self.store(Vec::new()).await.map(drop)
    }

    fn take_batch(&self) -> Vec<Waiting> {
        let (mut queue, mut items) = (locked(&self.queue), 0);
        let has_room = |waiting: &&Waiting| (items < BATCH_ITEMS).then(|| items += waiting.items()).is_some();
        let count = queue.waiting.iter().take_while(has_room).count();
        queue.items -= items;
        queue.waiting.drain(..count).collect()
    }

    /// Those who wait for an answer get the error, and the rest are kept.
    fn put_back(&self, mut batch: Vec<Waiting>, error: &Error) {
        let mut queue = locked(&self.queue);
        batch.append(&mut queue.waiting);
        batch.retain_mut(|waiting| waiting.reply.take().map(|reply| reply.send(Err(error.clone()))).is_none());
        *queue = Queue { items: batch.iter().map(Waiting::items).sum(), waiting: batch };
    }
}

impl Service {
    /// Returns once the totals reflect all that has been answered so far.
    pub async fn settle_outcomes(&self) -> Result<()> {
        let now = Time::now();
        self.recorder.flush().await?;
        if self.store.oldest_uncredited().await?.is_some_and(|oldest| oldest <= now) {
            tokio::time::sleep(SETTLING.unsigned_abs()).await;
            while self.store.credit(&self.settings.outcomes, now).await? {}
        }
        Ok(())
    }
}

struct Recording {
    service: Arc<Service>,
    store: Store,
    /// The last batch that the exposure reflects.
    batch: Option<i64>,
}

pub(super) async fn record(service: Arc<Service>) {
    let mut recording = Recording { store: service.store.apart(), service: service.clone(), batch: None };
    let (mut follow_at, mut prune_at, mut is_failing) = (Instant::now(), Instant::now(), false);
    loop {
        let is_running = service.rest(service.recorder.wake.notified(), BEAT).await;
        let work = async {
            while recording.store_batch().await? && (!is_running || Instant::now() < follow_at) {}
            if is_running && Instant::now() >= follow_at && service.status().database_up {
                follow_at = Instant::now() + FOLLOW_EVERY;
                recording.follow().await?;
                let (store, settings) = (&recording.store, &service.settings.outcomes);
                // A limit that moved on would never be reached under steady writes.
                let settled = Time::now().plus(-SETTLING);
                while Instant::now() < follow_at
                    && service.while_database_is_up(store.credit(settings, settled)).await?
                {}
                if Instant::now() >= prune_at && !store.prune_outcomes(settings).await? {
                    prune_at = Instant::now() + PRUNE_EVERY;
                }
                is_failing = false;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = work.await
            && !std::mem::replace(&mut is_failing, true)
        {
            tracing::warn!("cannot store or credit impressions for now: {error}");
        }
        if !is_running {
            break recording.store.close().await;
        }
    }
}

impl Recording {
    /// Returns whether it was full. If not, the next can wait for its beat, which spares many small commits.
    async fn store_batch(&mut self) -> Result<bool> {
        let service = self.service.clone();
        let (recorder, batch) = (&service.recorder, service.recorder.take_batch());
        let impressions: Vec<&Impression> = batch.iter().flat_map(|waiting| &waiting.impressions).collect();
        let stored = if impressions.is_empty() { Ok(Vec::new()) } else { self.store_and_show(&impressions).await };
        let (mut shown, is_full) = match stored {
            Ok(shown) => (shown.into_iter(), batch.iter().map(Waiting::items).sum::<usize>() >= BATCH_ITEMS),
            Err(error) => {
                recorder.put_back(batch, &error);
                return Err(error);
            }
        };
        for Waiting { impressions, reply } in batch {
            let news = shown.by_ref().take(impressions.len()).flatten().count();
            reply.map(|reply| reply.send(Ok(news)));
        }
        Ok(is_full)
    }

    async fn store_and_show(&mut self, impressions: &[&Impression]) -> Result<Vec<Option<Shown>>> {
        self.service.require_database()?;
        let exposure = self.service.recorder.exposure.clone();
        let batch = self.store.record(impressions, |item| exposure.is_on_trial(item)).await?;
        if self.batch == Some(batch.number - 1) {
            batch.shown.iter().flatten().for_each(|shown| show(&exposure, shown, true));
            self.batch = Some(batch.number);
        } else {
            // They are stored, and the next round follows them if this fails.
            _ = self.follow().await;
        }
        Ok(batch.shown)
    }

    /// It starts afresh at first, and after a restore.
    async fn follow(&mut self) -> Result<()> {
        let (exposure, last) = (&self.service.recorder.exposure, self.store.last_batch().await?);
        match self.batch.filter(|&batch| batch <= last) {
            Some(batch) if batch == last => {}
            Some(batch) => {
                self.store
                    .shown_in(batch, last, MOST_REPLAYED)
                    .await?
                    .iter()
                    .for_each(|shown| show(exposure, shown, true));
                self.batch = Some(last);
            }
            None => self.batch = Some(load_exposure(&self.store, exposure).await?),
        }
        Ok(())
    }
}

/// Returns the last batch that it reflects.
pub(crate) async fn load_exposure(store: &Store, exposure: &Exposure) -> Result<i64> {
    let (last, showings) = store.showings().await?;
    let replayed = store.shown_in(0, last, MOST_REPLAYED).await?;
    exposure.reset(showings);
    replayed.iter().for_each(|shown| show(exposure, shown, false));
    Ok(last)
}

fn show(exposure: &Exposure, shown: &Shown, is_uncounted: bool) {
    exposure.show(&shown.user, &shown.items, shown.time, shown.is_first_page);
    if is_uncounted {
        exposure.count_showings(&shown.items);
    }
}
