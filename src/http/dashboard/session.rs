//! Signing in. The cookie holds no key, but a token signed with one, so every replica knows it until that key is withdrawn.

use axum::{
    extract::State,
    http::{HeaderMap, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use maud::html;
use serde::{Deserialize, Serialize};

use super::{HEALTH, SIGN_IN, page::Page};
use crate::{
    domain::Time,
    http::{
        App, Error, Result,
        access::{Access, Role},
        extract::Form,
    },
};

const COOKIE: &str = "tastemaker_session";
const SECONDS: i64 = 12 * 3600;

#[derive(Serialize, Deserialize)]
struct Session {
    exp: i64,
}

pub fn role(app: &App, headers: &HeaderMap) -> Option<Role> {
    let cookies = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    let (_, token) = cookies.filter_map(|cookie| cookie.trim().split_once('=')).find(|(name, _)| *name == COOKIE)?;
    app.access.best_role(|digest| {
        DecodingKey::from_secret(digest)
            .is_ok_and(|key| jsonwebtoken::decode::<Session>(token, &key, &Validation::default()).is_ok())
    })
}

fn form(app: &App, refused: bool) -> Html<String> {
    Page { app, role: None, title: "Sign in" }.with(html! {
        form.card.narrow method="post" action=(SIGN_IN) {
            h1 { "Sign in" }
            p.muted { "Use one of this service's keys. The dashboard lets you do what that key may do." }
            @if refused { p.notice.bad role="alert" { "That key is not known here." } }
            // Password managers file a password under a name.
            input name="username" value="tastemaker" autocomplete="username" hidden;
            label { "Key" input #key type="password" name="key" autocomplete="current-password" required autofocus; }
            button.primary { "Sign in" }
        }
    })
}

pub async fn page(State(app): State<App>) -> Response {
    if app.access.is_open() { Redirect::to(HEALTH).into_response() } else { form(&app, false).into_response() }
}

#[derive(Deserialize)]
pub struct SignIn {
    key: String,
}

pub async fn sign_in(
    State(app): State<App>,
    headers: HeaderMap,
    Form(SignIn { key }): Form<SignIn>,
) -> Result<Response> {
    if app.access.role_of(key.trim()).is_none() {
        return Ok(form(&app, true).into_response());
    }
    let session = Session { exp: Time::now().0 / 1000 + SECONDS };
    let token = EncodingKey::from_secret(&Access::digest(key.trim()))
        .and_then(|key| jsonwebtoken::encode(&Header::default(), &session, &key));
    let token = token.map_err(|error| Error::new("internal", error.to_string()))?;
    let over_tls = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    Ok(leave_with(&token, SECONDS, over_tls, HEALTH))
}

pub async fn sign_out() -> Response {
    leave_with("", 0, false, SIGN_IN)
}

fn leave_with(token: &str, seconds: i64, over_tls: bool, next: &str) -> Response {
    let secure = if over_tls { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={token}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
