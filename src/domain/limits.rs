//! How large an input may be. `config/default.toml` explains each limit.

use jiff::SignedDuration;
use serde::Deserialize;

use super::Invalid;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub id_bytes: usize,
    pub attribute_values: usize,
    pub attribute_bytes: usize,
    pub line_bytes: usize,
    pub body_bytes: usize,
    pub batch_rows: usize,
    pub list_length: usize,
    pub candidates: usize,
    pub filters: usize,
    pub queued_writes: usize,
    pub request_time: SignedDuration,
    pub clock_skew: SignedDuration,
}

impl Limits {
    /// Refuses `count` of `what` if it is over the limit called `setting`.
    pub fn check(what: &str, count: usize, setting: &str, limit: usize) -> Result<(), Invalid> {
        if count <= limit {
            return Ok(());
        }
        Err(Invalid::new("limit_exceeded", format!("{count} {what} are more than limits.{setting} ({limit})")))
    }
}
