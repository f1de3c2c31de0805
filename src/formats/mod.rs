//! Rows in and out, as CSV, JSON or JSON Lines. Files and uploads go through the same reader.

mod amounts;
mod catalogue;
mod cell;
mod columns;
mod dates;
mod delimited;
mod header;
mod hints;
mod json;
mod manifest;
mod row;
mod scale;
mod source;
mod table;
mod types;
mod upload;
mod writer;

pub use catalogue::{Catalogue, Row};
pub use columns::ColumnNames;
pub use dates::DateOrder;
pub use hints::Hints;
pub use manifest::{ExportFolder, Manifest};
pub use scale::Histogram;
pub use source::Source;
pub use table::{BadRow, Table};
pub use types::{DeclaredType, Group};
pub use upload::read_upload;
pub use writer::CsvWriter;

use serde::{Deserialize, Serialize};

use crate::domain::{Entity, Invalid, Kinds, Limits, Scale, Time};

type Result<T, E = Invalid> = std::result::Result<T, E>;

/// What the rows of a file or an upload are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Ratings,
    Interactions,
    Trust,
    Items,
    Users,
    Tags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One object or an array.
    Json,
    JsonLines,
    /// With any of the usual separators.
    Csv,
}

/// What a row is checked against.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub limits: &'a Limits,
    pub kinds: &'a Kinds,
    pub scale: Scale,
    pub now: Time,
}

impl Content {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ratings => "ratings",
            Self::Interactions => "interactions",
            Self::Trust => "trust",
            Self::Items => "items",
            Self::Users => "users",
            Self::Tags => "tags",
        }
    }

    /// Whose attributes the rows hold.
    pub fn entity(self) -> Option<Entity> {
        match self {
            Self::Items => Some(Entity::Item),
            Self::Users => Some(Entity::User),
            _ => None,
        }
    }
}

fn unreadable(error: std::io::Error) -> Invalid {
    Invalid::new("unreadable_file", error.to_string())
}

fn too_long(line_bytes: usize) -> Invalid {
    Invalid::new("limit_exceeded", format!("the row is longer than limits.line_bytes ({line_bytes})"))
}
