//! What is known about a user or an item, and changes to it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Invalid, Limits, Time, quoted};

/// Items are alike if these two share words. The title is also for display.
pub const TITLE: &str = "title";
pub const DESCRIPTION: &str = "description";
/// A list of numbers from a model of the user's own. It is one value, and no filter looks into it.
pub const EMBEDDING: &str = "embedding";
/// `false` keeps an item out of lists.
pub const AVAILABLE: &str = "available";
/// `true` lets anyone's token trust a user, and so learn from its own lists what they like.
pub const SHARES_LIKES: &str = "shares_likes";

pub type AttributeMap = serde_json::Map<String, Value>;

/// Names with text, numbers, booleans or lists of those. Held as JSON text, a tenth the size of a map.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes(Option<Arc<str>>);

/// What an attribute's stored values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AttributeType {
    Boolean,
    Number,
    /// Text as ISO 8601 writes a day or a moment.
    Date,
    Text,
    /// Of text.
    List,
}

/// By the attribute's name.
pub type AttributeTypes = BTreeMap<String, AttributeType>;

impl AttributeType {
    /// That of most of the values. A tie goes to the type that can hold more.
    pub fn of_most<'a>(values: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let type_of = |value: &Value| match value {
            Value::Bool(_) => Some(Self::Boolean),
            Value::Number(_) => Some(Self::Number),
            Value::String(text) if Time::from_iso(text).is_some() => Some(Self::Date),
            Value::String(_) => Some(Self::Text),
            Value::Array(members) if members.iter().all(Value::is_string) => Some(Self::List),
            _ => None,
        };
        let mut types: Vec<Self> = values.filter_map(type_of).collect();
        types.sort_unstable();
        types.chunk_by(Self::eq).max_by_key(|same| same.len()).map(|same| same[0])
    }
}

/// Attributes to merge into others. Null removes one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Patch(AttributeMap);

impl Attributes {
    /// For text that came from [`Self::as_json`].
    pub fn trusted(json: &str) -> Self {
        Self((json != "{}").then(|| json.into()))
    }

    pub fn as_json(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }

    pub fn to_map(&self) -> AttributeMap {
        self.0.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn shares_likes(&self) -> bool {
        self.to_map().get(SHARES_LIKES) == Some(&Value::Bool(true))
    }

    pub fn merged(&self, patch: &Patch, limits: &Limits) -> Result<Self, Invalid> {
        let mut map = self.to_map();
        map.extend(patch.0.clone());
        map.retain(|_, value| !value.is_null());
        map.sort_keys();
        let embedded = embedding_of(&map).map_or(0, |numbers| numbers.len() - 1);
        let values = map.values().map(|value| values_of(value).len().max(1)).sum::<usize>() - embedded;
        Limits::check("attribute values", values, "attribute_values", limits.attribute_values)?;
        let json = serde_json::to_string(&map).unwrap_or_default();
        Limits::check("bytes of attributes", json.len(), "attribute_bytes", limits.attribute_bytes)?;
        Ok(Self::trusted(&json))
    }
}

/// The members of a list, or a lone value.
pub fn values_of(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn embedding_of(attributes: &AttributeMap) -> Option<&[Value]> {
    let numbers = attributes.get(EMBEDDING)?.as_array()?;
    (!numbers.is_empty() && numbers.iter().all(Value::is_number)).then_some(numbers)
}

/// An embedding as a CSV cell holds it: as the text of a list, or as a list of texts.
fn spelled_embedding(value: &Value) -> Option<Value> {
    let texts: Vec<&str> = values_of(value).iter().map(Value::as_str).collect::<Option<_>>()?;
    let parts = texts.iter().flat_map(|text| text.trim_matches(['[', ']', '{', '}']).split([',', ' ', '|']));
    let number = |part: &str| serde_json::Number::from_f64(part.parse().ok()?).map(Value::from);
    let numbers: Vec<Value> = parts.filter(|part| !part.is_empty()).map(number).collect::<Option<_>>()?;
    (!numbers.is_empty()).then(|| numbers.into())
}

fn is_nested(value: &Value) -> bool {
    values_of(value)
        .iter()
        .any(|member| member.is_object() || member.is_array() || (value.is_array() && member.is_null()))
}

/// Adds what lies inside objects under names such as `size.width`. Whatever lay inside a list is a member of one.
fn flatten(name: String, value: Value, is_member: bool, flat: &mut AttributeMap, limits: &Limits) {
    match value {
        // A name that is too long is refused, so there is no need to go on making longer ones.
        Value::Object(fields) if name.len() <= limits.id_bytes => {
            fields
                .into_iter()
                .for_each(|(key, value)| flatten(format!("{name}.{key}"), value, is_member, flat, limits));
        }
        Value::Array(members) if !members.is_empty() => {
            members.into_iter().for_each(|member| flatten(name.clone(), member, true, flat, limits));
        }
        Value::Null | Value::Array(_) if is_member => {}
        _ => match flat.get_mut(&name) {
            Some(Value::Array(members)) => members.extend_from_slice(values_of(&value)),
            Some(lone) => *lone = [lone.take()].iter().chain(values_of(&value)).cloned().collect(),
            None => drop(flat.insert(name, if is_member { vec![value].into() } else { value })),
        },
    }
}

impl Patch {
    pub fn new(mut map: AttributeMap, limits: &Limits) -> Result<Self, Invalid> {
        if map.values().any(is_nested) {
            for (name, value) in std::mem::take(&mut map) {
                flatten(name, value, false, &mut map, limits);
            }
        }
        for (name, value) in &mut map {
            let refuse = |why: &str| Invalid::new("invalid_attribute", format!("attribute {} {why}", quoted(name)));
            if name.is_empty() || name.len() > limits.id_bytes || name.chars().any(char::is_control) {
                return Err(refuse("needs a name within limits.id_bytes, without control characters"));
            }
            if value.is_null() {
                continue;
            }
            for member in values_of(value) {
                match member {
                    // Postgres cannot hold NUL in text.
                    Value::String(text) if text.contains('\0') => return Err(refuse("holds a NUL character")),
                    Value::String(_) | Value::Number(_) | Value::Bool(_) => {}
                    _ => return Err(refuse("must be text, a number, a boolean or a list of those")),
                }
            }
            if name == EMBEDDING {
                *value = spelled_embedding(value).unwrap_or_else(|| value.take());
                if value.is_array()
                    && ![0, values_of(value).len()]
                        .contains(&values_of(value).iter().filter(|member| member.is_number()).count())
                {
                    return Err(refuse("must hold only numbers"));
                }
            }
            if name == AVAILABLE {
                let why = format!("must be true or false, not {}", quoted(&value.to_string()));
                *value = boolean(value).ok_or_else(|| refuse(&why))?.into();
            }
        }
        let patch = Self(map);
        Attributes::default().merged(&patch, limits)?;
        Ok(patch)
    }

    pub fn as_map(&self) -> &AttributeMap {
        &self.0
    }
}

/// Reads the usual spellings of true and false.
pub fn boolean(value: &Value) -> Option<bool> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_ascii_lowercase);
    match text.as_str() {
        "true" | "t" | "yes" | "y" | "1" | "1.0" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

impl From<Attributes> for Patch {
    fn from(attributes: Attributes) -> Self {
        Self(attributes.to_map())
    }
}
