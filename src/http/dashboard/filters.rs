//! Shows what the Explore page's filter box can hold: each attribute with its commonest values, or its range.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Html, html};

use super::{view::View, words};
use crate::{
    dataset::Scalar,
    domain::{AVAILABLE, DESCRIPTION, TITLE, Time},
    state::{Axis, State},
};

const MOST_ATTRIBUTES: usize = 30;
const MOST_VALUES: usize = 8;
const LONGEST_VALUE: usize = 40;

/// For each attribute, the values to offer.
pub struct Terms(Vec<(String, Vec<String>)>);

impl Terms {
    pub fn of(state: &State) -> Self {
        let mut held: BTreeMap<&str, Vec<(Reverse<usize>, &Scalar)>> = BTreeMap::new();
        for (value, items) in state.attribute_index().values() {
            if ![TITLE, DESCRIPTION, AVAILABLE].contains(&value.name.as_str()) {
                held.entry(&value.name).or_default().push((Reverse(items), &value.value));
            }
        }
        let terms = held.into_iter().map(|(name, values)| (name.to_owned(), offer(values)));
        Self(terms.filter(|(_, values)| !values.is_empty()).take(MOST_ATTRIBUTES).collect())
    }

    /// The suggestions of the box itself, and the same as links.
    pub fn draw(&self, view: &View) -> Html {
        html! {
            datalist #terms { @for (name, values) in &self.0 { @for value in values { option value={(name) ":" (value)} {} } } }
            @if !self.0.is_empty() {
                details.terms {
                    summary { "Filter by " (words::clipped(&Vec::from_iter(self.0.iter().map(|(name, _)| name.as_str())).join(", "), 70)) }
                    @for (name, values) in &self.0 {
                        p { b { (name) } @for value in values { a href=(View { with: format!("{name}:{value}"), ..view.clone() }.address()) { (value) } } }
                    }
                }
            }
        }
    }
}

fn offer(mut values: Vec<(Reverse<usize>, &Scalar)>) -> Vec<String> {
    let places = Vec::from_iter(values.iter().filter_map(|(_, value)| Axis::of(value)));
    if let Some(&(axis, _)) = places.first().filter(|_| values.len() > MOST_VALUES && 2 * places.len() > values.len()) {
        let along = || places.iter().filter(|(own, _)| *own == axis).map(|(_, place)| *place);
        let [low, high] = [along().fold(f64::MAX, f64::min), along().fold(f64::MIN, f64::max)].map(|end| match axis {
            Axis::Number => end.to_string(),
            Axis::Date => Time(end as i64).timestamp().strftime("%F").to_string(),
        });
        return vec![format!("{low}..{high}")];
    }
    values.sort_unstable();
    let spelled = values.into_iter().filter_map(|(_, value)| match value {
        Scalar::Text(text) | Scalar::Number(text) => {
            (1..=LONGEST_VALUE).contains(&text.len()).then(|| text.to_string())
        }
        Scalar::Flag(flag) => Some(flag.to_string()),
        Scalar::Bucket(_) => None,
    });
    spelled.take(MOST_VALUES).collect()
}
