//! The Models page: every training run, and the buttons to train and to roll back.

use axum::{extract::State, response::Redirect};
use maud::{Html, html};

use super::{
    MODELS,
    page::{self, Page},
    words::{self, NONE, percent},
};
use crate::{
    http::{
        App, Result,
        access::{AdminKey, ReadKey, Role},
        extract::{Ids, NoParams},
        routes::operations::{self, Version},
    },
    models::ModelName,
    store::{self, Cause},
    training::{Report, Validation},
};

pub(super) async fn page(ReadKey(caller): ReadKey, State(app): State<App>) -> Html {
    let status = app.service.status();
    let runs = if status.database_up { app.all_versions().await.ok() } else { None };
    let (serving, report) = {
        let live = app.service.read();
        (live.version, live.report.clone())
    };
    let (is_admin, pinned) = (caller.role() == Some(Role::Admin), app.active_and_pinned().1);
    let may_act = is_admin && runs.is_some() && status.takes_writes;
    Page { app: &app, role: caller.role(), title: "Models" }.with(html! {
        div #live .stack {
            div.heading {
                h1 { "Models" }
                div.finders {
                    // Away from the table, or the second half of a double click on Roll back would release it.
                    @if let Some(version) = pinned {
                        form method="post" action={"/dashboard/release/" (version)} {
                            span.badge.warn { "v" (version) " is pinned" }
                            @if may_act { button #release { "Release" } }
                        }
                    }
                    @if may_act {
                        form method="post" action="/dashboard/train" { button #train .primary { "Train now" } }
                    } @else {
                        p.muted { "Training and rolling back need " @if is_admin { "a database that takes writes." } @else { "the admin key." } }
                    }
                }
            }
            @if let Some(version) = serving { (in_service(version, &report)) }
            section.card {
                h2 { "Versions" }
                @match runs.as_deref() {
                    None => (page::unreadable("The other versions")),
                    Some([]) => p.blank { "Nothing has been trained yet" },
                    Some(runs) => (versions(runs, serving, may_act)),
                }
            }
        }
    })
}

fn validation(run: &Version) -> Option<&Validation> {
    run.report.as_ref()?.validation.as_ref()
}

fn versions(runs: &[Version], serving: Option<i64>, may_act: bool) -> Html {
    let has_ratings = runs.iter().filter_map(validation).any(|validation| !validation.models.is_empty());
    let models = if has_ratings { &ModelName::ALL[..] } else { &[] };
    html! {
        p.muted {
            "The lists' NDCG@10 in validation"
            @if has_ratings { ", and each model's RMSE with its weight in the blend" } "."
        }
        table.versions.stacking {
            thead { tr {
                th { "Version" } th { "Started" } th.number { "Took" } th.number { "Lists" }
                @for name in models { th.number { (name) } }
                th { span.unseen { "Action" } }
            } }
            @for run in runs { (rows(run, models, serving, may_act)) }
        }
    }
}

fn in_service(version: i64, report: &Report) -> Html {
    let validation = report.validation.as_ref();
    let figures = [
        ("Rows", words::count(report.rows)),
        ("Took", words::span(report.train_seconds)),
        ("Start", if report.warm_start { "warm" } else { "cold" }.into()),
    ];
    let lists = validation.map(|validation| validation.lists).unwrap_or_default();
    let scores = match lists.next_items {
        Some(next) => vec![("Next-item NDCG@10", Some(next.ranker)), ("That of bestsellers", Some(next.bestsellers))],
        None => vec![("NDCG@10", lists.ranking)],
    };
    let scores = scores.into_iter().map(|(name, scores)| (name, words::fixed(scores.map(|scores| scores.ndcg), 3)));
    html! {
        section.card.halves {
            div {
                h2 #serving { "Version " (version) " is serving" }
                p.muted {
                    @match validation {
                        None => "The store was too small to hold rows out, so it has no scores.",
                        Some(_) => "Scored on rows that were held out of training. Higher NDCG and lower errors are better.",
                    }
                }
                (super::page::figures(figures.into_iter().chain(scores)))
            }
            @if let Some(validation) = validation.filter(|validation| !validation.models.is_empty()) {
                table {
                    thead { tr { th { "Model" } th.number { "RMSE" } th.number { "MAE" } th { "Weight" } } }
                    tbody {
                        @let models = validation.models.iter().map(|(name, scores)| (name.as_str(), scores, report.blend_weights.get(name)));
                        @for (name, scores, weight) in models.chain(validation.biases.iter().map(|scores| ("biases alone", scores, None))) {
                            tr {
                                th scope="row" { (name) }
                                td.number { (format!("{:.4}", scores.rmse)) }
                                td.number { (format!("{:.4}", scores.mae)) }
                                td { @if let Some(weight) = weight { label.bar { progress value=(weight) {} (percent(*weight)) } } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn progress(run: &Version) -> Html {
    html! { label.bar { "Training v" (run.version) progress value=(run.progress) {} (percent(run.progress)) } }
}

fn rows(run: &Version, models: &[ModelName], serving: Option<i64>, may_act: bool) -> Html {
    let (tone, state) = match run.state {
        _ if run.pinned => ("warn", "pinned"),
        _ if run.active => ("good", "serving"),
        store::State::Refused | store::State::Failed => ("bad", run.state.name()),
        store::State::Ready if !run.saved => ("plain", "expired"),
        state => ("plain", state.name()),
    };
    let cause = match run.cause {
        Cause::Request => "on request",
        Cause::FirstModel => "first model",
        Cause::Schedule => "on schedule",
        Cause::NewRatings => "new rows",
        Cause::Drift => "on drift",
    };
    let may_pin = may_act && run.saved && !run.pinned && !run.active && run.state == store::State::Ready;
    let lists =
        validation(run).and_then(|scores| scores.lists.next_items.map(|next| next.ranker).or(scores.lists.ranking));
    let report = run.report.as_ref();
    html! {
        tbody {
            tr {
                th scope="row" { "v" (run.version) " " span.badge.(tone) { (state) } }
                td { time datetime=(run.requested_at) title=(run.requested_at) { (words::when_written(&run.requested_at)) } " " small { (cause) } }
                td.number data-label="Took" { (report.map_or(NONE.into(), |report| words::span(report.train_seconds))) }
                td.number data-label="Lists" { (words::fixed(lists.map(|lists| lists.ndcg), 3)) }
                @for name in models {
                    td.number data-label=(name) {
                        (words::fixed(validation(run).and_then(|scores| Some(scores.models.get(name)?.rmse)), 4))
                        @if let Some(weight) = report.and_then(|report| report.blend_weights.get(name)) { " " small { (percent(*weight)) } }
                    }
                }
                td.action {
                    @if may_pin {
                        form method="post" action={"/dashboard/pin/" (run.version)} {
                            button #{"pin-" (run.version)} {
                                @if Some(run.version) < serving { "Roll back" } @else { "Pin" }
                                span.unseen { ": version " (run.version) }
                            }
                        }
                    }
                }
            }
            @if let Some(reason) = &run.reason { tr { td.reason colspan="9" { (words::sentence(reason)) } } }
            @if run.state == store::State::Running { tr { td colspan="9" { (progress(run)) } } }
        }
    }
}

pub(super) async fn train(_: AdminKey, State(app): State<App>) -> Result<Redirect> {
    app.service.request_training().await?;
    Ok(Redirect::to(MODELS))
}

pub(super) async fn pin(admin: AdminKey, app: State<App>, version: Ids<1>, none: NoParams) -> Result<Redirect> {
    operations::pin(admin, app, version, none).await.map(|_| Redirect::to(MODELS))
}

pub(super) async fn release(admin: AdminKey, app: State<App>, version: Ids<1>, none: NoParams) -> Result<Redirect> {
    operations::unpin(admin, app, version, none).await.map(|_| Redirect::to(MODELS))
}
