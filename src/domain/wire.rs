//! Ids and times as JSON gives them, before they are checked.

use serde::{Deserialize, Serialize};

use super::{Id, Invalid, Limits, Time};

/// An id in a body: text, or a whole number, which stands for its digits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "an id, as text or a whole number")]
#[schema(as = Id)]
pub enum WireId {
    Text(String),
    #[schema(value_type = i128)]
    Number(serde_json::Number),
}

impl WireId {
    pub fn check(&self, limits: &Limits) -> Result<Id, Invalid> {
        match self {
            Self::Text(text) => Id::new(text, limits),
            Self::Number(number) if number.is_f64() => Err(Invalid::new(
                "invalid_id",
                format!("id {number} is not a whole number of 64 bits: send it as text"),
            )),
            Self::Number(number) => Id::new(&number.to_string(), limits),
        }
    }
}

/// RFC 3339, a date, or Unix seconds or milliseconds. No zone means UTC.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "a time, as text or a number")]
#[schema(as = Time)]
pub enum WireTime {
    Text(String),
    #[schema(value_type = f64)]
    Number(serde_json::Number),
}

impl WireTime {
    pub fn check(&self) -> Result<Time, Invalid> {
        match self {
            Self::Text(text) => text.parse(),
            Self::Number(number) => Time::from_number(number.as_f64().unwrap_or(f64::NAN)),
        }
    }
}
