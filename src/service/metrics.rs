//! The service's figures, as one structure for JSON and as Prometheus text.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder, core::Collector};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Service, traffic::Traffic};
use crate::{
    domain::Time,
    models::ModelName,
    monitor::{HitRates, Window},
    predict::Basis,
    state::Counts,
    store::State,
    training::scoring::Accuracy,
};

const LATENCY_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

/// What this process has done since it started. No label ever holds a user's text.
pub struct Counters {
    pub traffic: Traffic,
    requests: IntCounterVec,
    durations: HistogramVec,
    answers: IntCounterVec,
    trainings: IntCounterVec,
}

impl Default for Counters {
    fn default() -> Self {
        let counter = |name, help, labels: &[&str]| {
            IntCounterVec::new(Opts::new(name, help), labels).expect("the names are valid")
        };
        let durations = HistogramOpts::new("http_request_duration_seconds", "Time to answer a request.")
            .buckets(LATENCY_BUCKETS.into());
        let counters = Self {
            traffic: Traffic::default(),
            requests: counter("http_requests_total", "Requests answered.", &["route", "method", "status"]),
            durations: HistogramVec::new(durations, &["route"]).expect("the names are valid"),
            answers: counter("answers_total", "Lists and predictions, by what they rest on.", &["basis"]),
            trainings: counter("trainings_total", "Training runs of this process, by how they ended.", &["state"]),
        };
        // A counter that starts at zero lets Prometheus see its first step.
        [State::Ready, State::Refused, State::Failed]
            .iter()
            .for_each(|state| _ = counters.trainings.with_label_values(&[state.name()]));
        Basis::ALL.iter().for_each(|basis| _ = counters.answers.with_label_values(&[basis.name()]));
        counters
    }
}

impl Counters {
    pub fn count_request(&self, route: &str, method: &str, status: &str, duration: Duration) {
        self.requests.with_label_values(&[route, method, status]).inc();
        self.durations.with_label_values(&[route]).observe(duration.as_secs_f64());
    }

    pub fn count_answer(&self, basis: Basis, is_stranger: impl FnOnce() -> bool) {
        self.answers.with_label_values(&[basis.name()]).inc();
        self.traffic.count_answer(basis, is_stranger);
    }

    pub(super) fn count_training(&self, state: State) {
        self.trainings.with_label_values(&[state.name()]).inc();
    }
}

/// A counter's totals by one of its labels.
fn totals(counter: &IntCounterVec, label: &str) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for metric in counter.collect().iter().flat_map(|family| family.get_metric()) {
        let value = metric.get_label().iter().find(|pair| pair.name() == label).map_or("", |pair| pair.value());
        *totals.entry(value.to_owned()).or_default() += metric.get_counter().get_value() as u64;
    }
    totals
}

/// Errors are on the store's scale. A figure with nothing behind it is left out or null, never zero.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Readings {
    /// The error of new ratings, each scored before it was learned: by model, then by window (`last_1000`, `1h`, `24h`).
    pub live: BTreeMap<ModelName, BTreeMap<String, Accuracy>>,
    /// The error on ratings held out of the active model's training.
    pub validation: BTreeMap<ModelName, Accuracy>,
    /// The RMSE that live error is held against.
    pub baseline_rmse: Option<f64>,
    /// The blend's RMSE over the last 1,000 ratings, over the baseline.
    pub drift_ratio: Option<f64>,
    pub drift_alarm: bool,
    /// Of new interactions, each scored before it was learned.
    pub live_hit_rate: Option<HitRates>,
    /// The same for the newest rows that were held out of training, which are all of users with a history.
    pub validation_hit_rate: Option<HitRates>,
    /// Whether the lists of users with a history hit far less often than they did in validation.
    pub list_alarm: bool,
    /// Impressions that this process turned away, since too many were waiting for the database.
    pub dropped_impressions: u64,
    pub model_version: Option<i64>,
    pub model_pinned: bool,
    pub last_training_timestamp_seconds: Option<f64>,
    /// Rows changed since the active model read them.
    pub untrained_changes: i64,
    /// When a run of any replica last failed, lost its trainer, or had a part refused.
    pub last_training_failure_timestamp_seconds: Option<f64>,
    /// Whether the store takes writes.
    pub database_up: bool,
    pub follower_lag_seconds: f64,
    pub rows: Counts,
    /// These count this process's work: runs by state, answers by basis, and requests by route and by status.
    pub trainings: BTreeMap<String, u64>,
    pub answers: BTreeMap<String, u64>,
    pub requests: BTreeMap<String, u64>,
    pub statuses: BTreeMap<String, u64>,
}

