//! The demo's made-up traffic, and the button that shifts its viewers' tastes.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    response::Redirect,
};
use futures_util::FutureExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use maud::{Html, html};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::HEALTH;
use crate::{
    domain::{Id, Interaction, Rating, Time},
    http::{
        App, Error, Result,
        access::{AdminKey, Caller, Role},
    },
    sample::Audience,
};

const BEAT: Duration = Duration::from_millis(200);
const LISTS_A_BEAT: usize = 6;
/// The first beat sends this many beats' ratings, so that the chart starts with a figure.
const HEAD_START: usize = 150;

impl App {
    /// Sends the audience's ratings, visits and requests for lists through the API, for ever.
    pub fn play(&self, mut audience: Audience) -> impl Future<Output = ()> + use<> {
        let (app, api) = (self.clone(), TowerToHyperService::new(self.router()));
        self.shift.get_or_init(Notify::new);
        async move {
            let send = async |method: &str, path: &str, body: String| {
                let request = Request::builder().method(method).uri(path).extension(Caller::Key(Role::Write));
                let Ok(response) = api.call(request.body(Body::from(body)).ok()?).await;
                serde_json::from_slice::<Value>(&to_bytes(response.into_body(), usize::MAX).await.ok()?).ok()
            };
            let post_events = async |events: Vec<Interaction>, list: &Value| {
                let row = |event: &Interaction| json!({"user": event.user, "item": event.item, "kind": event.kind, "value": event.value, "recommendation": list});
                send("POST", "/interactions", Value::from_iter(events.iter().map(row)).to_string()).await;
            };
            for beats in [HEAD_START].into_iter().chain(std::iter::repeat(1)) {
                if app.shift.get().is_some_and(|shift| shift.notified().now_or_never().is_some()) {
                    audience.shift();
                }
                // With its time, a rating counts even if it repeats an earlier value.
                let row = |row: Rating| json!({"user": row.user, "item": row.item, "rating": row.value, "timestamp": Time::now()});
                let rows: Value = (0..beats).flat_map(|_| audience.ratings()).map(row).collect();
                send("POST", "/ratings", rows.to_string()).await;
                for _ in 0..LISTS_A_BEAT {
                    send("GET", &format!("/recommend/{}", audience.visitor()), String::new()).await;
                }
                let (shopper, views) = audience.shopper();
                post_events(views, &Value::Null).await;
                let list = send("GET", &format!("/recommend/{}?scenario=home&record=true", shopper.id), String::new())
                    .await
                    .unwrap_or_default();
                let shown = list["items"].as_array().into_iter().flatten().filter_map(|listed| listed["item"].as_str());
                let bought = audience.purchases(&shopper, &Vec::from_iter(shown.map(Id::trusted)));
                if !bought.is_empty() {
                    post_events(bought, &list["id"]).await;
                }
                tokio::time::sleep(BEAT).await;
            }
        }
    }
}

pub fn offer(app: &App, role: Option<Role>) -> Html {
    html! {
        @if app.shift.get().is_some() {
            form.demo method="post" action="/dashboard/shift" {
                p { "All of this demo is made up. Turn everyone's taste around to watch the alarm fire and the model recover." }
                button #shift disabled[role < Some(Role::Admin)] { "Shift tastes" }
            }
        }
    }
}

pub(super) async fn shift(_: AdminKey, State(app): State<App>) -> Result<Redirect> {
    app.shift.get().ok_or_else(|| Error::new("not_found", "only the demo can shift tastes"))?.notify_one();
    Ok(Redirect::to(HEALTH))
}
