//! Which items a list may hold.

use std::{collections::BTreeMap, ops::RangeInclusive, str::FromStr};

use smol_str::SmolStr;

use crate::{
    dataset::{AttributeValue, Scalar},
    domain::{AVAILABLE, Id, Invalid, quoted},
    state::State,
};

/// `name:value` or `name:low..high`, where either end may be open.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub name: SmolStr,
    text: SmolStr,
    numbers: Option<RangeInclusive<f64>>,
}

/// `name:count`: the most items that may share a value of an attribute.
#[derive(Debug, Clone, PartialEq)]
pub struct Cap {
    pub name: SmolStr,
    pub most: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// An item needs one of the conditions on each attribute.
    pub with: Vec<Condition>,
    pub without: Vec<Condition>,
    pub exclude: Vec<Id>,
    /// If given, nothing else.
    pub candidates: Option<Vec<Id>>,
    pub caps: Vec<Cap>,
}

fn malformed(text: &str, expected: &str) -> Invalid {
    Invalid::new("invalid_filter", format!("{} is not {expected}", quoted(text)))
}

impl FromStr for Condition {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split_once(':').filter(|(name, _)| !name.is_empty());
        let (name, value) = parts.ok_or_else(|| malformed(text, "name:value or name:low..high"))?;
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let end = |text: &str, open: f64| if text.is_empty() { Some(open) } else { number(text) };
        let numbers = match value.split_once("..") {
            Some((low, high)) => end(low, f64::MIN).zip(end(high, f64::MAX)).map(|(low, high)| low..=high),
            None => number(value).map(|number| number..=number),
        };
        if numbers.as_ref().is_some_and(RangeInclusive::is_empty) {
            return Err(malformed(text, "a range from low to high"));
        }
        Ok(Self { name: name.into(), text: value.into(), numbers })
    }
}

impl FromStr for Cap {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let cap =
            text.rsplit_once(':').and_then(|(name, most)| Some(Self { name: name.into(), most: most.parse().ok()? }));
        cap.filter(|cap| cap.most > 0 && !cap.name.is_empty())
            .ok_or_else(|| malformed(text, "name:count, with a count of 1 or more"))
    }
}

impl Filter {
    /// The attributes that it looks at.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let conditions = self.with.iter().chain(&self.without).map(|condition| condition.name.as_str());
        conditions.chain(self.caps.iter().map(|cap| cap.name.as_str()))
    }
}

impl Condition {
    fn matching<'a>(&'a self, state: &'a State) -> impl Iterator<Item = usize> {
        let (index, Self { name, text, numbers }) = (state.attribute_index(), self);
        let values = [Some(Scalar::Text(text.clone())), text.parse().ok().map(Scalar::Flag)];
        let exact =
            values.into_iter().flatten().filter_map(|value| index.find(&AttributeValue { name: name.clone(), value }));
        let in_range = numbers.iter().flat_map(|range| index.within(name, range));
        exact.chain(in_range).flat_map(|place| index.postings(place)).map(|item| item.get())
    }
}

impl Filter {
    /// For each item, whether it is available and passes.
    pub(super) fn eligible(&self, state: &State) -> Vec<bool> {
        let mut eligible = state.available().to_vec();
        let mut keep_only = |items: &mut dyn Iterator<Item = usize>| {
            let mut kept = vec![false; eligible.len()];
            items.for_each(|item| kept[item] = eligible[item]);
            eligible = kept;
        };
        let mut by_name: BTreeMap<&str, Vec<&Condition>> = BTreeMap::new();
        // Every item in a list is available, whether it says so or not.
        for condition in self.with.iter().filter(|condition| condition.name != AVAILABLE || condition.text != "true") {
            by_name.entry(&condition.name).or_default().push(condition);
        }
        by_name
            .into_values()
            .for_each(|any| keep_only(&mut any.into_iter().flat_map(|condition| condition.matching(state))));
        let find = |id| state.find_item(id).map(|item| item.get());
        if let Some(candidates) = &self.candidates {
            keep_only(&mut candidates.iter().filter_map(find));
        }
        let unwanted = self.without.iter().flat_map(|condition| condition.matching(state));
        unwanted.chain(self.exclude.iter().filter_map(find)).for_each(|item| eligible[item] = false);
        eligible
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_a_range_only_if_its_ends_are_numbers() {
        let numbers =
            |text: &str| text.parse::<Condition>().map(|condition| condition.numbers).map_err(|error| error.code);
        assert_eq!(numbers("year:1990..1999"), Ok(Some(1990.0..=1999.0)));
        assert_eq!(numbers("price:..9.5"), Ok(Some(f64::MIN..=9.5)));
        assert_eq!(numbers("title:Wait..What: two"), Ok(None));
        assert_eq!(numbers("size:NaN"), Ok(None));
        for malformed in ["year", ":x", "year:9..1"] {
            assert_eq!(numbers(malformed), Err("invalid_filter"));
        }
    }
}
