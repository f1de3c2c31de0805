//! What happens around every request: its id, the guard of a keyless server, its time limit, its metrics and its log line.

use std::{net::IpAddr, panic::AssertUnwindSafe, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderName, HeaderValue, Method, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;

use super::{App, Error, Result, dashboard};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const PROBES: [&str; 3] = ["/metrics", "/healthz", "/readyz"];
const METHODS: [Method; 7] =
    [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD, Method::OPTIONS];

pub(super) async fn around(State(app): State<App>, request: Request, next: Next) -> Response {
    let (started, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let method = METHODS.into_iter().find(|known| known == request.method());
    let plain = |id: &&HeaderValue| {
        (1..=128).contains(&id.len())
            && id.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:=".contains(byte))
    };
    let id = request.headers().get(REQUEST_ID).filter(plain).cloned().unwrap_or_else(|| rand::random::<u64>().into());
    let answer = async {
        keep_web_pages_out(&app, &request)?;
        let answer = tokio::time::timeout(
            app.limits().request_time.unsigned_abs(),
            AssertUnwindSafe(next.run(request)).catch_unwind(),
        )
        .await;
        let late = |_| {
            Error::new(
                "outcome_unknown",
                "the request took longer than limits.request_time; a write may or may not be stored, and is safe to repeat",
            )
        };
        answer.map_err(late)?.map_err(|_| Error::new("internal", "the request failed; the server's log has the cause"))
    };
    let mut response = answer.await.into_response();
    let (route, method) =
        (route.as_ref().map_or("unmatched", MatchedPath::as_str), method.as_ref().map_or("other", Method::as_str));
    let (status, duration) = (response.status(), started.elapsed());
    app.service.metrics.count_request(route, method, status.as_str(), duration);
    if !dashboard::owns(route) && !PROBES.contains(&route) {
        app.service.metrics.traffic.count_request(duration);
    }
    // The route's template, since a path or a header may hold an id or a key.
    match status.as_u16() {
        500 => tracing::error!(request_id = id.to_str().ok(), method, route, status = 500, ?duration, "failed"),
        status => tracing::debug!(request_id = id.to_str().ok(), method, route, status, ?duration, "answered"),
    }
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A browser would carry any page's request to loopback, and with DNS rebinding let the page read the answer.
fn keep_web_pages_out(app: &App, request: &Request) -> Result<()> {
    if !app.access.is_open() {
        return Ok(());
    }
    let sent = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let is_local = |host: &str| host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()));
    let host = sent(header::HOST);
    let is_ours = |origin: &str| {
        origin.strip_prefix("http://").is_some_and(|origin| Some(origin) == host)
            || app.access.settings.origins.iter().any(|listed| listed == origin)
    };
    if host.is_none_or(is_local) && sent(header::ORIGIN).is_none_or(is_ours) {
        return Ok(());
    }
    Err(Error::new(
        "forbidden",
        "with no key set, the Host must be localhost and the Origin this server or one of access.origins",
    ))
}
