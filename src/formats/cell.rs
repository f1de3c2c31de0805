//! One row's cells, whichever format they came from, and the plain values that a cell can hold.

use std::{borrow::Cow, ops::Range};

use super::Result;
use crate::domain::{Id, Invalid, Limits, quoted};

/// What heads the last row of a report, unless it is in quotes.
pub(super) const TOTALS: [&str; 3] = ["total", "totals", "grand total"];
const BLANKS: [&str; 10] = ["", "?", "-", "null", "\\n", "n/a", "nan", "nat", "<na>", "(no genres listed)"];
const SPREADSHEET_ERRORS: [&str; 5] = ["#div/0!", "#value!", "#ref!", "#num!", "#n/a"];
/// How R and Python write a missing value. As text, NA is Namibia.
const MISSING: [&str; 2] = ["NA", "None"];

pub(super) type Visit<'a> = &'a mut dyn FnMut(&Record) -> Result<()>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Form {
    Bare,
    Quoted,
    JsonString,
    /// Any other JSON value, as it was written.
    Json,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub form: Form,
}

/// A reader fills the same record again for each row.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    text: String,
    cells: Vec<(Range<usize>, Form)>,
    /// A JSON object's field names.
    pub keys: Vec<String>,
    /// The row as it was written.
    pub raw: Vec<u8>,
    /// Where it starts. The members of a JSON array have no line.
    pub line: Option<u64>,
    /// Why it could not be split into cells.
    pub fault: Option<Invalid>,
}

impl Record {
    pub fn start(&mut self, line: Option<u64>) {
        self.text.clear();
        self.cells.clear();
        self.keys.clear();
        self.raw.clear();
        (self.line, self.fault) = (line, None);
    }

    pub fn push(&mut self, text: &str, form: Form) {
        let start = self.text.len();
        self.text.push_str(text);
        self.cells.push((start..self.text.len(), form));
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// An empty cell past the row's end.
    pub fn cell(&self, column: usize) -> Cell<'_> {
        let cell = self.cells.get(column).map(|(range, form)| Cell { text: &self.text[range.clone()], form: *form });
        cell.unwrap_or(Cell::EMPTY)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// How many cells hold something.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|(range, _)| !range.is_empty()).count()
    }

    /// The number of cells, without empty ones at the end.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|(range, _)| !range.is_empty()).map_or(0, |last| last + 1)
    }

    /// Parquet has no such text, so its cells are joined.
    pub fn as_written(&self) -> String {
        match self.raw.is_empty() {
            true => Vec::from_iter(self.cells().map(|cell| cell.text)).join(","),
            false => String::from_utf8_lossy(self.raw.trim_ascii()).into_owned(),
        }
    }
}

impl<'a> Cell<'a> {
    pub const EMPTY: Self = Self { text: "", form: Form::Bare };

    pub fn is_json(self) -> bool {
        matches!(self.form, Form::Json | Form::JsonString)
    }

    /// Whether the cell says that there is no value.
    pub fn is_blank(self) -> bool {
        match self.form {
            Form::Json => self.text == "null",
            Form::JsonString => false,
            Form::Bare | Form::Quoted => is_blank(self.text),
        }
    }

    /// The same where a number, a time or an id belongs. Quotes keep a word such as NULL from meaning that.
    pub fn is_missing(self) -> bool {
        self.text.is_empty()
            || (self.form != Form::Quoted && self.is_blank())
            || (self.form == Form::Bare && MISSING.contains(&self.text))
    }

    /// The text of a number or a time, if there is one.
    pub fn figure(self) -> Option<Cow<'a, str>> {
        (!self.is_blank() && !self.text.is_empty() && !MISSING.contains(&self.text))
            .then(|| narrow(self.plain().trim()))
    }

    /// The text, without the apostrophe that kept a spreadsheet from running it.
    pub fn plain(self) -> &'a str {
        self.text.strip_prefix('\'').filter(|rest| !self.is_json() && could_run(rest)).unwrap_or(self.text)
    }

    pub fn id(self, name: &str, limits: &Limits) -> Result<Id> {
        let is_whole = || self.text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let why = match self.form {
            Form::Json if !is_whole() => "must be text or a whole number",
            Form::Bare if ["NULL", "\\N"].contains(&self.text) => "stands for a missing value",
            _ if self.text.is_empty() => "is empty",
            _ => return Id::new(self.plain(), limits),
        };
        Err(Invalid::new("invalid_id", format!("{name} {} {why}", quoted(self.text))))
    }

    /// `17850` for `17850.0`, which is how a spreadsheet writes a column of ids that has gaps.
    pub fn without_zero_fraction(self) -> Option<Self> {
        let whole = self.text.strip_suffix('0')?.trim_end_matches('0').strip_suffix(['.', ','])?;
        (!whole.is_empty() && whole.bytes().all(|byte| byte.is_ascii_digit())).then_some(Self { text: whole, ..self })
    }

    /// A rating or a weight. Those never have thousands, so a comma is a decimal one.
    pub fn number(self) -> Option<f64> {
        let text = self.plain().trim();
        let respelled = || narrow(text).replace(',', ".").parse().ok();
        text.parse().ok().or_else(respelled).filter(|number: &f64| number.is_finite())
    }
}

pub(super) fn is_blank(text: &str) -> bool {
    if text.starts_with(|sign: char| sign.is_ascii_digit()) {
        return false;
    }
    let text = text.trim();
    BLANKS.iter().chain(&SPREADSHEET_ERRORS).any(|blank| blank.eq_ignore_ascii_case(text))
}

/// With full-width digits, letters and signs as plain ones. A Unicode normal form would also turn 10² into 102.
pub(super) fn narrow(text: &str) -> Cow<'_, str> {
    let plain = |sign| match sign {
        '！'..='～' => char::from((sign as u32 - '！' as u32) as u8 + b'!'),
        '−' => '-',
        _ => sign,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(plain).collect() }
}

/// Apostrophes in front are looked past, so that text which starts with one of its own reads back whole.
pub(super) fn could_run(text: &str) -> bool {
    text.trim_start_matches('\'').trim_start().starts_with(['=', '+', '-', '@'])
}
