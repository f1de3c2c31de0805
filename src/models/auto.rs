//! A setting that the data decides unless it is given.

use std::{fmt::Display, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error};

/// `"auto"`, or a value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Auto<T>(pub Option<T>);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Auto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        (text != "auto").then(|| text.parse()).transpose().map(Self).map_err(D::Error::custom)
    }
}
