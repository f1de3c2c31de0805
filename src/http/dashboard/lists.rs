//! A list of items on the Explore page, with reasons and buttons to rate.

use maud::{Html, html};
use serde_json::Value;

use super::{
    rating::{Ballot, Receipt},
    view::View,
    words,
};
use crate::{
    dataset::ItemIx,
    domain::{AVAILABLE, DESCRIPTION, EMBEDDING, TITLE, values_of},
    http::routes::list_items::{Explanation, List, SharedAttribute},
    state::State,
};

/// How much of an item fits in a row: values, and letters of a value and of a title.
const MOST_VALUES: usize = 6;
const VALUE_LETTERS: usize = 30;
const TITLE_LETTERS: usize = 100;

#[derive(Default)]
pub struct Rows<'a> {
    /// If the viewer may rate.
    pub ballot: Option<&'a Ballot>,
    /// If they just did.
    pub receipt: Option<&'a Receipt>,
}

pub fn name(state: &State, item: ItemIx) -> String {
    words::clipped(state.title(item).map_or(state.item_id(item).as_str(), |title| title), TITLE_LETTERS)
}

/// The first few of some attributes' values, each within so many letters.
pub fn describe<'a>(attributes: impl IntoIterator<Item = &'a Value>, letters: usize) -> String {
    let text = |value: &Value| words::clipped(&value.as_str().map_or_else(|| value.to_string(), String::from), letters);
    let mut values = attributes.into_iter().flat_map(values_of);
    let shown = Vec::from_iter(values.by_ref().take(MOST_VALUES).map(text)).join(" · ");
    shown + if values.next().is_some() { " …" } else { "" }
}

impl Rows<'_> {
    pub fn of(&self, list: &List) -> Html {
        html! {
            @if list.items.is_empty() { p.blank { "No item qualifies" } }
            ol.items {
                @for (place, listed) in list.items.iter().enumerate() {
                    @let name = words::clipped(listed.title.as_deref().unwrap_or(listed.item.as_str()), TITLE_LETTERS);
                    @let attributes = listed.attributes.iter().flatten().filter(|(name, value)| ![TITLE, AVAILABLE, DESCRIPTION, EMBEDDING].contains(&name.as_str()) && !value.is_boolean());
                    li {
                        div {
                            a.name href=(View::of_item(&listed.item)) { (name) }
                            @match self.receipt.map(|receipt| receipt.place_of(&listed.item)) {
                                Some(None) => span.badge.good { "new" },
                                Some(Some(before)) if before > place + 1 => span.badge.good { "up " (before - place) },
                                _ => {},
                            }
                            small { (describe(attributes.map(|(_, value)| value), VALUE_LETTERS)) }
                            @if let Some(explanation) = &listed.explanation { (reasons(explanation)) }
                        }
                        p.predicted { @if let Some(rating) = listed.predicted_rating { b { (format!("{rating:.1}")) } small { "predicted" } } }
                        @if let Some(ballot) = self.ballot { (ballot.buttons(&listed.item, &name)) }
                    }
                }
            }
        }
    }
}

fn reasons(explanation: &Explanation) -> Html {
    let own = explanation.because_of.iter().take(2).map(|own| {
        let rating = own.rating.map(|rating| format!(" (rated {})", words::short(rating, 2))).unwrap_or_default();
        format!("{}{rating}", words::clipped(own.title.as_ref().unwrap_or(&own.item), TITLE_LETTERS))
    });
    let shared = explanation.shared_attributes.iter().map(|SharedAttribute { name, value }| {
        match value.split_once("..").filter(|(low, high)| [low, high].iter().any(|end| end.parse::<f64>().is_ok())) {
            Some(("", high)) => format!("{name} up to {high}"),
            Some((low, "")) => format!("{name} over {low}"),
            Some((low, high)) => format!("{name} {low} to {high}"),
            None if value == "true" => name.clone(),
            None if value.parse::<f64>().is_ok() => format!("{name} {value}"),
            None => words::clipped(value, VALUE_LETTERS),
        }
    });
    let sentence = |start: &str, parts: Vec<String>, joint: &str| {
        (!parts.is_empty()).then(|| format!("{start} {}. ", parts.join(joint)))
    };
    html! {
        p.why {
            (sentence("Because of", own.collect(), " and ").unwrap_or_default())
            (sentence("Fits their taste for", shared.collect(), ", ").unwrap_or_default())
            (sentence("Liked by", explanation.friends.iter().map(|friend| friend.name.as_ref().unwrap_or(&friend.user).clone()).collect(), " and ").unwrap_or_default())
            @if let Some(likes) = explanation.trusted_likes { (likes) " trusted users liked it." }
        }
    }
}
