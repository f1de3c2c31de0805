//! Writes CSV in which a spreadsheet runs no formula, and which reads back as the same text.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use super::cell::{Cell, TOTALS, could_run};

/// Write a row's cells in order, then call [`Self::end_row`].
pub struct CsvWriter<W: Write> {
    out: BufWriter<W>,
    is_in_row: bool,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(out: W, header: &[&str]) -> io::Result<Self> {
        let mut writer = Self { out: BufWriter::new(out), is_in_row: false };
        header.iter().try_fold(&mut writer, |writer, name| writer.text(name))?.end_row()?;
        Ok(writer)
    }

    /// A user's text. It gets an apostrophe in front if it could pass for a formula.
    pub fn text(&mut self, text: &str) -> io::Result<&mut Self> {
        let guard = if could_run(text) { "'" } else { "" };
        // Some spreadsheets split at semicolons, and the reader trims or refuses some cells without quotes.
        let needs_quotes = text.contains([',', ';', '\t', '"', '\r', '\n'])
            || text.trim() != text
            || (!text.is_empty() && Cell { text, ..Cell::EMPTY }.is_missing())
            || TOTALS.iter().any(|word| word.eq_ignore_ascii_case(text));
        match needs_quotes {
            true => self.value(format_args!("\"{guard}{}\"", text.replace('"', "\"\""))),
            false => self.value(format_args!("{guard}{text}")),
        }
    }

    /// A number or a time, as it prints.
    pub fn value(&mut self, value: impl Display) -> io::Result<&mut Self> {
        let separator = if std::mem::replace(&mut self.is_in_row, true) { "," } else { "" };
        write!(self.out, "{separator}{value}")?;
        Ok(self)
    }

    /// A number or a time, or else an empty cell.
    pub fn optional(&mut self, value: Option<impl Display>) -> io::Result<&mut Self> {
        match value {
            Some(value) => self.value(value),
            None => self.value(""),
        }
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        self.is_in_row = false;
        self.out.write_all(b"\n")
    }

    pub fn finish(self) -> io::Result<W> {
        Ok(self.out.into_inner()?)
    }
}
