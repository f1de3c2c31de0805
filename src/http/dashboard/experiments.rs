//! The Experiments page: start one, read its answer in plain words, and adopt it.

use axum::{extract::State, response::Redirect};
use maud::{Html, html};
use serde::Deserialize;

use super::{
    EXPERIMENTS,
    chart::{Chart, FIRST, Line, MUTED},
    page::{self, Page},
    scenarios,
    words::{self, NONE},
};
use crate::{
    domain::{Id, PURCHASE, Time},
    http::{
        App, Error, Result,
        access::{AdminKey, ReadKey, Role},
        extract::Form,
        routes::experiments::{ExperimentState, Results, VariantResults},
    },
    outcomes::Lift,
    recommend::RankBy,
    steering::{Design, Parameters, Variant},
};

/// Of those that have been stopped, the latest.
const MOST_STOPPED: usize = 10;
/// The first intervals are far wider than this, and would flatten the chart.
const HIGHEST_CHARTED_LIFT: f64 = 3.0;

pub(super) async fn page(ReadKey(caller): ReadKey, State(app): State<App>) -> Html {
    let (steering, is_admin) = (app.service.read().engine.steering.clone(), caller.role() == Some(Role::Admin));
    let mut shown = Vec::from_iter(&steering.experiments);
    shown.sort_by_key(|(_, experiment)| (experiment.ending.is_some(), std::cmp::Reverse(experiment.started)));
    shown.truncate(steering.running().count() + MOST_STOPPED);
    let mut cards = Vec::new();
    for (name, experiment) in shown {
        let is_readable = experiment.ending.is_some() || app.service.status().database_up;
        cards.push(match if is_readable { app.results(name).await.ok() } else { None } {
            Some(results) => card(&results, experiment.run, is_admin),
            None => html! { section.card { h2 { (name) } (page::unreadable("It is running, but its counts")) } },
        });
    }
    let idle: Vec<&Id> = steering.scenarios.keys().filter(|name| steering.running_in(name).is_none()).collect();
    let scenarios = scenarios::card(&app, is_admin).await;
    Page { app: &app, role: caller.role(), title: "Experiments" }.with(html! {
        div.stack {
            div #live .stack {
                div.heading { h1 { "Experiments" } @if !is_admin { p.muted { "Starting and stopping need the admin key." } } }
                @for card in cards { (card) }
                (scenarios)
            }
            @if is_admin { (start_form(&app, &idle)) }
        }
    })
}

fn signed(lift: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:+.0}%", (100.0 * lift).round() + 0.0).replace('-', "−")
}

fn between((low, high): (f64, Option<f64>)) -> String {
    high.map_or_else(
        || format!("at least {}", signed(low)),
        |high| format!("between {} and {}", signed(low), signed(high)),
    )
}

/// The tone of the answer, and its words.
fn answer(results: &Results) -> (&'static str, String) {
    let (Results { variants, goal, .. }, control) = (results, &results.variants[0].name);
    let winner = variants.iter().find(|variant| results.winner.as_ref() == Some(&variant.name));
    match (&results.warning, winner) {
        (Some(warning), _) => ("bad", words::sentence(warning)),
        (_, Some(VariantResults { name, lift_interval: Some(interval), .. })) => (
            "good",
            format!(
                "“{name}” wins. Against “{control}”, it changes the share of users with a {goal} by {}.",
                between(*interval)
            ),
        ),
        (_, Some(_)) => {
            ("good", format!("“{control}” wins. Every other variant has a smaller share of users with a {goal}."))
        }
        _ if results.state == ExperimentState::Stopped => {
            ("plain", "It was stopped without an answer. The difference could be chance.".into())
        }
        _ if variants.iter().all(|variant| variant.users == 0) => (
            "plain",
            format!(
                "No user has been counted yet. Ask for lists with scenario={} and report their impressions.",
                results.scenario
            ),
        ),
        _ => ("plain", "No answer yet. The difference so far could be chance, so keep it running.".into()),
    }
}

