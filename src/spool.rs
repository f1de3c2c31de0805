//! Keeps many values for a while in a temporary file, so that memory need not grow with them.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use serde::{Serialize, de::DeserializeOwned};

/// Up to this much stays in memory, so that small jobs need no temporary folder.
const BYTES_IN_MEMORY: usize = 16 << 20;

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    bytes_in_file: u64,
    /// What follows those.
    latest: Vec<u8>,
}

/// Where a value lies. Later ones sort after earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    start: u64,
    pub length: usize,
}

impl Spool {
    pub fn put(&mut self, value: &impl Serialize) -> io::Result<Span> {
        if self.latest.len() > BYTES_IN_MEMORY {
            self.spill()
                .map_err(|error| io::Error::other(format!("cannot write to the temporary folder (TMPDIR): {error}")))?;
        }
        let start = self.latest.len();
        serde_json::to_writer(&mut self.latest, value)?;
        Ok(Span { start: self.bytes_in_file + start as u64, length: self.latest.len() - start })
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::End(0))?;
        file.write_all(&self.latest)?;
        self.bytes_in_file += self.latest.len() as u64;
        self.latest.clear();
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&mut self, Span { start, length }: Span) -> io::Result<T> {
        let Some(file) = self.file.as_mut().filter(|_| start < self.bytes_in_file) else {
            return Ok(serde_json::from_slice(&self.latest[(start - self.bytes_in_file) as usize..][..length])?);
        };
        let mut json = vec![0; length];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_from_the_file_and_from_memory() {
        let (mut spool, value) = (Spool::default(), |number: usize| number.to_string().repeat(1 << 19));
        let mut spans = Vec::new();
        for number in 0..40 {
            spans.push(spool.put(&value(number)).unwrap());
            assert_eq!(spool.get::<String>(spans[number / 2]).unwrap(), value(number / 2));
        }
        assert!(spool.bytes_in_file > 0 && spool.get::<String>(spans[39]).unwrap() == value(39));
    }
}
