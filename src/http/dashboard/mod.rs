//! The dashboard: pages made on the server, from the API's own handlers and under its access rules.

mod chart;
mod demo;
mod experiments;
mod explore;
mod health;
mod lists;
mod models;
mod page;
mod scenarios;
mod session;
mod view;
mod words;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};

use super::{App, Error, access::Caller};

const HEALTH: &str = "/";
const MODELS: &str = "/dashboard/models";
const EXPLORE: &str = "/dashboard/explore";
const EXPERIMENTS: &str = "/dashboard/experiments";
const SCENARIO: &str = "/dashboard/scenario";
const SIGN_IN: &str = "/dashboard/sign-in";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(app: &App) -> Router<App> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route(HEALTH, get(health::page))
        .route(MODELS, get(models::page))
        .route(EXPLORE, get(explore::page))
        .route(EXPERIMENTS, get(experiments::page).post(experiments::start))
        .route("/dashboard/stop", post(experiments::stop))
        .route(SCENARIO, get(scenarios::page).post(scenarios::save))
        .route(SIGN_IN, get(session::page).post(session::sign_in))
        .route("/dashboard/sign-out", post(session::sign_out))
        .route("/dashboard/rate", post(explore::rate))
        .route("/dashboard/train", post(models::train))
        .route("/dashboard/pin/{version}", post(models::pin))
        .route("/dashboard/release/{version}", post(models::release))
        .route("/dashboard/shift", post(demo::shift))
        .route("/dashboard/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/dashboard/live.js", asset("text/javascript", include_str!("assets/live.js")))
        .route("/dashboard/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route_layer(from_fn_with_state(app.clone(), around))
}

pub fn owns(route: &str) -> bool {
    route == HEALTH || route.starts_with("/dashboard/")
}

/// Turns a session into a caller, and an error into a page.
async fn around(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let role = session::role(&app, request.headers());
    role.map(|role| request.extensions_mut().insert(Caller::Key(role)));
    let mut response = match request.method().is_safe() || is_from_here(request.headers()) {
        true => next.run(request).await,
        false => Error::new("forbidden", "the form was sent from another site").into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response = Redirect::to(SIGN_IN).into_response();
    } else if let Some(error) = response.extensions().get::<Error>() {
        response = (error.status(), page::failure(&app, role, error)).into_response();
    }
    // Under a stricter referrer policy, forms would be sent with no Origin to check.
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A cookie goes along with a form from any port or sibling of this host, so it proves nothing about the sender.
fn is_from_here(headers: &HeaderMap) -> bool {
    let sent = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (sent("sec-fetch-site"), sent("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == sent("host")),
        (None, None) => true,
    }
}
