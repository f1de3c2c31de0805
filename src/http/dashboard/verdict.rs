//! The Health page's verdict: every problem that holds, the worst first.

use maud::{Html, html};

use super::words;
use crate::{
    domain::Time,
    http::{App, routes::operations::Version},
    monitor::{FEWEST_CHARTED, Monitor, Point},
    service::metrics::Readings,
    store::State,
};

const MOST_LAG_SECONDS: f64 = 10.0;
/// Ids are doubted if this share of about so many of the latest answers went to strangers.
const STRANGER_SHARE: f64 = 0.95;
const ANSWERS_JUDGED: u64 = 100;
const FEWEST_ANSWERS: u64 = 10;
/// A figure that rests on older data than this says how old.
const FRESH_SECONDS: f64 = 3600.0;

struct Problem {
    is_grave: bool,
    name: &'static str,
    detail: String,
}

pub struct Verdict<'a> {
    pub app: &'a App,
    pub readings: &'a Readings,
    pub monitor: &'a Monitor,
    /// Newest first.
    pub runs: &'a [Version],
}

fn grave(name: &'static str, detail: impl Into<String>) -> Problem {
    Problem { is_grave: true, name, detail: detail.into() }
}

fn mild(name: &'static str, detail: impl Into<String>) -> Problem {
    Problem { is_grave: false, ..grave(name, detail) }
}

impl Verdict<'_> {
    pub fn draw(&self, beside: Html) -> Html {
        let problems = [
            self.writes(),
            self.task(),
            self.error(),
            self.lists(),
            self.lag(),
            self.ids(),
            self.model(),
            self.last_run(),
        ];
        let mut problems = Vec::from_iter(problems.into_iter().flatten());
        problems.sort_by_key(|problem| !problem.is_grave);
        let tone = |problem: &Problem| if problem.is_grave { "bad" } else { "warn" };
        html! {
            section.verdict.(problems.first().map_or("good", tone)) {
                div {
                    @if let [worst, others @ ..] = &problems[..] {
                        h1 { (worst.name) } p { (worst.detail) }
                        ul { @for other in others { li.(tone(other)) { b { (other.name) "." } " " (other.detail) } } }
                    } @else {
                        h1 { "Healthy" } p { (self.all_is_well()) }
                    }
                }
                (beside)
            }
        }
    }

    fn all_is_well(&self) -> String {
        let alarms = self.monitor.history.iter().map(|point| (point.time, point.alarm));
        let alarms = alarms.chain(self.monitor.lists.history.iter().map(|point| (point.time, point.alarm)));
        let last_alarm = alarms.filter_map(|(time, alarm)| alarm.then_some(time)).max();
        let figures = Vec::from_iter([self.against_baseline(), self.against_bestsellers()].into_iter().flatten());
        let figures = if figures.is_empty() {
            "The model is serving. New rows will show how well it does.".into()
        } else {
            figures.join(" ")
        };
        figures + &last_alarm.map(|time| format!(" The last alarm was {}.", words::when(time))).unwrap_or_default()
    }

    /// Missing until the chart has a figure too.
    fn drift_ratio(&self) -> Option<f64> {
        self.readings.drift_ratio.filter(|_| !self.monitor.history.is_empty())
    }

    fn against_baseline(&self) -> Option<String> {
        let (ratio, scored) = (self.drift_ratio()?, self.monitor.history.last()?.time);
        let (by, side) = (words::percent(ratio - 1.0), if ratio < 1.0 { "under" } else { "over" });
        Some(match Time::now().seconds() - scored.seconds() < FRESH_SECONDS {
            true => format!("Live error is {by} {side} the baseline."),
            false => format!("Live error was {by} {side} the baseline at the last rating, {}.", words::when(scored)),
        })
    }

    fn against_bestsellers(&self) -> Option<String> {
        let rates = self.readings.live_hit_rate.filter(|rates| rates.steps as u64 >= FEWEST_CHARTED)?;
        let [lists, bestsellers] = [rates.lists, rates.bestsellers].map(words::percent);
        Some(format!("Lists held {lists} of what users did next, and bestsellers {bestsellers}."))
    }

    fn writes(&self) -> Option<Problem> {
        let cause = if self.app.service.status().database_up { "read-only or full" } else { "not answering" };
        (!self.readings.database_up)
            .then(|| grave("Writes are refused", format!("The database is {cause}. Lists are still served.")))
    }

    fn task(&self) -> Option<Problem> {
        self.app.service.dead_task().map(|task| grave("Restart this replica", format!("Its {task} task has died.")))
    }

    /// The alarm goes by fewer ratings than the chart does, so it clears while the chart is still high.
    fn error(&self) -> Option<Problem> {
        let figure = self.against_baseline().unwrap_or_default();
        if self.readings.drift_alarm {
            return Some(grave("Drift alarm", format!("New ratings disagree with the model. {figure}")));
        }
        let halfway_to_alarm = 1.0_f32.midpoint(self.app.service.settings.drift.tolerance);
        self.drift_ratio().filter(|&ratio| ratio > halfway_to_alarm.into())?;
        let is_high = |point: &&Point| point.alarm || point.baseline.is_some_and(|baseline| point.rmse > baseline.rmse);
        Some(match self.monitor.history.iter().rev().take_while(is_high).any(|point| point.alarm) {
            true => mild("Recovering", format!("The alarm has cleared, but older ratings still count. {figure}")),
            false => mild("Live error is high", format!("{figure} No alarm is raised so far.")),
        })
    }

    fn lists(&self) -> Option<Problem> {
        if self.readings.list_alarm {
            return Some(grave(
                "List alarm",
                "What users do is in their lists far less often than it was in validation.",
            ));
        }
        let rates = self.readings.live_hit_rate?;
        let standard_error = ((rates.lists + rates.bestsellers) / rates.steps as f64).sqrt();
        let figure = self.against_bestsellers().filter(|_| rates.bestsellers - rates.lists > 3.0 * standard_error)?;
        Some(mild("Bestsellers do better", figure))
    }

    fn lag(&self) -> Option<Problem> {
        let seconds = self.readings.follower_lag_seconds;
        let is_behind = seconds > MOST_LAG_SECONDS && self.app.service.status().database_up;
        is_behind.then(|| mild("Catching up", format!("This replica is {} behind the store.", words::span(seconds))))
    }

    fn ids(&self) -> Option<Problem> {
        let (strangers, answers) = self.app.service.metrics.traffic.strangers_among(ANSWERS_JUDGED);
        let detail = format!(
            "{strangers} of this replica's last {answers} answers were for users that the store does not have. \
             Check that requests use the ids that were imported."
        );
        (answers >= FEWEST_ANSWERS && strangers as f64 >= STRANGER_SHARE * answers as f64)
            .then(|| mild("User ids do not match", detail))
    }

    fn model(&self) -> Option<Problem> {
        let Some(version) = self.readings.model_version else {
            return Some(mild("No model yet", "Lists go by popularity until the first training ends."));
        };
        let detail = format!("Version {version} is pinned, so no newer model serves until it is released.");
        self.readings.model_pinned.then(|| mild("Rolled back", detail))
    }

    fn last_run(&self) -> Option<Problem> {
        let run = self
            .runs
            .iter()
            .find(|run| run.finished_at.is_some() && run.reason.as_deref() != Some(crate::store::SHUT_DOWN))?;
        let reason = words::sentence(run.reason.as_deref()?);
        Some(match run.state {
            State::Ready => mild("The last training kept a part of the model before it", reason),
            _ => mild("The last training gave no model", reason),
        })
    }
}
