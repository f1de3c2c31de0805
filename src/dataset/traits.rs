//! Attributes as traits that two users or two items can share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::{SmolStr, ToSmolStr};

use super::{Register, Rows};
use crate::domain::{AVAILABLE, AttributeMap, Attributes, TITLE, values_of};

/// A number with at most this many values is a code, and each value is a trait.
const MOST_CODES: usize = 24;
const BUCKETS: usize = 10;
/// Whole numbers that are all different are ids once there are this many.
const FEWEST_IDS: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Trait {
    pub name: SmolStr,
    pub value: TraitValue,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TraitValue {
    Text(SmolStr),
    Flag(bool),
    Code(SmolStr),
    Bucket(u32),
}

impl Trait {
    /// Whether sharing it makes two things alike.
    pub fn is_telling(&self) -> bool {
        self.name != TITLE
            && self.name != AVAILABLE
            && self.value != TraitValue::Flag(false)
            && self.value != TraitValue::Text("".into())
    }
}

/// The traits that at least two entities shared at training, and how numbers are bucketed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Vocabulary {
    pub shared: Register<Trait>,
    /// Quantiles by attribute. An attribute with none holds ids.
    edges: BTreeMap<SmolStr, Vec<f64>>,
}

impl Vocabulary {
    /// Also returns each entity's shared traits, in rising order.
    pub fn learn(entities: &[Attributes]) -> (Self, Rows<u32>) {
        let mut numbers: BTreeMap<SmolStr, Vec<f64>> = BTreeMap::new();
        for (name, value) in entities.iter().flat_map(Attributes::to_map) {
            for number in values_of(&value).iter().filter_map(Value::as_f64) {
                numbers.entry(name.as_str().into()).or_default().push(number);
            }
        }
        let edges = numbers.into_iter().filter_map(|(name, numbers)| Some((name, edges(numbers)?))).collect();
        let mut vocabulary = Self { edges, shared: Register::default() };
        let mut all = Register::default();
        let held: Rows<u32> = entities
            .iter()
            .map(|attributes| {
                vocabulary
                    .traits(&attributes.to_map())
                    .iter()
                    .filter(|t| t.is_telling())
                    .map(|t| all.add(t))
                    .collect::<Vec<_>>()
            })
            .collect();
        let mut holders = vec![0_u32; all.len()];
        held.entries().iter().for_each(|&place| holders[place as usize] += 1);
        let places: Vec<_> =
            all.iter().zip(holders).map(|(each, holders)| (holders > 1).then(|| vocabulary.shared.add(each))).collect();
        let mut held: Rows<u32> =
            held.iter().map(|row| row.iter().filter_map(|&place| places[place as usize])).collect();
        held.rows_mut().into_iter().for_each(|row| row.sort_unstable());
        (vocabulary, held)
    }

    /// Every trait in the attributes, once each.
    pub fn traits(&self, attributes: &AttributeMap) -> Vec<Trait> {
        let mut traits = Vec::new();
        for (name, values) in attributes {
            let read = |value: &Value| match (value, value.as_f64(), self.edges.get(name.as_str())) {
                (Value::Bool(flag), ..) => Some(TraitValue::Flag(*flag)),
                (_, Some(number), None) => Some(TraitValue::Code(number.to_smolstr())),
                (_, Some(number), Some(edges)) => {
                    (!edges.is_empty()).then(|| TraitValue::Bucket(edges.partition_point(|&edge| edge < number) as u32))
                }
                _ => value.as_str().map(|text| TraitValue::Text(text.into())),
            };
            traits.extend(values_of(values).iter().filter_map(read).map(|value| Trait { name: name.into(), value }));
        }
        traits.sort_unstable();
        traits.dedup();
        traits
    }

    /// A trait's value for people. A bucket reads as a range.
    pub fn label(&self, of: &Trait) -> String {
        match &of.value {
            TraitValue::Text(text) | TraitValue::Code(text) => text.to_string(),
            TraitValue::Flag(flag) => flag.to_string(),
            TraitValue::Bucket(bucket) => {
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
    fn only_what_can_be_shared_becomes_a_trait() {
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
