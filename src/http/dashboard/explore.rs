//! The Explore page: one user's list with what lies behind it, or one item's neighbours.

use std::time::Duration;

use axum::{extract::State, http::HeaderMap, response::IntoResponse};
use maud::{Html, html};

use super::{
    EXPLORE,
    filters::Terms,
    lists::{Rows, describe, name},
    page::Page,
    rating::{Ballot, Receipt},
    search,
    view::View,
    words,
};
use crate::{
    dataset::{ItemIx, UserIx},
    domain::Id,
    engine::Engine,
    http::{
        App, Error, Result,
        access::{Caller, ReadKey, Role},
        extract::Params,
        routes::{list_items::List, listing::Listing},
    },
    recommend::Likeness,
    steering::{Parameters, Wanted},
};

const SHOWN: usize = 10;
/// Of each value on an item's own page.
const VALUE_LETTERS: usize = 400;
/// How long the page after a rating waits for it, since another replica may have taken it.
const RATING_PATIENCE: Duration = Duration::from_secs(10);

struct Explorer<'a> {
    app: &'a App,
    caller: &'a Caller,
    view: &'a View,
}

pub(super) async fn page(
    ReadKey(caller): ReadKey,
    State(app): State<App>,
    headers: HeaderMap,
    Params(view): Params<View>,
) -> Result<impl IntoResponse> {
    let page = Page { app: &app, role: caller.role(), title: "Explore" };
    if app.service.read().engine.state.counts().items == 0 {
        return Ok((None, page.with(page.first_steps())));
    }
    let view = view.tidied(&app.service.read().engine.state);
    let (explorer, receipt) =
        (Explorer { app: &app, caller: &caller, view: &view }, Receipt::sent(&app, &headers, &view.user));
    let content = match (view.user.is_empty(), view.item.is_empty(), view.title.is_empty()) {
        (false, ..) => explorer.user(receipt.as_ref()).await?,
        (_, false, _) => explorer.item().await?,
        (.., false) => search::card(&app, &view, None).await,
        _ => explorer.start().await?,
    };
    let page = page.with(html! {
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
    });
    Ok((receipt.map(|_| Receipt::removal(&app)), page))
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

    async fn start(&self) -> Result<Html> {
        let popular = self.list(Listing::default()).await?;
        let engine = &self.app.service.read().engine;
        Ok(html! {
            div.split {
                section.card { h2 { "Popular now" } p.muted { "What a stranger is shown." } (Rows::default().of(&popular)) }
                section.card {
                    h2 { "Some active users" }
                    (people(engine, engine.state.users().take(SHOWN).map(|user| (user, row_counts(engine, user)))))
                }
            }
        })
    }

    async fn user(&self, receipt: Option<&Receipt>) -> Result<Html> {
        let (view, id) = (self.view, Id::new(&self.view.user, self.app.limits())?);
        let has_learned = receipt.is_some() && self.app.service.catch_up(RATING_PATIENCE).await;
        let list = self.list(Listing { user: Some(id.clone()), ..Listing::default() }).await;
        let ballot = {
            let state = &self.app.service.read().engine.state;
            // In a store of interactions alone, one rating would set a scale and start the rating models.
            let has_use_for_ratings = state.counts().ratings > 0 || state.counts().interactions == 0;
            (self.caller.role() >= Some(Role::Write) && has_use_for_ratings).then(|| Ballot {
                scale: state.scale,
                view: View { title: String::new(), skip: None, ..view.clone() },
                receipt: Receipt::new(&id, list.iter().flat_map(|list| &list.items).map(|listed| &listed.item)),
                is_known: state.find_owner(&id).is_some(),
            })
        };
        let rows = Rows { ballot: ballot.as_ref(), receipt };
        let found =
            if view.title.is_empty() { Html::default() } else { search::card(self.app, view, rows.ballot).await };
        let terms = self.app.scan(true, |live| Terms::of(&live.engine.state)).await;
        let engine = &self.app.service.read().engine;
        let user = engine.state.find_owner(&id);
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
                                @if engine.ratings.model.has_ratings() {
                                    select name="model" aria-label="Model" { @for name in engine.ratings.model.names() { option selected[name == view.model] { (name) } } }
                                }
                                input #with name="with" list="terms" autocomplete="off" aria-label="Filter" placeholder="Filter, as name:value" value=(view.with);
                                button { "Apply" }
                            }
                        }
                        (terms.draw(view))
                        @if has_learned {
                            p.notice.good role="status" { "The rating is stored, and the list has learned from it." }
                        } @else if receipt.is_some() {
                            p.notice.plain role="status" { "The rating is stored, but this page may not show it yet." }
                        }
                        @match &list {
                            Ok(list) => (rows.of(list)),
                            Err(error) => p.notice.bad role="alert" { (words::sentence(&error.message)) },
                        }
                    }
                }
                div.stack {
                    section.card {
                        h2 { "History" }
                        @match user {
                            Some(user) => (history(engine, user)),
                            None => p.muted { "The store has no such user, so this is what a stranger is shown." @if ballot.is_some() { " A rating would create them." } },
                        }
                        @if ballot.is_some() {
                            form action=(EXPLORE) {
                                input type="hidden" name="user" value=(id);
                                input name="title" aria-label="Title of an item to rate" placeholder="Rate another title" required;
                                button { "Find" }
                            }
                        }
                    }
                    @if let Some(user) = user.filter(|_| engine.state.counts().ratings + engine.state.counts().edges > 0) { (circle(engine, user)) }
                }
            }
        })
    }

    async fn item(&self) -> Result<Html> {
        let id = Id::new(&self.view.item, self.app.limits())?;
        let neighbours = self.list(Listing { like: Some((id.clone(), Likeness::Blend)), ..Listing::default() }).await?;
        let engine = &self.app.service.read().engine;
        let index = engine.state.find_item(&id).ok_or_else(|| Error::not_found("item", &id))?;
        let item = engine.state.item(index);
        Ok(html! {
            div.split {
                section.card {
                    h2 { "Like " (name(&engine.state, index)) }
                    p.muted { "Based on " (neighbours.basis.name()) "." @if engine.state.counts().ratings > 0 { " The rating is what an average user would give." } }
                    (Rows::default().of(&neighbours))
                }
                section.card {
                    h2 { "Item " (id) }
                    ul.pairs {
                        li { span.muted { "has had" } span { (words::item_rows(item)) } }
                        @for (name, value) in item.attributes.to_map() { li { span.muted { (name) } span { (describe([&value], VALUE_LETTERS)) } } }
                    }
                }
            }
        })
    }
}

