//! Which items have each value of an attribute.

use std::{collections::BTreeSet, ops::RangeInclusive};

use foldhash::HashMap;
use smol_str::SmolStr;

use crate::{
    dataset::{AttributeValue, ItemIx, Register, Scalar},
    domain::Time,
};

/// A value has a place for as long as some item holds it.
pub struct AttributeIndex<I = ItemIx> {
    values: Register<AttributeValue>,
    /// For each value, its items in order.
    postings: Vec<Vec<I>>,
    numbers: BTreeSet<Number>,
    censuses: HashMap<SmolStr, Census>,
}

/// What a range can run along.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Axis {
    Number,
    /// In milliseconds.
    Date,
}

/// How many different values an attribute has.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Census {
    /// By [`Axis`].
    pub along: [usize; 2],
    pub texts: usize,
}

impl Axis {
    /// A number, or a date as ISO 8601 writes it.
    pub fn read(text: &str) -> Option<(Self, f64)> {
        match text.parse::<f64>() {
            Ok(number) => number.is_finite().then_some((Self::Number, number)),
            Err(_) => Some((Self::Date, Time::from_iso(text)?.0 as f64)),
        }
    }

    /// Where a value lies. Text counts if it spells a number or a date, and a boolean counts as 0 or 1.
    pub fn of(value: &Scalar) -> Option<(Self, f64)> {
        match value {
            Scalar::Number(text) | Scalar::Text(text) => Self::read(text),
            Scalar::Flag(flag) => Some((Self::Number, f64::from(*flag))),
            Scalar::Bucket(_) => None,
        }
    }
}

/// A value on an axis, in an order that ranges can search.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    name: SmolStr,
    axis: Axis,
    rank: i64,
    place: u32,
}

impl Number {
    fn new(name: &SmolStr, (axis, number): (Axis, f64), place: u32) -> Self {
        // The bits of a float sort as it does, once those of a negative one are turned round. Adding zero mends -0.
        let bits = (number + 0.0).to_bits().cast_signed();
        Self { name: name.clone(), axis, rank: if bits < 0 { bits ^ i64::MAX } else { bits }, place }
    }

    fn of(value: &AttributeValue, place: u32) -> Option<Self> {
        Some(Self::new(&value.name, Axis::of(&value.value)?, place))
    }
}

impl Census {
    fn count_for(&mut self, number: Option<&Number>) -> &mut usize {
        number.map_or(&mut self.texts, |number| &mut self.along[number.axis as usize])
    }
}

impl<I> Default for AttributeIndex<I> {
    fn default() -> Self {
        Self {
            values: Register::default(),
            postings: Vec::new(),
            numbers: BTreeSet::new(),
            censuses: HashMap::default(),
        }
    }
}

impl<I: Ord + Copy> AttributeIndex<I> {
    /// One more than the highest place in use.
    pub fn places(&self) -> usize {
        self.postings.len()
    }

    pub fn find(&self, value: &AttributeValue) -> Option<u32> {
        self.values.find(value)
    }

    pub fn value(&self, place: u32) -> &AttributeValue {
        &self.values[place as usize]
    }

    pub fn postings(&self, place: u32) -> &[I] {
        &self.postings[place as usize]
    }

    pub fn census(&self, name: &str) -> Census {
        self.censuses.get(name).copied().unwrap_or_default()
    }

    /// Every value that some item holds, with how many do.
    pub fn values(&self) -> impl Iterator<Item = (&AttributeValue, usize)> {
        self.values.iter().zip(self.postings.iter().map(Vec::len)).filter(|&(_, frequency)| frequency > 0)
    }

    /// The places of an attribute's values within a range that is not empty.
    pub fn within(
        &self,
        name: &SmolStr,
        axis: Axis,
        range: &RangeInclusive<f64>,
    ) -> impl Iterator<Item = u32> + use<'_, I> {
        let ends = Number::new(name, (axis, *range.start()), 0)..=Number::new(name, (axis, *range.end()), u32::MAX);
        self.numbers.range(ends).map(|number| number.place)
    }

    pub fn shrink_to_fit(&mut self) {
        self.postings.iter_mut().for_each(Vec::shrink_to_fit);
    }

    /// Moves an item from its `old` places to those of its `new` values, which it returns in the same order.
    pub fn replace(&mut self, item: I, old: &[u32], new: &[AttributeValue]) -> Box<[u32]> {
        let places: Box<[u32]> = new.iter().map(|value| self.add(item, value)).collect();
        let mut sorted = places.clone();
        sorted.sort_unstable();
        old.iter().filter(|place| sorted.binary_search(place).is_err()).for_each(|&place| self.remove(item, place));
        places
    }

    fn add(&mut self, item: I, value: &AttributeValue) -> u32 {
        let place = self.values.add(value);
        self.postings.resize_with(self.values.len(), Vec::new);
        let postings = &mut self.postings[place as usize];
        if postings.is_empty() {
            let number = Number::of(value, place);
            *self.censuses.entry(value.name.clone()).or_default().count_for(number.as_ref()) += 1;
            self.numbers.extend(number);
            postings.reserve_exact(1);
        }
        _ = postings.binary_search(&item).map_err(|before| postings.insert(before, item));
        place
    }

    fn remove(&mut self, item: I, place: u32) {
        let postings = &mut self.postings[place as usize];
        _ = postings.binary_search(&item).map(|found| postings.remove(found));
        if postings.is_empty() {
            *postings = Vec::new();
            let value = self.values.remove(place);
            let number = Number::of(&value, place).inspect(|number| _ = self.numbers.remove(number));
            *self.censuses.entry(value.name).or_default().count_for(number.as_ref()) -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn price(price: f64) -> [AttributeValue; 1] {
        [AttributeValue { name: "price".into(), value: Scalar::Number(price.to_string().into()) }]
    }

    #[test]
    fn a_value_that_nothing_holds_any_more_is_freed() {
        let mut index = AttributeIndex::default();
        (0..1000).fold(Box::default(), |old, cents| index.replace(ItemIx(0), &old, &price(cents.into())));
        assert_eq!((index.values.len(), index.postings.len(), index.numbers.len()), (2, 2, 1));
        assert_eq!((index.find(&price(998.0)[0]), index.find(&price(999.0)[0]).is_some()), (None, true));
    }

    #[test]
    fn a_range_finds_negative_numbers_and_both_of_its_ends() {
        let mut index = AttributeIndex::default();
        (0..)
            .zip([-2.5, -1.0, -0.0, 0.5, 3.0])
            .for_each(|(item, number)| _ = index.replace(ItemIx(item), &[], &price(number)));
        let within = |range| index.within(&"price".into(), Axis::Number, &range).collect::<Vec<_>>();
        assert_eq!([-1.0..=0.5, 0.0..=0.0, f64::MIN..=-2.0].map(within), [vec![1, 2, 3], vec![2], vec![0]]);
    }
}
