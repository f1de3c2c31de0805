//! The Explore page: one user's list with what lies behind it, or one item's neighbours.

use axum::{
    extract::State,
    response::{Html, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    EXPLORE,
    lists::{Rows, describe},
    page::Page,
    view::View,
    words,
};
use crate::{
    dataset::{ItemIx, UserIx},
    domain::{Edit, Id, Invalid, Rating, quoted},
    engine::Engine,
    http::{
        App, Error, Result,
        access::{Caller, ReadKey, Role, WriteKey},
        extract::{Form, Params},
        routes::{list_items::List, listing::Listing},
    },
    recommend::Likeness,
    steering::{Parameters, Wanted},
};

const SHOWN: usize = 10;

struct Explorer<'a> {
    app: &'a App,
    caller: &'a Caller,
    view: &'a View,
}

pub async fn page(
    ReadKey(caller): ReadKey,
    State(app): State<App>,
    Params(view): Params<View>,
) -> Result<Html<String>> {
    let page = Page { app: &app, role: caller.role(), title: "Explore" };
    if app.service.read().engine.state.counts().items == 0 {
        return Ok(page.with(page.first_steps()));
    }
    let explorer = Explorer { app: &app, caller: &caller, view: &view };
    let content = match (view.user.is_empty(), view.item.is_empty(), view.title.is_empty()) {
        (false, ..) => explorer.user().await?,
        (_, false, _) => explorer.item().await?,
        (.., false) => explorer.search(None).await,
        _ => explorer.start().await?,
    };
    Ok(page.with(html! {
        div.stack {
            div.heading {
                h1 { "Explore" }
                div.finders {
                    form action=(EXPLORE) { input #user name="user" aria-label="User id" placeholder="User id" value=(view.user) required; button { "Find user" } }
                    form action=(EXPLORE) {
                        input #title name="title" aria-label="Item title or id" placeholder="Item title or id" value=[view.user.is_empty().then_some(&view.title)] required;
                        button { "Find item" }
                    }
                }
            }
            (content)
        }
    }))
}

impl Explorer<'_> {
    async fn list(&self, listing: Listing) -> Result<List> {
        let parameters = Parameters {
            with: Vec::from_iter(Some(self.view.with.trim().to_owned()).filter(|with| !with.is_empty())),
            model: Some(self.view.model),
            attributes: Some(Wanted::All(true)),
            explain: Some(listing.user.is_some()),
            ..Parameters::default()
        };
        Listing { parameters, ..listing }.answer(self.app, self.caller).await
    }

    async fn start(&self) -> Result<Markup> {
        let popular = self.list(Listing::default()).await?;
        let engine = &self.app.service.read().engine;
        Ok(html! {
            div.split {
                section.card { h2 { "Popular now" } p.muted { "What a stranger is shown." } (Rows::plain(self.view).of(&popular)) }
                section.card {
                    h2 { "Some active users" }
                    (people(engine, engine.state.users().take(SHOWN).map(|user| (user, words::counted(engine.state.user(user).ratings.len(), "rating")))))
                }
            }
        })
    }

    async fn user(&self) -> Result<Markup> {
        let (view, id) = (self.view, Id::new(&self.view.user, self.app.limits())?);
        let list = self.list(Listing { user: Some(id.clone()), ..Listing::default() }).await;
        let scale = (self.caller.role() >= Some(Role::Write)).then(|| self.app.service.read().engine.state.scale);
        let was = list.iter().flat_map(|list| &list.items).map(|listed| listed.item.to_string()).collect();
        let after_rating = View { was, title: String::new(), ..view.clone() };
        let rows = Rows { view, rating: scale.map(|scale| (scale, &after_rating)) };
        let found = if view.title.is_empty() { Markup::default() } else { self.search(Some(&rows)).await };
        let engine = &self.app.service.read().engine;
        let user = engine.state.find_user(&id);
        Ok(html! {
            div.split {
                div.stack {
                    (found)
                    section #list .card {
                        div.heading {
                            div {
                                h2 { "List for user " (id) }
                                @if let Ok(list) = &list {
                                    p.muted { "Based on " (list.basis.name()) @if let Some(version) = list.model_version { ", by version " (version) } "." }
                                }
                            }
                            form action=(EXPLORE) {
                                input type="hidden" name="user" value=(id);
                                select name="model" aria-label="Model" { @for name in engine.ratings.model.names() { option selected[name == view.model] { (name) } } }
                                input #with name="with" aria-label="Filter" placeholder="Filter, as name:value" value=(view.with);
                                button { "Apply" }
                            }
                        }
                        @if !view.was.is_empty() { p.notice.good role="status" { "The rating is stored, and the list has learned from it." } }
                        @match &list {
                            Ok(list) => (rows.of(list)),
                            Err(error) => p.notice.bad role="alert" { (words::sentence(&error.message)) },
                        }
                    }
                }
                div.stack {
                    section.card {
                        h2 { "Ratings" }
                        @match user {
                            Some(user) => (ratings(engine, user)),
                            None => p.muted { "The store has no such user, so this is what a stranger is shown." },
                        }
                        @if scale.is_some() {
                            form action=(EXPLORE) {
                                input type="hidden" name="user" value=(id);
                                input name="title" aria-label="Title of an item to rate" placeholder="Rate another title" required;
                                button { "Find" }
                            }
                        }
                    }
                    @if let Some(user) = user { (circle(engine, user)) }
                }
            }
        })
    }

    async fn item(&self) -> Result<Markup> {
        let id = Id::new(&self.view.item, self.app.limits())?;
        let neighbours = self.list(Listing { like: Some((id.clone(), Likeness::Blend)), ..Listing::default() }).await?;
        let engine = &self.app.service.read().engine;
        let index = engine.state.find_item(&id).ok_or_else(|| Error::not_found("item", &id))?;
        let item = engine.state.item(index);
        Ok(html! {
            div.split {
                section.card {
                    h2 { "Like " (name(engine, index)) }
                    p.muted { "Based on " (neighbours.basis.name()) "." @if engine.state.counts().ratings > 0 { " The rating is what an average user would give." } }
                    (Rows::plain(self.view).of(&neighbours))
                }
                section.card {
                    h2 { "Item " (id) }
                    ul.pairs {
                        li { span.muted { "ratings" } span { (words::count(item.raters.len())) } }
                        @for (name, value) in item.attributes.to_map() { li { span.muted { (name) } span { (describe([&value])) } } }
                    }
                }
            }
        })
    }

    async fn search(&self, rows: Option<&Rows<'_>>) -> Markup {
        let (text, mut found) = (self.view.title.trim(), Vec::new());
        let look = |&first: &usize| self.app.service.read().engine.state.search_titles(text, first, SHOWN, &mut found);
        self.app.at_length(|| std::iter::successors(Some(0), look).for_each(drop)).await;
        let engine = &self.app.service.read().engine;
        let found: Vec<_> = found.iter().filter_map(|id| engine.state.find_item(id)).collect();
        html! {
            section #found .card {
                h2 { "Items that match " (quoted(text)) }
                @if found.is_empty() { p.blank { "No title holds those words" } }
                ol.items {
                    @for item in found {
                        li {
                            div {
                                a href=(View::of_item(engine.state.item_id(item))) { (name(engine, item)) }
                                small { (words::counted(engine.state.item(item).raters.len(), "rating")) }
                            }
                            @if let Some(rows) = rows { (rows.buttons(engine.state.item_id(item), name(engine, item))) }
                        }
                    }
                }
            }
        }
    }
}

