//! Splits separated text into records, keeping each one's line and noticing quotes that do not close.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::{
    Result,
    cell::{Form, Record},
    too_long, unreadable,
};
use crate::domain::Invalid;

/// The less often a separator turns up inside a value, the earlier it comes.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub(super) enum Separator {
    Tabs = b'\t',
    /// As MovieLens writes it, with no quoting. No text holds this byte, so each line comes whole.
    #[strum(to_string = "::")]
    DoubleColons = 0xff,
    Semicolons = b';',
    Pipes = b'|',
    Commas = b',',
    /// One or more.
    Spaces = b' ',
}

/// The parser does not tell a quoted `"NULL"` from a bare one, or an open quote from a closed one. This does.
pub(super) struct Records<R> {
    text: R,
    separator: Separator,
    parser: Reader,
    field: Vec<u8>,
    line_bytes: usize,
    lines: Lines,
}

/// Counts line ends of all three kinds.
#[derive(Default)]
struct Lines {
    ended: u64,
    last: u8,
}

impl Lines {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ended += u64::from(byte == b'\r' || (byte == b'\n' && self.last != b'\r'));
            self.last = byte;
        }
    }
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R, separator: Separator, line_bytes: usize) -> Self {
        let parser =
            ReaderBuilder::new().delimiter(separator as u8).quoting(separator != Separator::DoubleColons).build();
        Self { text, separator, parser, field: vec![0; 256], line_bytes, lines: Lines::default() }
    }

    /// Fills `record` with the next row that holds anything. Returns false at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.skip(|byte| matches!(byte, b' ' | b'\r' | b'\n'))?.is_some() {
            let line = self.lines.ended + 1;
            record.start(Some(line));
            while !self.read_cell(record).map_err(|error| error.at(format_args!("line {line}")))? {}
            if record.width() > 0 || record.fault.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the first byte that stays.
    fn skip(&mut self, skipped: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            match self.text.fill_buf().map_err(unreadable)?.first().copied() {
                Some(byte) if skipped(byte) => self.lines.pass(&[byte]),
                next => return Ok(next),
            }
            self.text.consume(1);
        }
    }

    /// Returns whether the cell was the row's last.
    fn read_cell(&mut self, record: &mut Record) -> Result<bool> {
        let is_quoted = self.skip(|byte| byte == b' ')? == Some(b'"') && self.separator != Separator::DoubleColons;
        let (start, mut length) = (record.raw.len(), 0);
        let (is_last, ending) = loop {
            let input = self.text.fill_buf().map_err(unreadable)?;
            let (result, read, written) = self.parser.read_field(input, &mut self.field[length..]);
            self.lines.pass(&input[..read]);
            record.raw.extend_from_slice(&input[..read]);
            self.text.consume(read);
            length += written;
            if record.raw.len() > self.line_bytes {
                let error = too_long(self.line_bytes);
                return Err(if is_quoted { error.at("a quote may be open") } else { error });
            }
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.field.resize(self.field.len() * 2, 0),
                ReadFieldResult::Field { record_end } => break (record_end, read.min(1)),
                ReadFieldResult::End => break (true, 0),
            }
        };
        let written = &record.raw[start..record.raw.len() - ending];
        let Ok(text) = str::from_utf8(&self.field[..length]) else {
            record.fault = Some(Invalid::new("invalid_text", "the row is not UTF-8, unlike those before it"));
            return Ok(is_last);
        };
        if self.separator == Separator::DoubleColons {
            text.split("::").for_each(|text| record.push(text.trim(), Form::Bare));
        } else if !is_quoted {
            record.push(text.trim(), Form::Bare);
        } else if is_closed(written.trim_ascii_end()) {
            record.push(&text[..text.len() - (written.len() - written.trim_ascii_end().len())], Form::Quoted);
        } else if written.iter().any(|byte| matches!(byte, b'\r' | b'\n')) || !written[1..].contains(&b'"') {
            // Later rows are now inside this cell, so skipping it would lose them too.
            return Err(Invalid::new("invalid_csv", "a quote opens a cell and does not close it"));
        } else {
            // Such as `"Weird Al" Yankovic`, from a program that quotes nothing.
            let text = String::from_utf8_lossy(written).into_owned();
            record.push(text.trim(), Form::Bare);
        }
        Ok(is_last)
    }
}

/// Whether a cell that starts with a quote ends with one, and doubles those between.
fn is_closed(written: &[u8]) -> bool {
    let inside = written[1..].strip_suffix(b"\"");
    inside.is_some_and(|inside| inside.split(|&byte| byte != b'"').all(|quotes| quotes.len() % 2 == 0))
}
