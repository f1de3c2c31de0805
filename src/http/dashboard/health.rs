//! The Health page: whether the recommendations can be trusted right now.

use axum::{extract::State, response::Html};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    MODELS,
    chart::{Chart, FIRST, Line, SECOND},
    demo, models,
    page::Page,
    words::{self, NONE},
};
use crate::{
    domain::Time,
    http::{
        App,
        access::{MetricsKey, Role},
        extract::Params,
        routes::operations::Version,
    },
    models::ModelName,
    monitor::{Point, Window},
    service::{NextRun, metrics::Readings, traffic::Stretch},
    store,
};

/// Each with its length in minutes.
const RANGES: [(&str, u32); 4] = [("15 min", 15), ("3 h", 180), ("24 h", 1440), ("90 d", 129_600)];
const SMALL: (u32, u32) = (340, 130);

#[derive(Deserialize)]
pub struct Range {
    minutes: Option<u32>,
}

pub async fn page(
    MetricsKey(caller): MetricsKey,
    State(app): State<App>,
    Params(range): Params<Range>,
) -> Html<String> {
    let (readings, role, now) = (app.service.readings().await, caller.role(), Time::now());
    let page = Page { app: &app, role, title: "Health" };
    if readings.rows.ratings + readings.rows.interactions == 0 {
        return page.with(html! { div #live { (page.first_steps()) } });
    }
    // The page is most needed when the store is down, so it does without the runs then.
    let runs = match app.service.status().database_up {
        true => app.service.store.versions(10).await.unwrap_or_default(),
        false => Vec::new(),
    };
    let (next, may_read) = (app.service.next_run(&runs), role >= Some(Role::Read));
    let runs: Vec<_> = runs
        .into_iter()
        .map(|run| app.describe(store::Version { reason: run.reason.filter(|_| may_read), ..run }))
        .collect();
    let rows = readings.rows;
    let counts = [
        ("Users", rows.users),
        ("Items", rows.items),
        ("Ratings", rows.ratings),
        ("Interactions", rows.interactions),
        ("Trust edges", rows.edges),
    ];
    page.with(html! {
        div #live .stack {
            (verdict(&readings, runs.first(), demo::offer(&app, role)))
            (live_error(&app, &readings, range.minutes.unwrap_or(1440), now))
            (traffic(&app.service.metrics.traffic.history(), now))
            div.halves {
                section.card {
                    h2 { "Data" }
                    dl.figures { @for (name, count) in counts { div { dt { (name) } dd { (words::count(count)) } } } }
                }
                (training(&readings, &runs, next, may_read))
            }
        }
    })
}

/// The worst thing that is so, in a word and a sentence.
fn verdict(readings: &Readings, latest: Option<&Version>, offer: Markup) -> Markup {
    let failure = latest.filter(|run| matches!(run.state, store::State::Refused | store::State::Failed));
    let against_baseline = readings.drift_ratio.map(|ratio| {
        format!(
            "Live error is {:.0}% {} the baseline.",
            (100.0 * (ratio - 1.0)).abs(),
            if ratio < 1.0 { "under" } else { "over" }
        )
    });
    let (tone, word, detail) = match (failure, readings.model_version) {
        _ if !readings.database_up => {
            ("bad", "Writes are refused", "The database is down, read-only or full. Lists are still served.".into())
        }
        _ if readings.drift_alarm => (
            "bad",
            "Drift alarm",
            format!("New ratings disagree with the model. {}", against_baseline.unwrap_or_default()),
        ),
        _ if readings.list_alarm => {
            ("bad", "List alarm", "What users do is in their lists far less often than it was in validation.".into())
        }
        _ if readings.follower_lag_seconds > 10.0 => (
            "warn",
            "Catching up",
            format!("This replica is {} behind the store.", words::span(readings.follower_lag_seconds)),
        ),
        (Some(run), _) => (
            "warn",
            "The last training gave no model",
            words::sentence(run.reason.as_deref().unwrap_or("the read key shows why")),
        ),
        (_, None) => ("warn", "No model yet", "Lists go by popularity until the first training ends.".into()),
        (_, Some(version)) if readings.model_pinned => (
            "warn",
            "Rolled back",
            format!("Version {version} is pinned, so no newer model serves until it is released."),
        ),
        _ => (
            "good",
            "Healthy",
            against_baseline.unwrap_or("The model is serving. New ratings will show how well it does.".into()),
        ),
    };
    html! { section.verdict.(tone) { div { h1 { (word) } p { (detail) } } (offer) } }
}

fn live_error(app: &App, readings: &Readings, minutes: u32, now: Time) -> Markup {
    let (monitor, star) = (app.service.last_monitor(), app.service.read().engine.state.scale.star());
    let history =
        &monitor.history[monitor.history.partition_point(|point| now.0 - point.time.0 > i64::from(minutes) * 60_000)..];
    let line = |colour, dashed, of: fn(&Point) -> Option<f32>| Line {
        colour,
        dashed,
        points: history.iter().map(|point| (point.time, of(point).map(|stars| f64::from(stars) * star))).collect(),
    };
    let ends = history.iter().skip(1).map(|point| point.time).chain([now]);
    let stretches: Vec<_> = history.iter().zip(ends).collect();
    let alarms = stretches.chunk_by(|a, b| a.0.alarm == b.0.alarm).filter(|run| run[0].0.alarm);
    let chart = Chart {
        label: "Live RMSE and MAE over time, against their baselines",
        lines: vec![
            line(FIRST, true, |point| Some(point.baseline?.rmse)),
            line(SECOND, true, |point| Some(point.baseline?.mae)),
            line(FIRST, false, |point| Some(point.rmse)),
            line(SECOND, false, |point| Some(point.mae)),
        ],
        from_zero: false,
        models: history
            .windows(2)
            .filter(|two| two[0].version != two[1].version)
            .map(|two| (two[1].time, two[1].version))
            .collect(),
        alarms: alarms.map(|run| (run[0].0.time, run[run.len() - 1].1)).collect(),
    };
    let latest = readings.live.get(&ModelName::Blend).and_then(|windows| windows.get(Window::Latest.name()));
    let baseline = { app.service.read().baseline() }
        .map(|baseline| [baseline.rmse, baseline.mae].map(|stars| f64::from(stars) * star));
    let figures =
        [("RMSE", "first", latest.map(|latest| latest.rmse)), ("MAE", "second", latest.map(|latest| latest.mae))];
    html! {
        section.card {
            div.heading {
                div {
                    h2 { "Live error" }
                    p.muted { "Of the last 1,000 ratings, each predicted before it was learned." }
                }
                nav.choices aria-label="Time range" {
                    @for (name, length) in RANGES {
                        a #{"range-" (length)} href={"/?minutes=" (length)} aria-current=[(length == minutes).then_some("true")] { (name) }
                    }
                }
            }
            dl.figures.large {
                @for (index, (name, colour, figure)) in figures.into_iter().enumerate() {
                    div {
                        dt.key.(colour) { (name) }
                        dd { (words::fixed(figure, 3)) small { "baseline " (words::fixed(baseline.map(|both| both[index]), 3)) } }
                    }
                }
            }
            (chart.draw_across(now))
            p.legend { span.key.dashed { "Baseline" } span.key.mark { "New model" } span.key.band { "Drift alarm" } }
        }
    }
}

fn traffic(history: &[Stretch], now: Time) -> Markup {
    type Figure = (&'static str, fn(&Stretch) -> Option<f64>);
    let cards: [(&str, &str, i32, &[Figure]); 3] = [
        ("Requests to this replica", "a second", 1, &[("", |stretch| Some(stretch.requests_a_second))]),
        (
            "Latency",
            "ms",
            2,
            &[("p99", |stretch| Some(stretch.latency?[1])), ("median", |stretch| Some(stretch.latency?[0]))],
        ),
        ("Fallback answers", "%", 0, &[("", |stretch| Some(100.0 * stretch.fallback_share?))]),
    ];
    html! {
        div.thirds {
            @for (title, unit, decimals, figures) in cards {
                @let line = |((_, of), colour): (&Figure, _)| Line { colour, dashed: false, points: history.iter().map(|stretch| (stretch.end, of(stretch))).collect() };
                section.card {
                    h2 { (title) }
                    p.now {
                        @for ((name, of), colour) in figures.iter().zip(["first", "second"]) {
                            span {
                                @if !name.is_empty() { small.key.(colour) { (name) } }
                                (history.last().and_then(of).map_or(NONE.into(), |figure| words::short(figure, decimals))) small { (unit) }
                            }
                        }
                    }
                    (Chart { label: title, lines: figures.iter().zip([FIRST, SECOND]).map(line).collect(), from_zero: true, ..Chart::default() }.draw(SMALL, now))
                }
            }
        }
    }
}

fn training(readings: &Readings, runs: &[Version], next: NextRun, may_read: bool) -> Markup {
    let trained = readings.last_training_timestamp_seconds.map(|seconds| words::when(Time((seconds * 1e3) as i64)));
    let next = match next {
        _ if runs.is_empty() => NONE.into(),
        NextRun::OnRequest => "on request".into(),
        NextRun::At(time) => words::when(time),
        NextRun::OnChange => "on a change".into(),
        NextRun::Due => "due".into(),
    };
    let figures = [
        ("Serving", readings.model_version.map_or(NONE.into(), |version| format!("v{version}"))),
        ("Last trained", trained.unwrap_or(NONE.into())),
        ("Changes since", words::count(readings.untrained_changes.max(0) as usize)),
        ("Next run", next),
    ];
    html! {
        section.card {
            div.heading { h2 { "Training" } @if may_read && !runs.is_empty() { a #versions href=(MODELS) { "All versions" } } }
            dl.figures { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } }
            @for run in runs.iter().filter(|run| run.state == store::State::Running) { (models::progress(run)) }
        }
    }
}
