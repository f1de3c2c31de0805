//! Scenarios: what came of each, and the page that edits one.

use std::collections::BTreeMap;

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Html, html};
use serde::Deserialize;

use super::{
    EXPERIMENTS, SCENARIO,
    page::{self, Page},
    words,
};
use crate::{
    domain::{Id, Time},
    http::{
        App, Error, Result,
        access::{AdminKey, Role},
        extract::{Form, Params},
    },
    outcomes::{DailyTotals, Totals},
};

const DAYS_SHOWN: i64 = 30;

pub(super) async fn card(app: &App, is_admin: bool) -> Html {
    let days = if app.service.status().database_up { app.service.store.totals(None).await.ok() } else { None };
    let mut totals: BTreeMap<String, Totals> =
        app.service.read().engine.steering.scenarios.keys().map(|name| (name.to_string(), Totals::default())).collect();
    for daily in days.iter().flatten().filter(|daily| daily.day > DailyTotals::day_of(Time::now()) - DAYS_SHOWN) {
        *totals.entry(daily.scenario.clone()).or_default() += daily.totals;
    }
    let address =
        |name: &str| format!("{SCENARIO}?{}", serde_html_form::to_string([("name", name)]).unwrap_or_default());
    html! {
        section.card {
            div.heading {
                div { h2 { "Scenarios" } p.muted { "Each is a place on your site. This is what came of its lists in the last " (DAYS_SHOWN) " days." } }
                @if is_admin { a #new-scenario href=(SCENARIO) { "New scenario" } }
            }
            @if days.is_none() { (page::unreadable("The totals")) }
            @if totals.is_empty() {
                p.blank { "There is no scenario yet" }
            } @else {
                table.results {
                    thead { tr { th { "Scenario" } @for name in ["Shown", "Clicks", "Bought", "Revenue"] { th.number { (name) } } } }
                    tbody {
                        @for (place, (name, totals)) in totals.iter().enumerate() {
                            tr {
                                th scope="row" { @if name.is_empty() { "Other lists" } @else if is_admin { a #{"scenario-" (place)} href=(address(name)) { (name) } } @else { (name) } }
                                @let counts = [totals.impressions, totals.clicks, totals.conversions].map(|count| words::count(count.max(0) as usize));
                                @for figure in counts.into_iter().chain([format!("{:.2}", totals.value)]) {
                                    td.number { @if days.is_some() { (figure) } @else { (words::NONE) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Draft {
    name: String,
    /// The name that the form was opened for, which is empty for a new scenario.
    opened: String,
    /// As JSON.
    parameters: String,
}

fn form(app: &App, draft: &Draft, refusal: Option<&Error>) -> Html {
    Page { app, role: Some(Role::Admin), title: "Scenario" }.with(html! {
        form.card.steps.fields method="post" action=(SCENARIO) {
            h1 { "Scenario" }
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { "Nothing was saved. " (words::sentence(&refusal.message)) } }
            input type="hidden" name="opened" value=(draft.opened);
            label { "Name" input #name name="name" value=(draft.name) required; }
            label {
                "Parameters"
                textarea #parameters name="parameters" rows="12" spellcheck="false" { (draft.parameters) }
                small { "Those of a list, as JSON, such as " code { r#"{"n": 8, "with": ["NAME:VALUE"], "boost": ["NAME:VALUE*3"], "pin": ["ITEM"]}"# } }
            }
            button #save .primary { "Save" }
        }
    })
}

pub(super) async fn page(_: AdminKey, State(app): State<App>, Params(Draft { name, .. }): Params<Draft>) -> Html {
    let stored = app.service.read().engine.steering.scenarios.get(&Id::trusted(&name)).cloned().unwrap_or_default();
    form(
        &app,
        &Draft { opened: name.clone(), name, parameters: serde_json::to_string_pretty(&stored).unwrap_or_default() },
        None,
    )
}

/// A refusal comes with the form, so that nothing has to be typed again.
pub(super) async fn save(_: AdminKey, State(app): State<App>, Form(draft): Form<Draft>) -> Response {
    let saving = async {
        let parameters =
            serde_json::from_str(&draft.parameters).map_err(|error| Error::new("invalid_body", error.to_string()))?;
        let name = Id::new(draft.name.trim(), app.limits())?;
        if name.as_str() != draft.opened && app.service.read().engine.steering.scenarios.contains_key(&name) {
            return Err(Error::new("conflict", "another scenario has this name"));
        }
        Result::<()>::Ok(app.service.put_scenario(&name, &parameters).await?)
    };
    match saving.await {
        Ok(()) => Redirect::to(EXPERIMENTS).into_response(),
        Err(error) => (error.status(), form(&app, &draft, Some(&error))).into_response(),
    }
}
