//! A list of items on the Explore page, with reasons and buttons to rate.

use maud::{Markup, html};
use serde_json::Value;

use super::{view::View, words};
use crate::{
    domain::{AVAILABLE, Id, Scale, TITLE, values_of},
    http::routes::list_items::{Explanation, List, SharedAttribute},
};

const MOST_VALUES: usize = 6;

pub struct Rows<'a> {
    pub view: &'a View,
    /// The scale and where to go next, if the viewer may rate.
    pub rating: Option<(Scale, &'a View)>,
}

/// The first few of some attributes' values.
pub fn describe<'a>(attributes: impl IntoIterator<Item = &'a Value>) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    attributes.into_iter().flat_map(values_of).take(MOST_VALUES).map(text).collect::<Vec<_>>().join(" · ")
}

/// Each whole number of a short scale, or else five even steps.
fn choices(scale: Scale) -> Vec<f64> {
    match (scale.low().ceil(), scale.high().floor()) {
        (low, high) if (3.0..=10.0).contains(&(high - low)) => (low as i32..=high as i32).map(f64::from).collect(),
        _ => [1.0, 2.0, 3.0, 4.0, 5.0].map(|stars| scale.to_rating(stars)).into(),
    }
}

impl<'a> Rows<'a> {
    pub fn plain(view: &'a View) -> Self {
        Self { view, rating: None }
    }

    pub fn of(&self, list: &List) -> Markup {
        html! {
            @if list.items.is_empty() { p.blank { "No item qualifies" } }
            ol.items {
                @for (place, listed) in list.items.iter().enumerate() {
                    @let name = listed.title.as_deref().unwrap_or(listed.item.as_str());
                    @let attributes = listed.attributes.iter().flatten().filter(|(name, value)| ![TITLE, AVAILABLE].contains(&name.as_str()) && !value.is_boolean());
                    li {
                        div {
                            a.name href=(View::of_item(&listed.item)) { (name) }
                            @match self.view.was.iter().position(|id| id == listed.item.as_str()) {
                                None if !self.view.was.is_empty() => span.badge.good { "new" },
                                Some(before) if before > place + 1 => span.badge.good { "up " (before - place) },
                                _ => {},
                            }
                            small { (describe(attributes.map(|(_, value)| value))) }
                            @if let Some(explanation) = &listed.explanation { (reasons(explanation)) }
                        }
                        p.predicted { @if let Some(rating) = listed.predicted_rating { b { (format!("{rating:.1}")) } small { "predicted" } } }
                        (self.buttons(&listed.item, name))
                    }
                }
            }
        }
    }

    pub fn buttons(&self, item: &Id, name: &str) -> Markup {
        html! {
            @if let Some((scale, next)) = self.rating {
                form.choices method="post" action={"/dashboard/rate?" (next.query())} aria-label={"Rate " (name)} {
                    input type="hidden" name="item" value=(item);
                    @for rating in choices(scale) { button name="rating" value=(rating) title={"Rate it " (rating)} { (rating) } }
                }
            }
        }
    }
}

fn reasons(explanation: &Explanation) -> Markup {
    let own = explanation.because_of.iter().take(2).map(|own| {
        let rating = own.rating.map(|rating| format!(" (rated {})", words::short(rating, 2))).unwrap_or_default();
        format!("{}{rating}", own.title.as_ref().unwrap_or(&own.item))
    });
    let shared = explanation.shared_attributes.iter().map(|SharedAttribute { name, value }| {
        match value.split_once("..").filter(|(low, high)| [low, high].iter().any(|end| end.parse::<f64>().is_ok())) {
            Some(("", high)) => format!("{name} up to {high}"),
            Some((low, "")) => format!("{name} over {low}"),
            Some((low, high)) => format!("{name} {low} to {high}"),
            None if value == "true" => name.clone(),
            None if value.parse::<f64>().is_ok() => format!("{name} {value}"),
            None => value.clone(),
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
