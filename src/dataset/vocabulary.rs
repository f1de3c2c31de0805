//! The values of attributes that two users or two items can share.

use std::collections::BTreeMap;

use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use super::{Register, Rows};
use crate::domain::{AVAILABLE, AttributeMap, Attributes, EMBEDDING, TITLE, embedding_of, values_of};

/// A number with at most this many values is a code, and each value counts by itself.
const MOST_CODES: usize = 24;
const BUCKETS: usize = 10;
/// Whole numbers that are all different are ids once there are this many.
const FEWEST_IDS: usize = 50;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttributeValue {
    pub name: SmolStr,
    pub value: Scalar,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Text(SmolStr),
    Flag(bool),
    /// As text, which can be hashed.
    Number(SmolStr),
    /// Only in a [`Vocabulary`].
    Bucket(u32),
}

impl Default for Scalar {
    fn default() -> Self {
        Self::Flag(false)
    }
}

impl AttributeValue {
    /// Every value in the attributes, once each.
    pub fn all_of(attributes: &AttributeMap) -> Vec<Self> {
        let scalar = |value: &Value| match value {
            Value::Bool(flag) => Some(Scalar::Flag(*flag)),
            Value::String(text) => Some(Scalar::Text(text.into())),
            _ => value.as_f64().map(|number| Scalar::Number(number.to_smolstr())),
        };
        let is_embedding = |name: &str| name == EMBEDDING && embedding_of(attributes).is_some();
        let named = attributes.iter().filter(|(name, _)| !is_embedding(name)).flat_map(|(name, values)| {
            values_of(values).iter().filter_map(scalar).map(move |value| Self { name: name.into(), value })
        });
        let mut all: Vec<_> = named.collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Whether sharing it makes two things alike.
    pub fn is_telling(&self) -> bool {
        self.name != TITLE
            && self.name != AVAILABLE
            && ![Scalar::Flag(false), Scalar::Text("".into())].contains(&self.value)
    }
}

/// The values that at least two entities shared at training, and how numbers are bucketed.
#[derive(Debug, Clone, Default)]
pub struct Vocabulary {
    pub shared: Register<AttributeValue>,
    /// Quantiles by attribute. An attribute with none holds ids.
    pub edges: BTreeMap<SmolStr, Vec<f64>>,
}

impl Vocabulary {
    /// Also returns each entity's shared values, in rising order.
    pub fn learn(entities: &[Attributes]) -> (Self, Rows<u32>) {
        let mut numbers: BTreeMap<SmolStr, Vec<f64>> = BTreeMap::new();
        for (name, value) in entities.iter().flat_map(Attributes::to_map).filter(|(name, _)| name != EMBEDDING) {
            for number in values_of(&value).iter().filter_map(Value::as_f64) {
                numbers.entry(name.as_str().into()).or_default().push(number);
            }
        }
        let edges = numbers.into_iter().filter_map(|(name, numbers)| Some((name, edges(numbers)?))).collect();
        let (mut vocabulary, mut all) = (Self { edges, shared: Register::default() }, Register::default());
        let places = |attributes: &Attributes| {
            let mut values: Vec<_> = vocabulary.telling(&AttributeValue::all_of(&attributes.to_map())).collect();
            values.sort_unstable();
            values.dedup();
            values.iter().map(|value| all.add(value)).collect::<Vec<_>>()
        };
        let held: Rows<u32> = entities.iter().map(places).collect();
        let mut counts = vec![0_u32; all.len()];
        held.entries().iter().for_each(|&place| counts[place as usize] += 1);
        let places: Vec<_> =
            all.iter().zip(counts).map(|(value, count)| (count > 1).then(|| vocabulary.shared.add(value))).collect();
        let mut held: Rows<u32> =
            held.iter().map(|row| row.iter().filter_map(|&place| places[place as usize])).collect();
        held.rows_mut().into_iter().for_each(|row| row.sort_unstable());
        (vocabulary, held)
    }

    /// Those of the values that make two things alike, with numbers put in their buckets.
    pub fn telling<'a>(
        &self,
        values: impl IntoIterator<Item = &'a AttributeValue>,
    ) -> impl Iterator<Item = AttributeValue> {
        values.into_iter().filter(|value| value.is_telling()).filter_map(|given| {
            let (Scalar::Number(text), Some(edges)) = (&given.value, self.edges.get(&given.name)) else {
                return Some(given.clone());
            };
            let number: f64 = text.parse().ok().filter(|_| !edges.is_empty())?;
            let bucket = edges.partition_point(|&edge| edge < number) as u32;
            Some(AttributeValue { name: given.name.clone(), value: Scalar::Bucket(bucket) })
        })
    }

    /// The places of those values that it knows, in rising order.
    pub fn places<'a>(&self, values: impl IntoIterator<Item = &'a AttributeValue>) -> Vec<u32> {
        let mut places: Vec<_> = self.telling(values).filter_map(|value| self.shared.find(&value)).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    pub fn places_of(&self, attributes: &Attributes) -> Vec<u32> {
        self.places(&AttributeValue::all_of(&attributes.to_map()))
    }

    /// A value for people. A bucket reads as a range.
    pub fn label(&self, of: &AttributeValue) -> String {
        match &of.value {
            Scalar::Text(text) | Scalar::Number(text) => text.to_string(),
            Scalar::Flag(flag) => flag.to_string(),
            Scalar::Bucket(bucket) => {
                let edge = |index: Option<u32>| Some(self.edges.get(&of.name)?.get(index? as usize)?.to_string());
                format!(
                    "{}..{}",
                    edge(bucket.checked_sub(1)).unwrap_or_default(),
                    edge(Some(*bucket)).unwrap_or_default()
                )
            }
        }
    }
}

fn edges(mut numbers: Vec<f64>) -> Option<Vec<f64>> {
    numbers.sort_unstable_by(f64::total_cmp);
    let distinct = numbers.chunk_by(|a, b| a == b).count();
    if distinct <= MOST_CODES {
        return None;
    }
    if distinct >= FEWEST_IDS
        && distinct * 100 >= numbers.len() * 99
        && numbers.iter().all(|number| number.fract() == 0.0)
    {
        return Some(Vec::new());
    }
    let mut edges: Vec<f64> = (1..BUCKETS).map(|bucket| numbers[bucket * numbers.len() / BUCKETS]).collect();
    edges.dedup();
    Some(edges)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_be_shared_is_in_the_vocabulary() {
        let json = |n: usize| {
            format!(
                r#"{{"title":"same","blurb":"text {n}","sku":{},"sale":false,"price":{}.5,"genre":["a"]}}"#,
                n * 7,
                n
            )
        };
        let entities: Vec<_> = (0..100).map(|n| Attributes::trusted(&json(n))).collect();
        let (vocabulary, held) = Vocabulary::learn(&entities);
        assert_eq!(vocabulary.shared.len(), 1 + BUCKETS);
        let labels: Vec<_> =
            held[0].iter().map(|&place| vocabulary.label(&vocabulary.shared[place as usize])).collect();
        assert_eq!(labels, ["a", "..10.5"]);
    }
}
