//! The Models page: every training run, and the buttons to train and to roll back.

use axum::{
    extract::State,
    response::{Html, Redirect},
};
use maud::{Markup, html};

use super::{
    MODELS,
    page::Page,
    words::{self, NONE},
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
    training::Report,
};

pub async fn page(ReadKey(caller): ReadKey, State(app): State<App>) -> Result<Html<String>> {
    let runs = app.all_versions().await?;
    let (serving, is_admin) = (runs.iter().find(|run| run.active), caller.role() == Some(Role::Admin));
    Ok(Page { app: &app, role: caller.role(), title: "Models" }.with(html! {
        div #live .stack {
            div.heading {
                h1 { "Models" }
                @if is_admin {
                    form method="post" action="/dashboard/train" { button #train .primary { "Train now" } }
                } @else {
                    p.muted { "Training and rolling back need the admin key." }
                }
            }
            @if let Some((run, report)) = serving.and_then(|run| Some((run, run.report.as_ref()?))) { (in_service(run, report)) }
            section.card {
                h2 { "Versions" }
                @if runs.is_empty() {
                    p.blank { "Nothing has been trained yet" }
                } @else {
                    p.muted { "Validation RMSE by model, with each one's weight in the blend." }
                    table.versions {
                        thead { tr {
                            th { "Version" } th { "Started" } th.number { "Took" }
                            @for name in ModelName::ALL { th.number { (name) } }
                            th { span.unseen { "Action" } }
                        } }
                        @for run in &runs { (rows(run, serving.map(|run| run.version), is_admin)) }
                    }
                }
            }
        }
    }))
}

fn in_service(run: &Version, report: &Report) -> Markup {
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
                h2 #serving { "Version " (run.version) " is serving" }
                p.muted {
                    @match validation {
                        None => "The store was too small to hold rows out, so it has no scores.",
                        Some(_) => "Scored on rows that were held out of training. Higher NDCG and lower errors are better.",
                    }
                }
                dl.figures { @for (name, figure) in figures.into_iter().chain(scores) { div { dt { (name) } dd { (figure) } } } }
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

fn percent(share: impl Into<f64>) -> String {
    format!("{:.0}%", 100.0 * share.into().abs())
}

pub fn progress(run: &Version) -> Markup {
    html! { label.bar { "Training v" (run.version) progress value=(run.progress) {} (percent(run.progress)) } }
}

fn rows(run: &Version, serving: Option<i64>, is_admin: bool) -> Markup {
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
        Cause::NewRatings => "new ratings",
        Cause::Drift => "on drift",
    };
    let action = match () {
        () if run.pinned => Some(("release", "Release")),
        () if !run.saved || run.active || run.state != store::State::Ready => None,
        () => Some(("pin", if Some(run.version) < serving { "Roll back" } else { "Pin" })),
    };
    let report = run.report.as_ref();
    html! {
        tbody {
            tr {
                th scope="row" { "v" (run.version) " " span.badge.(tone) { (state) } }
                td { time datetime=(run.requested_at) title=(run.requested_at) { (run.requested_at.parse().map(words::when).unwrap_or_default()) } " " small { (cause) } }
                td.number data-label="Took" { (report.map_or(NONE.into(), |report| words::span(report.train_seconds))) }
                @for name in ModelName::ALL {
                    td.number data-label=(name) {
                        (words::fixed(report.and_then(|report| Some(report.validation.as_ref()?.models.get(&name)?.rmse)), 4))
                        @if let Some(weight) = report.and_then(|report| report.blend_weights.get(&name)) { " " small { (percent(*weight)) } }
                    }
                }
                td.action {
                    @if let Some((verb, words)) = action.filter(|_| is_admin) {
                        form method="post" action={"/dashboard/" (verb) "/" (run.version)} {
                            button #{(verb) "-" (run.version)} { (words) span.unseen { ": version " (run.version) } }
                        }
                    }
                }
            }
            @if let Some(reason) = &run.reason { tr { td.reason colspan="8" { (words::sentence(reason)) } } }
            @if run.state == store::State::Running { tr { td colspan="8" { (progress(run)) } } }
        }
    }
}

pub async fn train(_: AdminKey, State(app): State<App>) -> Result<Redirect> {
    app.service.request_training().await?;
    Ok(Redirect::to(MODELS))
}

pub async fn pin(admin: AdminKey, app: State<App>, version: Ids<1>, none: NoParams) -> Result<Redirect> {
    operations::pin(admin, app, version, none).await.map(|_| Redirect::to(MODELS))
}

pub async fn release(admin: AdminKey, app: State<App>, version: Ids<1>, none: NoParams) -> Result<Redirect> {
    operations::unpin(admin, app, version, none).await.map(|_| Redirect::to(MODELS))
}
