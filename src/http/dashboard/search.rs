//! The items whose titles hold some words, a page at a time.

use maud::{Html, html};

use super::{lists::name, rating::Ballot, view::View, words};
use crate::{domain::quoted, http::App};

const PAGE: usize = 10;

pub(super) async fn card(app: &App, view: &View, ballot: Option<&Ballot>) -> Html {
    let (mut found, skip) = (Vec::new(), view.skip.unwrap_or(0));
    app.at_length(|| {
        let look = |&first: &usize| app.service.read().engine.state.search_titles(&view.title, first, &mut found);
        std::iter::successors(Some(0), look).for_each(drop);
        found.sort_unstable();
    })
    .await;
    let (first, end) = (skip.min(found.len()), skip.saturating_add(PAGE).min(found.len()));
    let page_from = |skip| View { skip: Some(skip), ..view.clone() }.address();
    let state = &app.service.read().engine.state;
    html! {
        section #found .card {
            h2 { "Items that match " (quoted(&view.title)) }
            @if found.is_empty() { p.blank { "No title holds those words" } }
            ol.items.unnumbered {
                @for item in found[first..end].iter().filter_map(|found| state.find_item(&found.item)) {
                    li {
                        div {
                            a.name href=(View::of_item(state.item_id(item))) { (name(state, item)) }
                            small { (words::item_rows(state.item(item))) }
                        }
                        @if let Some(ballot) = ballot { (ballot.buttons(state.item_id(item), &name(state, item))) }
                    }
                }
            }
            @if first > 0 || end < found.len() {
                nav.finders aria-label="Pages of titles" {
                    span.muted { (words::count((first + 1).min(end))) " to " (words::count(end)) " of " (words::count(found.len())) }
                    @if first > 0 { a #previous rel="prev" href=(page_from(first.saturating_sub(PAGE))) { "Previous" } }
                    @if end < found.len() { a #next rel="next" href=(page_from(end)) { "Next" } }
                }
            }
        }
    }
}