impl Service {
    pub async fn readings(self: &Arc<Self>) -> Readings {
        let (monitor, status, now) = (self.monitor().await, self.status(), Time::now());
        let live = self.read();
        let scale = live.engine.state.scale;
        let windows = |model| {
            Window::ALL
                .into_iter()
                .filter_map(|window| {
                    Some((window.name().to_owned(), Accuracy::of(monitor.errors(model, window, now), scale)?))
                })
                .collect()
        };
        let by_model = ModelName::ALL.into_iter().map(|model| (model, windows(model)));
        let baseline = live.baseline().map(|baseline| f64::from(baseline.rmse));
        let latest = monitor.errors(ModelName::Blend, Window::Latest, now).rmse();
        Readings {
            live: by_model.filter(|(_, windows): &(_, BTreeMap<_, _>)| !windows.is_empty()).collect(),
            validation: live.report.validation.as_ref().map(|validation| validation.models.clone()).unwrap_or_default(),
            baseline_rmse: baseline.map(|stars| stars * scale.star()),
            drift_ratio: latest
                .zip(baseline)
                .map(|(latest, baseline)| latest / baseline)
                .filter(|ratio| ratio.is_finite()),
            drift_alarm: monitor.alarm,
            live_hit_rate: monitor.lists.rates(),
            validation_hit_rate: live
                .report
                .validation
                .as_ref()
                .and_then(|validation| validation.lists.next_items)
                .map(|next| HitRates {
                    lists: next.ranker.recall,
                    bestsellers: next.bestsellers.recall,
                    steps: next.ranker.lists.unwrap_or(0) as usize,
                }),
            list_alarm: monitor.lists.alarm,
            dropped_impressions: self.recorder.dropped.load(std::sync::atomic::Ordering::Relaxed),
            model_version: live.version,
            model_pinned: status.head.pinned,
            last_training_timestamp_seconds: status.head.last_trained.map(Time::seconds),
            untrained_changes: live.untrained(),
            last_training_failure_timestamp_seconds: status.head.last_failed.map(Time::seconds),
            database_up: status.database_up && status.takes_writes,
            follower_lag_seconds: status.caught_up.elapsed().as_secs_f64(),
            rows: live.engine.state.counts(),
            trainings: totals(&self.metrics.trainings, "state"),
            answers: totals(&self.metrics.answers, "basis"),
            requests: totals(&self.metrics.requests, "route"),
            statuses: totals(&self.metrics.requests, "status"),
        }
    }
}

