//! This process's requests over the last half hour, for the dashboard.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::locked;
use crate::{domain::Time, predict::Basis};

const KEPT_MILLISECONDS: i64 = 30 * 60 * 1000;
/// Latency buckets for each doubling, from a microsecond up.
const PER_DOUBLING: f64 = 8.0;
const BUCKETS: usize = 208;

/// What happened since the one before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stretch {
    pub end: Time,
    pub requests_a_second: f64,
    /// The median and the 99th percentile, in milliseconds.
    pub latency: Option<[f64; 2]>,
    /// Of lists and predictions, those that had no rating or interaction to go by.
    pub fallback_share: Option<f64>,
    answers: u64,
    /// The fallbacks for a user id that the store does not have.
    strangers: u64,
}

pub struct Traffic {
    latencies: [AtomicU64; BUCKETS],
    /// Personal answers, fallbacks for strangers, and other fallbacks.
    answers: [AtomicU64; 3],
    started: Time,
    history: Mutex<VecDeque<Stretch>>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            latencies: [const { AtomicU64::new(0) }; BUCKETS],
            answers: Default::default(),
            started: Time::now(),
            history: Mutex::default(),
        }
    }
}

impl Traffic {
    pub fn count_request(&self, duration: Duration) {
        let bucket = ((duration.as_secs_f64() * 1e6).log2() * PER_DOUBLING).round() as usize;
        self.latencies[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    pub(super) fn count_answer(&self, basis: Basis, is_stranger: impl FnOnce() -> bool) {
        let kind = match basis {
            Basis::Ratings | Basis::Interactions => 0,
            _ if is_stranger() => 1,
            _ => 2,
        };
        self.answers[kind].fetch_add(1, Relaxed);
    }

    pub(super) fn end_stretch(&self, end: Time) {
        let mut requests = 0;
        let up_to = self.latencies.each_ref().map(|count| {
            requests += count.swap(0, Relaxed);
            requests
        });
        let milliseconds = |share: f64| {
            let bucket = up_to.partition_point(|&count| (count as f64) < share * requests as f64);
            (bucket as f64 / PER_DOUBLING).exp2() / 1e3
        };
        let [personal, strangers, others] = self.answers.each_ref().map(|count| count.swap(0, Relaxed));
        let answers = personal + strangers + others;
        let mut history = locked(&self.history);
        let start = history.back().map_or(self.started, |last| last.end);
        history.retain(|stretch| end.0 - stretch.end.0 < KEPT_MILLISECONDS);
        history.push_back(Stretch {
            end,
            requests_a_second: 1e3 * requests as f64 / (end.0 - start.0).max(1) as f64,
            latency: (requests > 0).then(|| [0.5, 0.99].map(milliseconds)),
            fallback_share: (answers > 0).then(|| (strangers + others) as f64 / answers as f64),
            answers,
            strangers,
        });
    }

    pub(super) fn latest(&self) -> Option<Stretch> {
        locked(&self.history).back().copied()
    }

    /// Of about the last `wanted` answers, how many were for strangers, and how many they are.
    pub fn strangers_among(&self, wanted: u64) -> (u64, u64) {
        let add = |(strangers, answers), stretch: &Stretch| match answers < wanted {
            true => (strangers + stretch.strangers, answers + stretch.answers),
            false => (strangers, answers),
        };
        locked(&self.history).iter().rev().fold((0, 0), add)
    }

    /// Oldest first.
    pub fn history(&self) -> Vec<Stretch> {
        locked(&self.history).iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_holds_what_happened_in_it_and_nothing_else() {
        let traffic = Traffic { started: Time(0), ..Traffic::default() };
        (1..=100).for_each(|milliseconds| traffic.count_request(Duration::from_millis(milliseconds)));
        [Basis::Ratings, Basis::Ratings, Basis::Interactions, Basis::Popularity]
            .into_iter()
            .for_each(|basis| traffic.count_answer(basis, || true));
        [2000, 4000].into_iter().for_each(|end| traffic.end_stretch(Time(end)));
        let [busy, quiet] = traffic.history()[..] else { panic!("there should be two") };
        let [median, tail] = busy.latency.unwrap();
        assert!((median / 50.0 - 1.0).abs() < 0.05 && (tail / 99.0 - 1.0).abs() < 0.05, "{busy:?}");
        assert_eq!((busy.requests_a_second, busy.fallback_share), (50.0, Some(0.25)));
        assert_eq!(traffic.strangers_among(10), (1, 4));
        assert_eq!((quiet.requests_a_second, quiet.latency, quiet.fallback_share), (0.0, None, None));
    }
}
