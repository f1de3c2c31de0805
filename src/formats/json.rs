//! Splits JSON and JSON Lines into records, one object at a time.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufRead, Read},
};

use serde::de::{Deserializer as _, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};

use super::{
    Result,
    cell::{Form, Record, Visit},
    too_long, unreadable,
};
use crate::domain::Invalid;

/// Objects deeper than this hold no id or time, and are left for `Patch` to flatten.
const DEEPEST: usize = 4;

fn invalid(error: impl fmt::Display) -> Invalid {
    Invalid::new("invalid_json", format!("not valid JSON: {error}"))
}

pub(super) fn read_lines(mut text: impl BufRead, line_bytes: usize, visit: Visit) -> Result<()> {
    let (mut record, mut bytes) = (Record::default(), Vec::new());
    for line in 1.. {
        bytes.clear();
        if text.by_ref().take(line_bytes as u64 + 1).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            break;
        }
        if bytes.len() > line_bytes {
            return Err(too_long(line_bytes).at(format_args!("line {line}")));
        }
        if !bytes.trim_ascii().is_empty() {
            fill(&mut record, &bytes, Some(line));
            visit(&record)?;
        }
    }
    Ok(())
}

/// Reads an array of objects, or objects one after another.
pub(super) fn read_values(mut text: impl BufRead, line_bytes: usize, visit: Visit) -> Result<()> {
    let is_array = text.fill_buf().map_err(unreadable)?.trim_ascii_start().starts_with(b"[");
    let allowance = Cell::new(line_bytes);
    let mut parser = Deserializer::from_reader(Rationed { text, allowance: &allowance });
    let (mut record, mut refusal) = (Record::default(), None);
    let mut take = |value: Box<RawValue>| {
        allowance.set(line_bytes);
        fill(&mut record, value.get().as_bytes(), None);
        refusal = visit(&record).err();
        refusal.is_none()
    };
    let parsed = if is_array {
        parser.deserialize_seq(Members(take)).and_then(|()| parser.end())
    } else {
        parser
            .into_iter()
            .find_map(|value| value.map(|value| (!take(value)).then_some(())).transpose())
            .unwrap_or(Ok(()))
    };
    match (refusal, parsed) {
        (Some(refusal), _) => Err(refusal),
        (None, Err(_)) if allowance.get() == 0 => Err(too_long(line_bytes)),
        (None, parsed) => parsed.map_err(invalid),
    }
}

fn fill(record: &mut Record, json: &[u8], line: Option<u64>) {
    record.start(line);
    record.raw.extend_from_slice(json);
    // The parser counts lines within this one row.
    let place_in_row = |error: serde_json::Error| invalid(error.to_string().replace("line 1 column", "character"));
    record.fault = str::from_utf8(json)
        .map_err(invalid)
        .and_then(|json| push_fields(record, "", json).map_err(place_in_row))
        .err();
}

/// Adds a cell for each field of an object. Those of an object inside it get names such as `user.id`.
pub(super) fn push_fields(record: &mut Record, prefix: &str, json: &str) -> serde_json::Result<()> {
    let mut parser = Deserializer::from_str(json);
    parser.deserialize_map(Fields { record, prefix }).and_then(|()| parser.end())
}

/// Fails once a row has used up its bytes, before the parser has gathered it whole.
struct Rationed<'a, R> {
    text: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        self.allowance.set(self.allowance.get().checked_sub(read).ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(read)
    }
}

/// Passes an array's members to a function until it returns false.
struct Members<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while members.next_element()?.is_some_and(&mut self.0) {}
        Ok(())
    }
}

struct Fields<'a> {
    record: &'a mut Record,
    prefix: &'a str,
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let Self { record, prefix } = self;
        while let Some((mut key, value)) = fields.next_entry::<String, &RawValue>()? {
            key.insert_str(0, prefix);
            let json = value.get();
            if json.starts_with('{') && key != "attributes" && key.matches('.').count() < DEEPEST {
                push_fields(record, &(key + "."), json).map_err(A::Error::custom)?;
                continue;
            }
            record.keys.push(key);
            match json.strip_circumfix('"', '"') {
                Some(text) if !text.contains('\\') => record.push(text, Form::JsonString),
                Some(_) => {
                    record.push(&serde_json::from_str::<String>(json).map_err(A::Error::custom)?, Form::JsonString)
                }
                None => record.push(json, Form::Json),
            }
        }
        Ok(())
    }
}