fn card(results: &Results, run: i64, is_admin: bool) -> Html {
    let ((tone, answer), is_running) = (answer(results), results.state == ExperimentState::Running);
    html! {
        section.card {
            h2 { (results.name) " " span.badge.(if is_running { "good" } else { "plain" }) { @if is_running { "running" } @else { "stopped" } } }
            p.muted {
                "In scenario " (results.scenario) ". Started " (words::when_written(&results.started_at)) "."
                @if let Some(stopped) = &results.stopped_at { " Stopped " (words::when_written(stopped)) "." }
                @if let Some(adopted) = &results.adopted { " “" (adopted) "” was adopted." }
            }
            p.notice.answer.(tone) { (answer) }
            table.results.stacking {
                thead { tr { th { "Variant" } @for name in ["Users", "Reached the goal", "Revenue a user", "Lift"] { th.number { (name) } } } }
                tbody {
                    @for (place, variant) in results.variants.iter().enumerate() {
                        tr {
                            th scope="row" { (variant.name) }
                            td.number data-label="Users" { (words::count(variant.users as usize)) }
                            td.number data-label="Reached the goal" { (words::fine_percent((variant.users > 0).then(|| variant.converted as f64 / variant.users as f64))) }
                            td.number data-label="Revenue a user" { (words::fixed(variant.value_per_user, 2)) }
                            td.number data-label="Lift" {
                                @if place == 0 { "control" } @else { (variant.lift.map_or(NONE.into(), signed)) }
                                @if let Some(interval) = variant.lift_interval { br; small { (between(interval)) } }
                            }
                        }
                    }
                }
            }
            @for (place, variant) in results.variants.iter().enumerate().filter(|(_, variant)| variant.lift_interval.is_some()) {
                h3 { "Lift of “" (variant.name) "” over time, in percent" }
                (lift_chart(results, place).draw_across(Time::now()))
                p.legend { span.key.first { "Best guess" } span.key.dashed { "The truth is between these" } }
            }
            @if is_admin && results.adopted.is_none() {
                form.actions method="post" action="/dashboard/stop" {
                    input type="hidden" name="name" value=(results.name);
                    @for (place, variant) in results.variants.iter().enumerate() {
                        button #{"adopt-" (run) "-" (place)} .primary[results.warning.is_none() && results.winner.as_ref() == Some(&variant.name)] name="adopt" value=(variant.name) {
                            "Adopt “" (variant.name) "”"
                        }
                    }
                    @if is_running { button #{"stop-" (run)} { "Stop without adopting" } }
                }
            }
        }
    }
}

fn lift_chart(results: &Results, variant: usize) -> Chart {
    let lifts: Vec<_> = results.progress.0.iter().map(|stage| (stage.time, stage.lift(variant))).collect();
    let highest =
        HIGHEST_CHARTED_LIFT.max(results.variants[variant].lift_interval.and_then(|(_, high)| high).unwrap_or(0.0));
    let line = |colour, dashed, of: fn(Lift) -> Option<f64>| {
        let percent = |lift: Option<Lift>| lift.and_then(of).filter(|&lift| lift <= highest).map(|lift| 100.0 * lift);
        Line { colour, dashed, points: lifts.iter().map(|&(time, lift)| (time, percent(lift))).collect() }
    };
    let lines = vec![
        line(MUTED, true, |_| Some(0.0)),
        line(FIRST, true, |lift| Some(lift.low)),
        line(FIRST, true, |lift| lift.high),
        line(FIRST, false, |lift| lift.estimate),
    ];
    Chart { label: "The lift over time, with its interval", lines, ..Chart::default() }
}

fn start_form(app: &App, scenarios: &[&Id]) -> Html {
    let kinds = app.service.read().engine.state.kinds.clone();
    html! {
        section.card {
            h2 { "Start an experiment" }
            @if scenarios.is_empty() {
                p.muted { "It needs a scenario that has none running." }
            } @else {
                form.fields method="post" action=(EXPERIMENTS) {
                    label { "Name" input #name name="name" required; }
                    label { "Scenario" select #scenario name="scenario" { @for name in scenarios { option value=(name) { (name) } } } }
                    label { "Goal" select name="goal" { @for name in kinds.welcome() { option value=(name) selected[name == PURCHASE] { (name) } } } }
                    label {
                        "The change to try"
                        input #change name="change" placeholder="Leave it empty to compare the scenario with bestsellers";
                        small { "Parameters as in the address of a list, such as " code { "repeats=never&explore=0.1" } ". Half of the users get them." }
                    }
                    button #start .primary { "Start" }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Start {
    name: String,
    scenario: String,
    goal: String,
    change: String,
}

pub(super) async fn start(_: AdminKey, State(app): State<App>, Form(form): Form<Start>) -> Result<Redirect> {
    let variant = |name: &str, parameters| Variant { name: name.into(), share: None, parameters };
    let unreadable = |error| Error::new("invalid_parameter", format!("the change to try: {error}"));
    let variants = match form.change.trim() {
        "" => vec![
            variant("bestsellers", Parameters { rank_by: Some(RankBy::Popularity), ..Parameters::default() }),
            variant("personal", Parameters { rank_by: Some(RankBy::Relevance), ..Parameters::default() }),
        ],
        change => vec![
            variant("unchanged", Parameters::default()),
            variant("changed", serde_html_form::from_str(change).map_err(unreadable)?),
        ],
    };
    let design = Design { scenario: Id::new(&form.scenario, app.limits())?, goal: form.goal, variants };
    app.service.start_experiment(&Id::new(form.name.trim(), app.limits())?, design).await?;
    Ok(Redirect::to(EXPERIMENTS))
}

#[derive(Deserialize)]
pub struct Stop {
    name: String,
    adopt: Option<String>,
}

pub(super) async fn stop(_: AdminKey, State(app): State<App>, Form(form): Form<Stop>) -> Result<Redirect> {
    app.service.stop_experiment(&Id::new(&form.name, app.limits())?, form.adopt.as_deref()).await?;
    Ok(Redirect::to(EXPERIMENTS))
}
