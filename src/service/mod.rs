//! A running service: the engine behind its lock, and the tasks that write, follow, train and watch for drift.

mod follower;
mod housekeeping;
mod known_rows;
mod list_scores;
mod live;
mod load;
mod memory;
pub mod metrics;
mod priority;
mod recorder;
mod reload;
mod schedule;
mod steering;
mod swap;
pub mod traffic;
mod trainer;
mod writer;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLockReadGuard,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use live::Live;
use priority::Priority;
pub(crate) use recorder::load_exposure;
pub use schedule::NextRun;
pub use trainer::Trainer;
pub use writer::Receipt;

use crate::{
    domain::{KindSettings, Limits},
    monitor, outcomes,
    store::{Error, Head, Result, Store},
    training,
};

/// Requests a second from which a full read of the store should make room for them.
const BUSY: f64 = 200.0;

/// The settings that a service needs.
#[derive(Debug, Clone)]
pub struct Settings {
    pub training: training::Settings,
    /// Stored at the start. From then on the store's kinds hold.
    pub kinds: KindSettings,
    pub drift: monitor::Settings,
    pub outcomes: outcomes::Settings,
    pub limits: Limits,
    /// Whether this replica may train.
    pub trains: bool,
}

impl Live {
    /// The store's rows and active model as they are now, once it has taken the settings' kinds.
    pub async fn load(store: &Store, settings: &Settings) -> Result<Self> {
        store.set_kinds(&settings.kinds).await?;
        Ok(load::live(store, &settings.training).await?.0)
    }
}

/// What the follower last saw.
#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub head: Head,
    /// Whether it answers reads.
    pub database_up: bool,
    /// False once a trial write has failed too, as on a standby or a full disk.
    pub takes_writes: bool,
    /// When the engine was last known to hold every commit.
    pub caught_up: Instant,
    /// The last request to catch up that has been met, or has failed.
    served: u64,
    failed: u64,
}

pub struct Service {
    pub store: Store,
    pub settings: Settings,
    pub metrics: metrics::Counters,
    pub recorder: recorder::Recorder,
    slow_counts: Mutex<steering::SlowCounts>,
    live: live::LiveLock,
    status: watch::Sender<Status>,
    /// Counts requests to catch up.
    requested: AtomicU64,
    /// They stay until they have been applied.
    handed: Mutex<Vec<follower::Handed>>,
    /// Set by a write that failed, until a trial write works.
    doubts_writes: AtomicBool,
    wake_follower: Notify,
    wake_trainer: Notify,
    writes: mpsc::Sender<writer::Pending>,
    scores: housekeeping::LiveScores,
    stopping: CancellationToken,
    tasks: TaskTracker,
    dead_task: OnceLock<&'static str>,
}

impl Service {
    /// Loads the rows and the active model, and starts the tasks.
    pub async fn start(store: Store, settings: Settings) -> Result<Arc<Self>> {
        store.set_kinds(&settings.kinds).await?;
        memory::HugePages::allow(false);
        let (live, head) = load::live(&store, &settings.training).await?;
        memory::tidy(live.engine.state.counts());
        let (writes, queue) = mpsc::channel(settings.limits.queued_writes.max(1));
        let service = Arc::new(Self {
            status: watch::Sender::new(Status {
                head,
                database_up: true,
                takes_writes: true,
                caught_up: Instant::now(),
                served: 0,
                failed: 0,
            }),
            live: live::LiveLock::new(live),
            store,
            settings,
            metrics: metrics::Counters::default(),
            requested: AtomicU64::new(0),
            doubts_writes: AtomicBool::new(false),
            wake_follower: Notify::new(),
            wake_trainer: Notify::new(),
            handed: Mutex::default(),
            recorder: Default::default(),
            slow_counts: Mutex::default(),
            writes,
            scores: housekeeping::LiveScores::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            dead_task: OnceLock::new(),
        });
        service.start_apart("writer", writer::commit_in_groups(service.clone(), queue))?;
        service.start_apart("recorder", recorder::record(service.clone()))?;
        service.tasks.spawn(service.clone().supervise("follower", follower::follow(service.clone(), head)));
        service.tasks.spawn(service.clone().supervise("monitor", housekeeping::keep_house(service.clone())));
        service.tasks.spawn(service.clone().supervise("importer", housekeeping::finish_imports(service.clone())));
        if service.settings.trains {
            service.tasks.spawn(service.clone().supervise("trainer", schedule::train_when_due(service.clone())));
        }
        Ok(service)
    }

