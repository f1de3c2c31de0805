//! The names by which requests, settings and reports choose a model.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::domain::{Invalid, quoted};

/// A way to predict ratings.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ModelName {
    #[default]
    Blend,
    Gab,
    Tg,
    McaBtd,
}

impl ModelName {
    pub const ALL: [Self; 4] = [Self::Blend, Self::Gab, Self::Tg, Self::McaBtd];

    pub fn as_str(self) -> &'static str {
        ["blend", "gab", "tg", "mca-btd"][self as usize]
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for ModelName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unknown =
            || Invalid::new("unknown_model", format!("model {} is not blend, gab, tg or mca-btd", quoted(text)));
        Self::ALL.into_iter().find(|name| name.as_str() == text).ok_or_else(unknown)
    }
}
