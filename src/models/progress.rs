//! How far a training run has come, and the way to stop it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicUsize,
    planned: AtomicUsize,
    cancelled: AtomicBool,
}

/// Why a run ended without a model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("training was stopped")]
    Cancelled,
    #[error("training failed: {0}")]
    Failed(String),
}

impl Progress {
    pub fn plan(&self, steps: usize) {
        self.planned.fetch_add(steps, Relaxed);
    }

    /// Counts a step, and is where a cancelled run stops.
    pub fn step(&self) -> Result<(), Stopped> {
        self.done.fetch_add(1, Relaxed);
        self.check()
    }

    /// Only stops a cancelled run.
    pub fn check(&self) -> Result<(), Stopped> {
        if self.cancelled.load(Relaxed) { Err(Stopped::Cancelled) } else { Ok(()) }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Once the cancelled run has stopped.
    pub fn restart(&self) {
        [&self.done, &self.planned].iter().for_each(|count| count.store(0, Relaxed));
        self.cancelled.store(false, Relaxed);
    }

    /// The plan is an estimate, so this stays short of 1.
    pub fn fraction(&self) -> f64 {
        (self.done.load(Relaxed) as f64 / self.planned.load(Relaxed).max(1) as f64).min(0.99)
    }
}
