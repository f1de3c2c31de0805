//! The dashboard: pages made on the server, from the API's own handlers and under its access rules.

mod chart;
mod demo;
mod experiments;
mod explore;
mod filters;
mod health;
mod lists;
mod models;
mod page;
mod quality;
mod rating;
mod scenarios;
mod search;
mod session;
mod verdict;
mod view;
mod words;

use std::time::Duration;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};

use tower_http::{csrf::CsrfLayer, set_header::SetResponseHeaderLayer};

pub use session::role as session_role;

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
    let always = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    Router::new()
        .route(HEALTH, get(health::page))
        .route(MODELS, get(models::page))
        .route(EXPLORE, get(explore::page))
        .route(EXPERIMENTS, get(experiments::page).post(experiments::start))
        .route("/dashboard/stop", post(experiments::stop))
        .route(SCENARIO, get(scenarios::page).post(scenarios::save))
        .route(SIGN_IN, get(session::page).post(session::sign_in))
        .route("/dashboard/sign-out", post(session::sign_out))
        .route("/dashboard/rate", post(rating::rate))
        .route("/dashboard/train", post(models::train))
        .route("/dashboard/pin/{version}", post(models::pin))
        .route("/dashboard/release/{version}", post(models::release))
        .route("/dashboard/shift", post(demo::shift))
        .route("/dashboard/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/dashboard/live.js", asset("text/javascript", include_str!("assets/live.js")))
        .route("/dashboard/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        // A cookie goes along with a form from any port or sibling of this host, so it proves nothing about the sender.
        .route_layer(CsrfLayer::new().with_rejection_response(|_| {
            Error::new("forbidden", "the form was sent from another site").into_response()
        }))
        .route_layer(from_fn_with_state(app.clone(), around))
        .route_layer(always(header::CONTENT_SECURITY_POLICY, POLICY))
        // Under a stricter policy, forms would be sent with no Origin to check.
        .route_layer(always(header::REFERRER_POLICY, "same-origin"))
        .route_layer(always(header::CACHE_CONTROL, "no-store"))
}

/// A file that is built into the binary.
pub fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<App> {
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

pub fn owns(route: &str) -> bool {
    route == HEALTH || route.starts_with("/dashboard/")
}

/// Turns a session into a caller, and an error into a page.
async fn around(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let role = session::role(&app, request.headers());
    role.map(|role| request.extensions_mut().insert(Caller::Key(role)));
    // A form cannot be sent again, so signing in leads back to its page.
    let page = match request.method().is_safe() {
        true => Some(request.uri().clone()),
        false => request.headers().get(header::REFERER).and_then(|page| Uri::try_from(page.as_bytes()).ok()),
    };
    let asked = page.and_then(|page| page.into_parts().path_and_query);
    // Behind one address, the page after an action may come from another replica than took the action.
    if (role.is_some() || app.access.is_open()) && !request.uri().path().contains('.') {
        app.service.catch_up(Duration::from_secs(1)).await;
    }
    let response = next.run(request).await;
    match response.extensions().get::<Error>() {
        _ if response.status() == StatusCode::UNAUTHORIZED => session::send_to_sign_in(asked).into_response(),
        Some(error) => (error.status(), page::failure(&app, role, error)).into_response(),
        None => response,
    }
}
