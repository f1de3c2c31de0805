//! The Health page: whether the recommendations can be trusted right now.

use axum::extract::State;
use maud::{Html, html};
use serde::Deserialize;

use super::{
    MODELS,
    chart::{Chart, FIRST, Line, SECOND},
    demo, models,
    page::{self, Page},
    quality::Quality,
    verdict::Verdict,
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
    service::{NextRun, metrics::Readings, traffic::Stretch},
    store,
};

const SMALL: (u32, u32) = (290, 120);

#[derive(Deserialize)]
pub struct Range {
    minutes: Option<u32>,
}

pub(super) async fn page(MetricsKey(caller): MetricsKey, State(app): State<App>, Params(range): Params<Range>) -> Html {
    let (readings, role, now) = (app.service.readings().await, caller.role(), Time::now());
    let page = Page { app: &app, role, title: "Health" };
    // The page is most needed when the store is down, so it does without the runs then.
    let stored = match app.service.status().database_up {
        true => app.service.store.versions(i64::MAX).await.ok(),
        false => None,
    };
    let (next, may_read) = (stored.as_ref().map(|runs| app.service.next_run(runs)), role >= Some(Role::Read));
    let describe = |run: store::Version| {
        let reason = run.reason.map(|reason| {
            if may_read || reason == store::SHUT_DOWN { reason } else { "the read key shows why".into() }
        });
        app.describe(store::Version { reason, report: None, ..run })
    };
    let (runs, monitor) = (&Vec::from_iter(stored.into_iter().flatten().map(describe)), &app.service.last_monitor());
    let verdict = Verdict { app: &app, readings: &readings, monitor, runs }.draw(demo::offer(&app, role));
    if readings.rows.ratings + readings.rows.interactions == 0 {
        return page.with(html! { div #live .stack { @if !readings.database_up { (verdict) } (page.first_steps()) } });
    }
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
            (verdict)
            (Quality { app: &app, readings: &readings, monitor, runs, minutes: range.minutes.unwrap_or(1440), now }.draw())
            (traffic(&app.service.metrics.traffic.history(), now))
            div.halves {
                section.card {
                    h2 { "Data" }
                    (page::figures(counts.into_iter().map(|(name, count)| (name, words::count(count)))))
                }
                (training(&readings, runs, next, may_read))
            }
        }
    })
}

fn traffic(history: &[Stretch], now: Time) -> Html {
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

/// `next` is missing while the store cannot be read.
fn training(readings: &Readings, runs: &[Version], next: Option<NextRun>, may_read: bool) -> Html {
    let trained = readings.last_training_timestamp_seconds.map(|seconds| words::when(Time((seconds * 1e3) as i64)));
    let next_run = match next.filter(|_| !runs.is_empty()) {
        None => NONE.into(),
        Some(NextRun::OnRequest) => "on request".into(),
        Some(NextRun::At(time)) => words::when(time),
        Some(NextRun::OnChange) => "on a change".into(),
        Some(NextRun::Due) => "due".into(),
    };
    let figures = [
        ("Serving", readings.model_version.map_or(NONE.into(), |version| format!("v{version}"))),
        ("Last trained", trained.unwrap_or(NONE.into())),
        ("Changes since", words::count(readings.untrained_changes.max(0) as usize)),
        ("Next run", next_run),
    ];
    html! {
        section.card {
            div.heading { h2 { "Training" } @if may_read && !runs.is_empty() { a #versions href=(MODELS) { "All versions" } } }
            (page::figures(figures))
            @if next.is_none() { (page::unreadable("The runs")) }
            @for run in runs.iter().filter(|run| run.state == store::State::Running) { (models::progress(run)) }
        }
    }
}
