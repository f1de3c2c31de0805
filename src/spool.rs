//! Keeps many values for a while in a temporary file, so that memory need not grow with them.

use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::{Serialize, de::DeserializeOwned};
use tempfile::SpooledTempFile;

/// Up to this much stays in memory, so that small jobs need no temporary folder.
const BYTES_IN_MEMORY: usize = 32 << 20;

pub struct Spool(SpooledTempFile);

/// Where a value lies. Later ones sort after earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    start: u64,
    length: usize,
}

impl Default for Spool {
    fn default() -> Self {
        Self(SpooledTempFile::new(BYTES_IN_MEMORY))
    }
}

impl Spool {
    pub fn put(&mut self, value: &impl Serialize) -> io::Result<Span> {
        let (json, start) = (serde_json::to_vec(value)?, self.0.seek(SeekFrom::End(0))?);
        let named = |error| io::Error::other(format!("cannot write to the temporary folder (TMPDIR): {error}"));
        self.0.write_all(&json).map(|()| Span { start, length: json.len() }).map_err(named)
    }

    pub fn get<T: DeserializeOwned>(&mut self, span: Span) -> io::Result<T> {
        let mut json = vec![0; span.length];
        self.0.seek(SeekFrom::Start(span.start))?;
        self.0.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
