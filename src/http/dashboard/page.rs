//! The frame of every page, and the parts that several share.

use maud::{DOCTYPE, Html, html};

use super::{EXPERIMENTS, EXPLORE, HEALTH, MODELS, words};
use crate::http::{App, Error, access::Role};

pub struct Page<'a> {
    pub app: &'a App,
    /// Missing for someone who has not signed in.
    pub role: Option<Role>,
    pub title: &'a str,
}

impl Page<'_> {
    pub fn with(&self, content: Html) -> Html {
        let tabs = [
            ("Health", HEALTH, Role::Metrics),
            ("Models", MODELS, Role::Read),
            ("Explore", EXPLORE, Role::Read),
            ("Experiments", EXPERIMENTS, Role::Read),
        ];
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Tastemaker" }
                    link rel="icon" href="/dashboard/icon.svg";
                    link rel="stylesheet" href="/dashboard/style.css";
                    script type="module" src="/dashboard/live.js" {}
                }
                body {
                    header {
                        a.brand href=(HEALTH) { img src="/dashboard/icon.svg" alt="" width="24" height="24"; "Tastemaker" }
                        nav aria-label="Pages" {
                            @for (name, path, least) in tabs {
                                @if self.role >= Some(least) { a href=(path) aria-current=[(name == self.title).then_some("page")] { (name) } }
                            }
                            a href="/docs/" { "API" }
                        }
                        @if let Some(role) = self.role.filter(|_| !self.app.access.is_open()) {
                            form.account method="post" action="/dashboard/sign-out" {
                                span.muted { (role.name()) " key" } button { "Sign out" }
                            }
                        }
                    }
                    p #stale .notice.bad role="alert" hidden { "The server is not answering, so this page is out of date." }
                    p #paused .notice.warn role="status" hidden { "Updates are paused while text is selected." }
                    main { (content) }
                }
            }
        }
    }

    /// What an empty store shows.
    pub fn first_steps(&self) -> Html {
        let key = if self.app.access.is_open() { "" } else { " -H \"Authorization: Bearer $KEY\"" };
        html! {
            section.card.steps {
                h1 { "This store has no ratings or interactions yet" }
                p.muted { "It trains its first model by itself as soon as it has some." }
                h2 { "Import your files" }
                p { "Run this with the same database as the server. It reads CSV, JSON and Parquet, and finds the columns by name." }
                pre { "tastemaker import --ratings ratings.csv --items products.csv\ntastemaker import --interactions orders.csv" }
                h2 { "Or post ratings as they come" }
                pre { "curl localhost:8080/ratings" (key) " -H 'Content-Type: application/json' \\\n  -d '{\"user\": \"42\", \"item\": \"7\", \"rating\": 5}'" }
                h2 { "Or look around with made-up data first" }
                pre { "tastemaker demo --listen 127.0.0.1:8081" }
            }
        }
    }
}

pub fn failure(app: &App, role: Option<Role>, error: &Error) -> Html {
    let title = error.status().canonical_reason().unwrap_or("Error");
    Page { app, role: role.or(app.access.is_open().then_some(Role::Admin)), title }.with(html! {
        section.card.narrow {
            h1 { (title) }
            p { (words::sentence(&error.message)) }
            a href=(HEALTH) { "Back to the dashboard" }
        }
    })
}

/// Stands where a part of a page would be.
pub fn unreadable(what: &str) -> Html {
    html! { p.notice.warn role="status" { (what) " cannot be read while the database is down. This page recovers by itself." } }
}

pub fn figures(named: impl IntoIterator<Item = (impl maud::ToHtml, String)>) -> Html {
    html! { dl.figures { @for (name, figure) in named { div { dt { (name) } dd { (figure) } } } } }
}
