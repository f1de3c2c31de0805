//! The values that the product is about, each valid once constructed.

mod attributes;
mod change;
mod id;
mod kinds;
mod limits;
mod rows;
mod scale;
mod time;
mod wire;
pub mod words;

pub use attributes::{
    AVAILABLE, AttributeMap, AttributeType, AttributeTypes, Attributes, DESCRIPTION, EMBEDDING, Patch, SHARES_LIKES,
    TITLE, boolean, embedding_of, values_of,
};
pub use change::{Change, Defined, Definition, Edit, Erasure, Merge, Removal};
pub use id::{Digest, Entity, Id};
pub use kinds::{Hides, Kind, KindSettings, Kinds, PURCHASE};
pub use limits::Limits;
pub use rows::{Edge, Interaction, Rating};
pub use scale::{Scale, six_decimals};
pub use time::Time;
pub use wire::{WireId, WireTime};

/// Why a value was refused: a stable code for programs and a sentence for people.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    pub code: &'static str,
    pub message: String,
}

impl Invalid {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Says where the value was found, such as `row 3`.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.code, format!("{place}: {}", self.message))
    }
}

/// A user's text, escaped and cut short so that it is safe in a message or a log.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
