//! Rows in and out, as CSV, JSON or Parquet. Files and uploads go through the same reader.
//!
//! A `source` is split into records by `delimited`, `json` or `parquet`. Then `header`, `roles` and `columns` tell
//! what each column holds, a `survey` settles what no single row can, and `row` checks each record.

mod catalogue;
mod cell;
mod columns;
mod dates;
mod delimited;
mod header;
mod hints;
mod json;
mod manifest;
mod numbers;
mod parquet;
mod products;
mod roles;
mod row;
mod scale;
mod source;
mod survey;
mod table;
mod types;
mod upload;
mod writer;

pub use catalogue::Catalogue;
pub use dates::DateOrder;
pub use hints::{ColumnNames, DeclaredType, Group, Hints};
pub use manifest::{ExportFolder, Manifest};
pub use products::Products;
pub use row::{BadRow, Row, Rules};
pub use scale::Histogram;
pub use source::{Format, Source};
pub use table::Table;
pub use upload::read_upload;
pub use writer::CsvWriter;

use serde::{Deserialize, Serialize};

use crate::domain::{Entity, Invalid};

type Result<T, E = Invalid> = std::result::Result<T, E>;

/// What the rows of a file or an upload are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Content {
    Ratings,
    Interactions,
    Trust,
    Items,
    Users,
    Tags,
}

impl Content {
    pub fn name(self) -> &'static str {
        self.into()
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

fn unreadable(error: impl ToString) -> Invalid {
    Invalid::new("unreadable_file", error.to_string())
}

fn too_long(line_bytes: usize) -> Invalid {
    Invalid::new("limit_exceeded", format!("the row is longer than limits.line_bytes ({line_bytes})"))
}

/// Whether a list with spaces between its words has this one.
fn has_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