    /// Gives a task a thread and a runtime of its own, or each round trip of a commit would queue behind the requests.
    fn start_apart(
        self: &Arc<Self>,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let task = self.tasks.track_future(self.clone().supervise(name, task));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let thread = runtime
            .and_then(|runtime| std::thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(task)));
        thread.map(drop).map_err(|error| Error::Failed(format!("cannot start the {name}: {error}")))
    }

    /// Runs a task that must last as long as the service, and notes if it does not.
    async fn supervise(self: Arc<Self>, name: &'static str, task: impl Future<Output = ()>) {
        // A runtime that is dropped takes its tasks along. Those on threads of their own must then end too.
        let dropped = self.stopping.clone().drop_guard();
        _ = AssertUnwindSafe(task).catch_unwind().await;
        dropped.disarm();
        if !self.stopping.is_cancelled() {
            _ = self.dead_task.set(name);
            tracing::error!("the {name} task has died, so this replica must be restarted");
        }
    }

    /// The first background task that ended before its time. What it held is lost, so only a restart mends it.
    pub fn dead_task(&self) -> Option<&'static str> {
        self.dead_task.get().copied()
    }

    /// Cancels any training, saves the last scores and closes the store.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.store.close().await;
    }

    /// Hold it briefly, and never across an await.
    pub fn read(&self) -> RwLockReadGuard<'_, Live> {
        self.live.read()
    }

    /// For a read that may take tens of milliseconds, off the async workers. It holds up writes, but no other read.
    pub fn read_at_length<T>(&self, read: impl FnOnce(&Live) -> T) -> T {
        self.live.read_at_length(read)
    }

    pub fn status(&self) -> Status {
        *self.status.borrow()
    }

    /// Spares a write from waiting out an outage that is already known.
    fn require_database(&self) -> Result<()> {
        self.status().database_up.ok_or_else(|| Error::Unavailable("it does not answer reads".into()))
    }

    /// A transaction may rightly take long, so the follower's short reads are what tells that the database is out of reach.
    async fn while_database_is_up<T>(&self, transaction: impl Future<Output = Result<T>>) -> Result<T> {
        self.require_database()?;
        let mut status = self.status.subscribe();
        tokio::select! {
            done = transaction => done,
            _ = status.wait_for(|status| !status.database_up) => Err(Error::OutcomeUnknown),
        }
    }

    /// Returns a ticket that is served once the engine reflects everything that has been committed.
    fn ask_follower(&self) -> u64 {
        let ticket = self.requested.fetch_add(1, Ordering::SeqCst) + 1;
        self.wake_follower.notify_one();
        ticket
    }

    async fn until_served(&self, ticket: u64) -> Result<()> {
        let mut status = self.status.subscribe();
        let met = status
            .wait_for(|status| status.served.max(status.failed) >= ticket)
            .await
            .is_ok_and(|status| status.served >= ticket);
        met.then_some(()).ok_or(Error::Busy("the change is stored, but cannot be read back yet; it is safe to repeat"))
    }

    /// Takes in what other replicas have committed. False if the database is down, or that takes longer than `patience`.
    pub async fn catch_up(&self, patience: Duration) -> bool {
        self.status().database_up
            && matches!(tokio::time::timeout(patience, self.until_served(self.ask_follower())).await, Ok(Ok(())))
    }

    /// Pins a version or releases it, and returns once the right model is serving. False if there was nothing to do it to.
    pub async fn pin(&self, version: i64, pinned: bool) -> Result<bool> {
        let done = self.store.pin(version, pinned).await?;
        while done && self.store.head().await?.active.map(|key| key.version) != { self.read().version } {
            self.until_served(self.ask_follower()).await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let head = self.store.head().await?;
        self.status.send_modify(|status| status.head = head);
        Ok(done)
    }

    /// Queues a run, which any replica that trains may take. Returns its version.
    pub async fn request_training(&self) -> Result<i64> {
        let version = self.store.request_training(crate::store::Cause::Request).await?;
        self.wake_trainer.notify_one();
        Ok(version)
    }

    /// The store for reading all of its rows in the background.
    fn background_store(&self) -> Store {
        let is_busy = self.metrics.traffic.latest().is_some_and(|last| last.requests_a_second > BUSY);
        self.store.reading_in_steps(is_busy)
    }

    /// Waits for `wake` or for `period`. False once the service is stopping.
    async fn rest(&self, wake: impl Future, period: Duration) -> bool {
        self.stopping.run_until_cancelled(tokio::time::timeout(period, wake)).await.is_some()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that takes long off the tokio workers, and turns a panic into an error.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| Error::Failed(panic.to_string()))
}
