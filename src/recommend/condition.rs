//! A term of a filter, a boost or a segment: an attribute with a value or a range.

use std::{ops::RangeInclusive, str::FromStr};

use smol_str::SmolStr;

use crate::{
    dataset::{AttributeValue, ItemIx, Scalar},
    domain::{AVAILABLE, Id, Invalid, quoted},
    state::{Axis, Census, State},
};

/// Stands for the item's own id, where no attribute has this name.
pub const ITEM: &str = "item";
const DAY_MILLISECONDS: f64 = 86_400_000.0;

/// `name:value` or `name:low..high`, where either end may be open. The ends are numbers or dates.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub name: SmolStr,
    text: SmolStr,
    range: Option<(Axis, RangeInclusive<f64>)>,
}

pub(super) fn malformed(text: &str, expected: &str) -> Invalid {
    Invalid::new("invalid_filter", format!("{} is not {expected}", quoted(text)))
}

/// A date without a time stands for all of that day.
fn range(low: &str, high: &str) -> Option<(Axis, RangeInclusive<f64>)> {
    let axis = Axis::read(low).or(Axis::read(high)).map_or(Axis::Number, |(axis, _)| axis);
    let end = |text: &str, open: f64| match text {
        "" => Some(open),
        _ => Axis::read(text).filter(|(own, _)| *own == axis).map(|(_, place)| place),
    };
    let rest_of_day = if axis == Axis::Date && high.len() == "2021-03-14".len() { DAY_MILLISECONDS - 1.0 } else { 0.0 };
    Some((axis, end(low, f64::MIN)?..=end(high, f64::MAX)? + rest_of_day))
}

impl FromStr for Condition {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split_once(':').filter(|(name, _)| !name.is_empty());
        let (name, value) = parts.ok_or_else(|| malformed(text, "name:value or name:low..high"))?;
        let (low, high) = value.split_once("..").unwrap_or((value, value));
        let range = range(low, high).filter(|_| !value.is_empty());
        if range.as_ref().is_some_and(|(_, range)| range.is_empty()) {
            return Err(malformed(text, "a range from low to high"));
        }
        Ok(Self { name: name.into(), text: value.into(), range })
    }
}

impl Condition {
    /// The values that its text spells.
    fn spelled(&self) -> impl Iterator<Item = AttributeValue> {
        let values = [Some(Scalar::Text(self.text.clone())), self.text.parse().ok().map(Scalar::Flag)];
        values.into_iter().flatten().map(|value| AttributeValue { name: self.name.clone(), value })
    }

    /// The text `007` is not the number 7, though a range takes it for that.
    fn reaches(&self, value: &Scalar, axis: Axis) -> bool {
        axis == Axis::Date || self.text.contains("..") || !matches!(value, Scalar::Text(_))
    }

    pub fn holds_for(&self, value: &AttributeValue) -> bool {
        let is_in_range =
            self.range.as_ref().zip(Axis::of(&value.value)).is_some_and(|((axis, range), (own, place))| {
                *axis == own && range.contains(&place) && self.reaches(&value.value, own)
            });
        (value.name == self.name && is_in_range) || self.spelled().any(|spelled| spelled == *value)
    }

    /// Whether [`Self::matching`] has the item.
    pub(super) fn matches(&self, state: &State, item: ItemIx) -> bool {
        let has_value =
            state.item(item).values.iter().any(|&place| self.holds_for(state.attribute_index().value(place)));
        has_value || (self.name == ITEM && state.item_id(item).as_str() == self.text)
    }

    /// Every item in a list is available, whether it says so or not.
    pub(super) fn always_holds(&self) -> bool {
        self.name == AVAILABLE && self.text == "true"
    }

    /// An item may come more than once.
    pub(super) fn matching<'a>(&'a self, state: &'a State) -> impl Iterator<Item = ItemIx> {
        let index = state.attribute_index();
        let in_range = self.range.iter().flat_map(move |(axis, range)| {
            index.within(&self.name, *axis, range).filter(|&place| self.reaches(&index.value(place).value, *axis))
        });
        let places = self.spelled().filter_map(|value| index.find(&value)).chain(in_range);
        let by_id = (self.name == ITEM).then(|| state.find_item(&Id::trusted(&self.text))).flatten();
        places.flat_map(|place| index.postings(place)).copied().chain(by_id)
    }

    /// Refuses a term that could match no value of the attribute's type.
    pub(super) fn check_type(&self, state: &State) -> Result<(), Invalid> {
        let (index, is_range) = (state.attribute_index(), self.text.contains(".."));
        let census @ Census { along: [numbers, dates], texts } = index.census(&self.name);
        let fits = match &self.range {
            _ if census == Census::default() || self.spelled().any(|value| index.find(&value).is_some()) => true,
            Some((axis, _)) => census.along[*axis as usize] > 0 || (!is_range && texts > 0),
            None => !is_range && (texts > 0 || self.text.parse::<bool>().is_ok()),
        };
        let held = match () {
            () if dates > 0 => "dates, such as 2021-03-14 or 2021-01-01..2021-03-31",
            () if numbers > 0 => "numbers, such as 5 or 1..9, or true and false",
            () => "text, which has no ranges",
        };
        let refusal = || format!("{} cannot apply: {} holds {held}", quoted(&self.text), quoted(&self.name));
        fits.ok_or_else(|| Invalid::new("invalid_filter", refusal()))
    }
}

/// Refuses a name that is not `known`, and suggests the nearest that is.
pub fn check_name<'a>(name: &str, owner: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<(), Invalid> {
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    let nearness = |known: &'a str| (strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase()), known);
    let nearest = known.map(nearness).filter(|(nearness, _)| *nearness > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
    let advice = nearest.map(|(_, near)| format!("; did you mean {}?", quoted(near))).unwrap_or_default();
    Err(Invalid::new("invalid_filter", format!("no {owner} has had an attribute {}{advice}", quoted(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_a_range_only_if_its_ends_are_numbers_or_dates() {
        let range = |text: &str| text.parse::<Condition>().map(|condition| condition.range).map_err(|error| error.code);
        assert_eq!(range("year:1990..1999"), Ok(Some((Axis::Number, 1990.0..=1999.0))));
        assert_eq!(range("price:..9.5"), Ok(Some((Axis::Number, f64::MIN..=9.5))));
        assert_eq!(range("added:1970-01-02"), Ok(Some((Axis::Date, 86_400_000.0..=172_799_999.0))));
        for text in ["title:Wait..What: two", "size:NaN", "added:1970-01-02..7", "size:"] {
            assert_eq!(range(text), Ok(None), "{text}");
        }
        for malformed in ["year", ":x", "year:9..1"] {
            assert_eq!(range(malformed), Err("invalid_filter"));
        }
    }
}
