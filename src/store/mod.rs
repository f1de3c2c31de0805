//! All SQL: the same queries on Postgres and on SQLite, but for imports and the bulk read of ratings.

mod admit;
mod connection;
mod definitions;
mod describe;
mod drift;
mod error;
mod events;
mod export;
mod grants;
mod import;
mod kinds;
mod known_rows;
mod log;
mod mentions;
mod merge;
mod migrate;
mod outcomes;
mod personal;
mod pool;
mod read;
mod rows;
mod session;
mod sqlite;
mod transaction;
mod types;
mod url;
mod versions;
mod write;

use jiff::SignedDuration;
use serde::Deserialize;

pub use connection::Store;
pub use error::{Error, Result};
pub use export::Exported;
pub use import::{Carried, Dumped, Import, ImportOptions, Imported, Replace, Tally};
pub use known_rows::KnownRows;
pub use log::{Commit, Head, Mark};
pub use outcomes::{Batch, Shown};
pub use personal::PersonalData;
pub use read::{Moment, Snapshot};
pub use versions::{Cause, Ending, Lease, ModelKey, SHUT_DOWN, State, Version};
pub use write::{Outcome, Written};

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub url: String,
    pub connections: u32,
    pub timeout: SignedDuration,
    pub lease: SignedDuration,
    pub erasure_grace: SignedDuration,
    pub keep_models: u32,
    pub keep_models_for: SignedDuration,
}
