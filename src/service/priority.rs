//! How background work gives way to requests.

use std::time::{Duration, Instant};

use thread_priority::ThreadPriority;
use tokio::sync::oneshot;

/// A niceness of 10, which is about a tenth of a busy core.
const LOW: u8 = 22;
/// There is time to spare if a thread gets the first of these within the second.
const PROBE: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(400));
const PROBE_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    Normal,
    /// It always gets somewhere, but a request may wait out its time slice of some milliseconds.
    Low,
    /// It runs only on idle cores, and a request displaces it at once. A thread cannot go back from it.
    Spare,
}

impl Priority {
    /// The lowest at which work would get done now.
    pub async fn for_background() -> Self {
        if cfg!(target_os = "linux") && has_time_to_spare().await { Self::Spare } else { Self::Low }
    }

    /// Returns once work at this priority has stopped getting anywhere.
    pub async fn starved(self) {
        let mut misses = 0;
        while misses < 2 {
            tokio::time::sleep(PROBE_EVERY).await;
            misses = if self != Self::Spare || has_time_to_spare().await { 0 } else { misses + 1 };
        }
    }

    /// For the calling thread, as far as the system allows.
    pub fn adopt(self) {
        #[cfg(target_os = "linux")]
        if self == Self::Spare {
            use thread_priority::{
                NormalThreadSchedulePolicy::Idle, ThreadSchedulePolicy::Normal, set_thread_priority_and_policy,
                thread_native_id,
            };
            _ = set_thread_priority_and_policy(thread_native_id(), ThreadPriority::Min, Normal(Idle));
        }
        if let (Self::Low, Ok(low)) = (self, LOW.try_into()) {
            _ = ThreadPriority::Crossplatform(low).set_for_current();
        }
    }

    /// Runs `work` on a pool of its own, and turns a panic into an error. No `threads` means one for each core.
    pub async fn run<T: Send + 'static>(
        self,
        threads: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("background-{index}"));
        let (pool, (send, outcome)) =
            (pool.start_handler(move |_| self.adopt()).build().map_err(|error| error.to_string())?, oneshot::channel());
        pool.spawn(move || _ = send.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))));
        outcome.await.map_err(|error| error.to_string())?.map_err(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            message.unwrap_or("a panic").into()
        })
    }
}

async fn has_time_to_spare() -> bool {
    let (started, (wanted, within)) = (Instant::now(), PROBE);
    let spin = move || {
        let (mut own, mut last) = (Duration::ZERO, Instant::now());
        while own < wanted && last < started + within {
            let step = last.elapsed();
            last += step;
            // A longer step was someone else's turn.
            own += step.min(Duration::from_micros(50));
        }
        own >= wanted
    };
    tokio::time::timeout(within, Priority::Spare.run(1, spin)).await == Ok(Ok(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_on_any_of_the_threads_is_an_error() {
        let outcome = Priority::Low.run(2, || rayon::join(|| 1, || panic!("index out of bounds")).0).await;
        assert_eq!(outcome, Err("index out of bounds".into()));
    }
}
