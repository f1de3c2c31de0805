//! Signing in. The cookie holds no key, but a token signed with one, so every replica knows it until that key is withdrawn.

use axum::{
    extract::State,
    http::{HeaderMap, HeaderName, header, uri::PathAndQuery},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, CookieBuilder, SameSite, time::Duration};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use maud::{Html, html};
use serde::{Deserialize, Serialize};

use super::{HEALTH, SIGN_IN, page::Page};
use crate::{
    domain::Time,
    http::{
        App, Error, Result,
        access::{Access, Role},
        extract::{Form, Params},
    },
};

const SESSION: &str = "session";
const SECONDS: i64 = 12 * 3600;

#[derive(Serialize, Deserialize)]
struct Session {
    exp: i64,
}

/// Cookies are shared by all ports of a host, so each store's have names of their own.
pub fn cookie_name(app: &App, purpose: &str) -> String {
    format!("tastemaker_{purpose}_{:08x}", app.service.read().engine.signer.fingerprint())
}

pub fn cookie_value(app: &App, purpose: &str, headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let name = cookie_name(app, purpose);
    Some(lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name)?.value().into())
}

pub fn set_cookie(cookie: CookieBuilder) -> [(HeaderName, String); 1] {
    [(header::SET_COOKIE, cookie.path("/").http_only(true).same_site(SameSite::Lax).to_string())]
}

/// The page that was asked for, to go on to after signing in.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Onward {
    next: String,
}

impl Onward {
    /// Anything but a page of the dashboard would let a link send someone elsewhere.
    fn address(&self) -> &str {
        let is_ours = self
            .next
            .parse::<PathAndQuery>()
            .is_ok_and(|address| super::owns(address.path()) && address.as_str() == self.next);
        if is_ours && self.next.is_ascii() { &self.next } else { HEALTH }
    }
}

pub fn send_to_sign_in(asked: Option<PathAndQuery>) -> Redirect {
    let onward = asked.map(|asked| Onward { next: asked.to_string() }).filter(|onward| onward.next != HEALTH);
    let query = onward.and_then(|onward| serde_html_form::to_string(onward).ok());
    Redirect::to(&query.map_or(SIGN_IN.into(), |query| format!("{SIGN_IN}?{query}")))
}

pub fn role(app: &App, headers: &HeaderMap) -> Option<Role> {
    let token = &cookie_value(app, SESSION, headers)?;
    app.access.best_role(|digest| {
        DecodingKey::from_secret(digest)
            .is_ok_and(|key| jsonwebtoken::decode::<Session>(token, &key, &Validation::default()).is_ok())
    })
}

fn form(app: &App, onward: &Onward, refused: bool) -> Html {
    Page { app, role: None, title: "Sign in" }.with(html! {
        form.card.narrow method="post" action=(SIGN_IN) {
            h1 { "Sign in" }
            p.muted { "Use one of this service's keys. The dashboard lets you do what that key may do." }
            @if refused { p.notice.bad role="alert" { "That key is not known here." } }
            // Password managers file a password under a name.
            input name="username" value="tastemaker" autocomplete="username" hidden;
            label { "Key" input #key type="password" name="key" autocomplete="current-password" required autofocus; }
            input type="hidden" name="next" value=(onward.address());
            button.primary { "Sign in" }
        }
    })
}

pub(super) async fn page(State(app): State<App>, Params(onward): Params<Onward>) -> Response {
    if app.access.is_open() { Redirect::to(HEALTH).into_response() } else { form(&app, &onward, false).into_response() }
}

#[derive(Deserialize)]
pub struct SignIn {
    key: String,
    #[serde(default)]
    next: String,
}

pub(super) async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Form(SignIn { key, next }): Form<SignIn>,
) -> Result<Response> {
    let onward = Onward { next };
    if app.access.role_of(key.trim()).is_none() {
        return Ok(form(&app, &onward, true).into_response());
    }
    let session = Session { exp: Time::now().0 / 1000 + SECONDS };
    let token = EncodingKey::from_secret(&Access::digest(key.trim()))
        .and_then(|key| jsonwebtoken::encode(&Header::default(), &session, &key));
    let token = token.map_err(|error| Error::new("internal", error.to_string()))?;
    let over_tls = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Ok(leave_with(
        Cookie::build((cookie_name(&app, SESSION), token)).max_age(Duration::seconds(SECONDS)).secure(over_tls),
        onward.address(),
    ))
}

pub(super) async fn sign_out(State(app): State<App>) -> Response {
    leave_with(Cookie::build(cookie_name(&app, SESSION)).removal(), SIGN_IN)
}

fn leave_with(cookie: CookieBuilder, next: &str) -> Response {
    (set_cookie(cookie), Redirect::to(next)).into_response()
}
