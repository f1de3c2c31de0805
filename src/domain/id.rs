//! The names of users and items.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;

use super::{Invalid, Limits, quoted};

/// Any text without control characters. `007` is not `7`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(SmolStr);

/// Stands for an erased user where the id itself may not be kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub i64);

/// The two things that have ids and attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entity {
    User,
    Item,
}

impl Id {
    pub fn new(text: &str, limits: &Limits) -> Result<Self, Invalid> {
        let refuse = |why: &str| Err(Invalid::new("invalid_id", format!("id {} {why}", quoted(text))));
        if text.is_empty() {
            refuse("is empty")
        } else if text.len() > limits.id_bytes {
            refuse(&format!("is longer than limits.id_bytes ({})", limits.id_bytes))
        } else if text.chars().any(char::is_control) {
            refuse("holds a control character")
        } else {
            Ok(Self::trusted(text))
        }
    }

    /// For text that was checked before it was stored, or that the program made.
    pub fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        let hash = Sha256::digest(self.as_str());
        Digest(i64::from_le_bytes(std::array::from_fn(|byte| hash[byte])))
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Entity {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Item => "item",
        }
    }
}