impl Readings {
    pub fn to_prometheus(&self, counters: &Counters) -> prometheus::Result<String> {
        let registry = Registry::new_custom(Some("tastemaker".into()), None)?;
        for counter in [&counters.requests, &counters.answers, &counters.trainings] {
            registry.register(Box::new(counter.clone()))?;
        }
        registry.register(Box::new(counters.durations.clone()))?;
        let gauge = |name: &str, help: &str, labels: &[&str], samples: Vec<(Vec<&str>, f64)>| {
            let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
            samples.iter().for_each(|(labels, value)| gauge.with_label_values(labels).set(*value));
            registry.register(Box::new(gauge))
        };
        let live = |of: fn(&Accuracy) -> f64| {
            let samples = self.live.iter().flat_map(|(model, windows)| {
                windows.iter().map(move |(window, accuracy)| (vec![model.as_str(), window], of(accuracy)))
            });
            samples.collect()
        };
        gauge(
            "live_rmse",
            "RMSE of new ratings, each scored before it was learned.",
            &["model", "window"],
            live(|accuracy| accuracy.rmse),
        )?;
        gauge(
            "live_mae",
            "MAE of new ratings, each scored before it was learned.",
            &["model", "window"],
            live(|accuracy| accuracy.mae),
        )?;
        gauge(
            "live_ratings",
            "Ratings scored in the window.",
            &["model", "window"],
            live(|accuracy| accuracy.ratings as f64),
        )?;
        let validation = |of: fn(&Accuracy) -> f64| {
            self.validation.iter().map(|(model, accuracy)| (vec![model.as_str()], of(accuracy))).collect()
        };
        gauge(
            "validation_rmse",
            "RMSE on ratings held out of training.",
            &["model"],
            validation(|accuracy| accuracy.rmse),
        )?;
        gauge(
            "validation_mae",
            "MAE on ratings held out of training.",
            &["model"],
            validation(|accuracy| accuracy.mae),
        )?;
        let by_list = |rates: Option<HitRates>| {
            rates
                .into_iter()
                .flat_map(|rates| [(vec!["personal"], rates.lists), (vec!["bestsellers"], rates.bestsellers)])
                .collect()
        };
        gauge(
            "live_hit_rate",
            "The share of new events whose item was in the top ten.",
            &["list"],
            by_list(self.live_hit_rate),
        )?;
        gauge(
            "validation_hit_rate",
            "The same on the newest rows held out of training.",
            &["list"],
            by_list(self.validation_hit_rate),
        )?;
        let dropped = prometheus::IntCounter::new(
            "dropped_impressions_total",
            "Impressions turned away while too many were waiting.",
        )?;
        dropped.inc_by(self.dropped_impressions);
        registry.register(Box::new(dropped))?;
        let Counts { users, items, ratings, interactions, edges } = self.rows;
        let rows = [
            ("users", users),
            ("items", items),
            ("ratings", ratings),
            ("interactions", interactions),
            ("edges", edges),
        ];
        gauge("rows", "Rows in the store.", &["table"], rows.map(|(table, count)| (vec![table], count as f64)).into())?;
        let single = [
            ("baseline_rmse", "The RMSE that live error is held against.", self.baseline_rmse),
            ("drift_ratio", "The blend's RMSE over the last 1000 ratings, over the baseline.", self.drift_ratio),
            ("drift_alarm", "1 while several users' ratings disagree with the model.", Some(self.drift_alarm.into())),
            (
                "model_version",
                "The version in service, or 0 before the first.",
                Some(self.model_version.unwrap_or(0) as f64),
            ),
            ("list_alarm", "1 while lists hit far less often than in validation.", Some(self.list_alarm.into())),
            (
                "live_steps",
                "Events and baskets behind the live hit rate.",
                self.live_hit_rate.map(|rates| rates.steps as f64),
            ),
            ("model_pinned", "1 while a version is pinned.", Some(self.model_pinned.into())),
            (
                "last_training_timestamp_seconds",
                "When a model was last accepted.",
                self.last_training_timestamp_seconds,
            ),
            (
                "untrained_changes",
                "Rows changed since the model in service read them.",
                Some(self.untrained_changes as f64),
            ),
            (
                "last_training_failure_timestamp_seconds",
                "When a run last failed or was refused.",
                self.last_training_failure_timestamp_seconds,
            ),
            ("database_up", "1 while the store takes writes.", Some(self.database_up.into())),
            (
                "follower_lag_seconds",
                "Time since this replica was known to hold every commit.",
                Some(self.follower_lag_seconds),
            ),
        ];
        for (name, help, value) in single {
            gauge(name, help, &[], value.into_iter().map(|value| (Vec::new(), value)).collect())?;
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