fn row_counts(engine: &Engine, user: UserIx) -> String {
    let user = engine.state.user(user);
    words::rows(user.ratings.len(), (user.events.len(), "interaction"))
}

fn history(engine: &Engine, user: UserIx) -> Html {
    let (state, rows) = (&engine.state, engine.state.user(user));
    let ratings = rows
        .ratings
        .iter()
        .rev()
        .take(SHOWN)
        .map(|entry| (entry.time, ItemIx(entry.other), words::short(state.scale.to_rating(entry.stars), 2)));
    let events =
        rows.events.iter().rev().take(SHOWN).map(|event| (event.time, event.item, state.kind_name(event).to_string()));
    let mut latest = Vec::from_iter(ratings.chain(events));
    latest.sort_by_key(|&(time, ..)| std::cmp::Reverse(time));
    html! {
        p.muted { (words::sentence(&row_counts(engine, user))) @if rows.ratings.len() + rows.events.len() > SHOWN { " These are the latest." } }
        ul.pairs {
            @for (_, item, what) in latest.into_iter().take(SHOWN) {
                li { a href=(View::of_item(state.item_id(item))) { (name(state, item)) } b { (what) } }
            }
        }
    }
}

fn circle(engine: &Engine, user: UserIx) -> Html {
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

fn people(engine: &Engine, users: impl Iterator<Item = (UserIx, String)>) -> Html {
    html! {
        ul.pairs {
            @for (user, note) in users {
                li { a href=(View::of_user(engine.state.user_id(user))) { "User " (engine.state.user_id(user)) } span.muted { (note) } }
            }
        }
    }
}
