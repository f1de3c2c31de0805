//! The Health page's two measures of a model: the error of its ratings, and the hit rate of its lists.

use maud::{Html, html};

use super::{
    chart::{Chart, FIRST, Line, SECOND},
    words,
};
use crate::{
    domain::Time,
    http::{App, routes::operations::Version},
    models::ModelName,
    monitor::{Charted, HitRates, ListPoint, Monitor, Point, Window},
    service::metrics::Readings,
    store::State,
};

/// Each with its length in minutes.
const RANGES: [(&str, u32); 4] = [("15 min", 15), ("3 h", 180), ("24 h", 1440), ("90 d", 129_600)];
/// A line breaks where it had no data for this share of the chart's width, and for at least so many milliseconds.
const VISIBLE_SILENCE: f64 = 0.01;
const SHORTEST_SILENCE: f64 = 10_000.0;

pub struct Quality<'a> {
    pub app: &'a App,
    pub readings: &'a Readings,
    pub monitor: &'a Monitor,
    pub runs: &'a [Version],
    pub minutes: u32,
    pub now: Time,
}

/// A line's colour, whether it is dashed, and its value at a point.
type Series<'a, P> = (plotters::style::RGBColor, bool, &'a dyn Fn(&P) -> Option<f64>);

impl Quality<'_> {
    /// What the store has most rows of leads, and what it has none of is left out.
    pub fn draw(&self) -> Html {
        let rows = self.readings.rows;
        let lists_lead = rows.interactions > rows.ratings;
        html! {
            @if lists_lead { (self.lists(true)) }
            @if rows.ratings > 0 { (self.error(!lists_lead)) }
            @if !lists_lead && rows.interactions > 0 { (self.lists(false)) }
        }
    }

    fn error(&self, leads: bool) -> Html {
        let (baseline, star) = {
            let live = self.app.service.read();
            (live.baseline(), live.engine.state.scale.star())
        };
        let scaled = |stars: f32| Some(f64::from(stars) * star);
        let series: [Series<Point>; 4] = [
            (FIRST, true, &|point| scaled(point.baseline?.rmse)),
            (SECOND, true, &|point| scaled(point.baseline?.mae)),
            (FIRST, false, &|point| scaled(point.rmse)),
            (SECOND, false, &|point| scaled(point.mae)),
        ];
        let chart = self.chart("Live RMSE and MAE over time, against their baselines", &self.monitor.history, &series);
        let latest = self.readings.live.get(&ModelName::Blend).and_then(|windows| windows.get(Window::Latest.name()));
        let figures = [
            ("RMSE", "first", latest.map(|latest| latest.rmse), baseline.and_then(|baseline| scaled(baseline.rmse))),
            ("MAE", "second", latest.map(|latest| latest.mae), baseline.and_then(|baseline| scaled(baseline.mae))),
        ];
        html! {
            section #error .card {
                (self.heading("Live error", "Of the last 1,000 ratings, each predicted before it was learned. Lower is better.", leads))
                dl.figures.large {
                    @for (name, colour, live, baseline) in figures {
                        div { dt.key.(colour) { (name) } dd { (words::fixed(live, 3)) small { "baseline " (words::fixed(baseline, 3)) } } }
                    }
                }
                (chart.draw_across(self.now))
                @if chart.has_values() { p.legend { span.key.dashed { "Baseline" } span.key.mark { "New model" } span.key.band { "Drift alarm" } } }
            }
        }
    }

    fn lists(&self, leads: bool) -> Html {
        let series: [Series<ListPoint>; 2] = [
            (SECOND, false, &|point| Some(100.0 * f64::from(point.bestsellers))),
            (FIRST, false, &|point| Some(100.0 * f64::from(point.lists))),
        ];
        let chart = self.chart(
            "The hit rates of lists and of bestsellers over time, in percent",
            &self.monitor.lists.history,
            &series,
        );
        let chart = Chart { from_zero: true, ..chart };
        let figures = |when: &str, rates: Option<HitRates>, keys: [&str; 2]| {
            let shares =
                [("Lists", rates.map(|rates| rates.lists)), ("Bestsellers", rates.map(|rates| rates.bestsellers))];
            html! {
                @for ((name, share), key) in shares.into_iter().zip(keys) {
                    div { dt class=(key) { (name) " " (when) } dd { (words::fine_percent(share)) } }
                }
            }
        };
        let Readings { validation_hit_rate: validation, live_hit_rate: live, .. } = *self.readings;
        html! {
            section #hits .card {
                (self.heading("List quality", "How often what a user did next was in their top ten. Higher is better.", leads))
                dl.figures.large {
                    @if live.is_some() { (figures("now", live, ["key first", "key second"])) }
                    @if validation.is_some() { (figures("in validation", validation, ["", ""])) }
                }
                p.muted {
                    @match live {
                        Some(live) => { "Now is the last " (words::counted(live.steps, "event")) ", new users' too. " },
                        None => "No interaction has been posted since the first model, so there is no live score. ",
                    }
                    @match validation {
                        Some(_) => "Validation took the newest rows of users with a history.",
                        None => "There is no validation score, which needs a model and enough dated rows to hold some out.",
                    }
                }
                @if live.is_some() { (chart.draw_across(self.now)) }
                @if chart.has_values() { p.legend { span.key.mark { "New model" } span.key.band { "List alarm" } } }
            }
        }
    }

    fn heading(&self, title: &str, meaning: &str, has_ranges: bool) -> Html {
        html! {
            div.heading {
                div { h2 { (title) } p.muted { (meaning) } }
                @if has_ranges {
                    nav.choices aria-label="Time range" {
                        @for (name, length) in RANGES {
                            a #{"range-" (length)} href={"/?minutes=" (length)} aria-current=[(length == self.minutes).then_some("true")] { (name) }
                        }
                    }
                }
            }
        }
    }

    fn chart<P: Charted>(&self, label: &'static str, history: &[P], series: &[Series<P>]) -> Chart {
        let (time, alarm, version) =
            (|point: &P| point.place().0, |point: &P| point.place().1.0, |point: &P| point.place().1.1);
        let history =
            &history[history.partition_point(|point| self.now.0 - time(point).0 > i64::from(self.minutes) * 60_000)..];
        let start = history.first().map_or(self.now, time);
        let visible = SHORTEST_SILENCE.max(VISIBLE_SILENCE * (self.now.0 - start.0) as f64);
        let line = |&(colour, dashed, of): &Series<P>| {
            let points = history.iter().copied().flat_map(|mut point| {
                let gap = (*point.silence() as f64 > visible).then_some((time(&point), None));
                gap.into_iter().chain([(time(&point), of(&point))])
            });
            Line { colour, dashed, points: points.collect() }
        };
        let stretches = Vec::from_iter(history.iter().zip(history.iter().skip(1).map(time).chain([self.now])));
        let alarms = stretches.chunk_by(|one, next| alarm(one.0) == alarm(next.0)).filter(|run| alarm(run[0].0));
        // The runs know when each model came. The points add rollbacks, and runs too old to be kept.
        let trained = self.runs.iter().filter(|run| run.state == State::Ready);
        let mut models: Vec<(Time, i64)> =
            trained.filter_map(|run| Some((run.finished_at.as_ref()?.parse().ok()?, run.version))).collect();
        let oldest_run = self.runs.last().map_or(i64::MAX, |run| run.version);
        let is_unlisted = |[before, after]: &&[P; 2]| {
            version(after) < version(before) || (version(before) + 1..oldest_run).contains(&version(after))
        };
        models.extend(history.array_windows().filter(is_unlisted).map(|[_, after]| (time(after), version(after))));
        models.retain(|&(came, _)| came >= start);
        models.sort_unstable();
        let alarms = alarms.map(|run| (time(run[0].0), run[run.len() - 1].1)).collect();
        Chart { label, lines: series.iter().map(line).collect(), from_zero: false, models, alarms }
    }
}
