//! What can go wrong in the store, sorted by what the caller should do about it.

use crate::domain::Invalid;

/// Postgres's codes for a prepared statement that is missing, or is there already.
const LOST_STATEMENT: [&str; 2] = ["26000", "42P05"];

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// Nothing was stored, and a retry may work.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The service itself is behind. The message is fit for any caller.
    #[error("{0}")]
    Busy(&'static str),
    #[error("the database did not confirm the commit, so the write may or may not be stored; it is safe to repeat")]
    OutcomeUnknown,
    #[error("the import is saved, but only partly merged: {0}. A running server or the next command merges the rest")]
    Unfinished(String),
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("stored data is damaged: {0}")]
    Corrupt(String),
    #[error("another trainer has taken over")]
    LeaseLost,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        match &error {
            Database(cause) if cause.code().is_some_and(|code| passes(&code)) => {
                Self::Unavailable(cause.message().into())
            }
            Database(cause) if cause.code().is_some_and(|code| LOST_STATEMENT.contains(&&*code)) => {
                Self::Failed(format!("{}. Behind a pooler, add statement-cache-capacity=0 to the URL", cause.message()))
            }
            Database(cause) => Self::Failed(cause.message().into()),
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                Self::Unavailable(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

/// Whether an error code names a condition that passes, such as a lock, a restart or a full disk.
fn passes(code: &str) -> bool {
    if code.len() == 5 {
        // Postgres classes: connection, transaction state, rollback, resources, locks, shutdown, system.
        return ["08", "25", "40", "53", "55", "57", "58"].contains(&&code[..2]);
    }
    // SQLite's primary codes: busy, locked, read-only, I/O, full.
    code.parse::<u32>().is_ok_and(|code| [5, 6, 8, 10, 13].contains(&(code & 0xff)))
}