fn name(engine: &Engine, item: ItemIx) -> &str {
    engine.state.item(item).title.as_deref().unwrap_or(engine.state.item_id(item).as_str())
}

fn ratings(engine: &Engine, user: UserIx) -> Markup {
    let ratings = engine.state.user(user).ratings.iter();
    html! {
        p.muted { (words::counted(ratings.len(), "rating")) @if ratings.len() > SHOWN { ", of which these are the latest" } "." }
        ul.pairs {
            @for entry in ratings.rev().take(SHOWN) {
                @let item = ItemIx(entry.other);
                li { a href=(View::of_item(engine.state.item_id(item))) { (name(engine, item)) } b { (words::short(engine.state.scale.to_rating(entry.stars), 2)) } }
            }
        }
    }
}

fn circle(engine: &Engine, user: UserIx) -> Markup {
    let trusts = engine.state.user(user).trusts.iter();
    let trusted =
        trusts.map(|edge| (UserIx(edge.to), format!("trusted, weight {}", words::short(edge.weight.into(), 2))));
    let mut similar = engine.ratings.similar_users.of(user);
    similar.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let similar = similar.into_iter().map(|other| (UserIx(other.to), "rates the same items".into()));
    html! {
        section.card {
            h2 { "Circle" }
            p.muted { "Whose opinions count for this user. They trust " (words::counted(trusted.len(), "user")) "." }
            (people(engine, trusted.take(SHOWN / 2).chain(similar).take(SHOWN)))
        }
    }
}

fn people(engine: &Engine, users: impl Iterator<Item = (UserIx, String)>) -> Markup {
    html! {
        ul.pairs {
            @for (user, note) in users {
                li { a href=(View::of_user(engine.state.user_id(user))) { "User " (engine.state.user_id(user)) } span.muted { (note) } }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Vote {
    item: String,
    rating: f64,
}

pub async fn rate(
    WriteKey(caller): WriteKey,
    State(app): State<App>,
    Params(view): Params<View>,
    Form(vote): Form<Vote>,
) -> Result<Redirect> {
    let (user, item) = (Id::new(&view.user, app.limits())?, Id::new(&vote.item, app.limits())?);
    let value = { app.service.read().engine.state.scale }.check(vote.rating)?;
    if app.write(&caller, vec![Edit::Rate(Rating { user, item, value, time: None })]).await?.ignored > 0 {
        return Err(
            Invalid::new("user_deleted", "the rating was not stored, since this user was deleted lately").into()
        );
    }
    Ok(Redirect::to(&format!("{}#list", view.address())))
}
