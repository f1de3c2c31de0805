//! Reads a source as checked rows, after a first pass that settles what no single row can.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::{
    Content, DateOrder, Format, Hints, Histogram, Result, Row, Rules, Source,
    cell::{Cell, Form, Record, TOTALS},
    columns::{Layout, Role, unclear},
    dates,
    delimited::Records,
    header::{self, Shape},
    json,
    row::Cells,
    types::{Evidence, Type, Typed},
};
use crate::domain::{AttributeTypes, Invalid, Limits, quoted};

/// The line with which Postgres ends its own dumps.
const END_MARK: &[u8] = b"\\.";
/// A column with more values than this, or longer ones, holds something other than kinds of interaction.
const MOST_KINDS: usize = 100;
const KIND_BYTES: usize = 64;

pub struct BadRow {
    /// Counts from 1, without the header.
    pub row: u64,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub error: Invalid,
    /// The row as it was written.
    pub text: String,
}

pub struct Table<'a> {
    source: Source<'a>,
    pub(super) content: Content,
    pub(super) format: Format,
    line_bytes: usize,
    hints: Hints,
    /// Whether JSON must have the documented fields and no others.
    is_strict: bool,
    shape: Option<Shape>,
    typed: Vec<Typed>,
    /// The columns of the first row.
    columns: String,
    ending: Ending,
    rows: u64,
    ratings: Histogram,
    kinds: BTreeSet<SmolStr>,
}

/// How the text stops.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Ending {
    InsideLine,
    AfterLine,
    Marked,
}

impl<'a> Table<'a> {
    /// Goes through a file once, to find its columns, their types and its range of ratings.
    pub fn survey(source: Source<'a>, content: Content, hints: Hints, limits: &Limits) -> Result<Self> {
        let format = source.format()?;
        Self { hints, is_strict: false, ..Self::strict(source, format, content, limits) }.surveyed(limits)
    }

    /// The same for a request's body, whose JSON must have the documented fields and no others.
    pub fn upload(body: &'a [u8], format: Format, content: Content, limits: &Limits) -> Result<Self> {
        check_body(body, format)?;
        let table = Self::strict(Source::upload(body, format)?, format, content, limits);
        if format == Format::Csv { Self { is_strict: false, ..table }.surveyed(limits) } else { Ok(table) }
    }

    fn strict(source: Source<'a>, format: Format, content: Content, limits: &Limits) -> Self {
        Self {
            source,
            content,
            format,
            line_bytes: limits.line_bytes,
            hints: Hints::default(),
            is_strict: true,
            shape: None,
            typed: Vec::new(),
            columns: String::new(),
            ending: Ending::AfterLine,
            rows: 0,
            ratings: Histogram::default(),
            kinds: BTreeSet::new(),
        }
    }

    fn surveyed(mut self, limits: &Limits) -> Result<Self> {
        if self.format == Format::Csv {
            self.shape = header::find(&self.source, self.content, self.hints.columns.as_ref(), limits)?;
        }
        let attributes = self.shape.as_ref().map_or(&[][..], |shape| &shape.layout.attributes);
        let mut evidence = vec![Evidence::default(); attributes.len()];
        let (mut rows, mut ratings, mut columns) = (0, Histogram::default(), None);
        let (mut order, mut kinds) = (self.hints.date_order, BTreeSet::new());
        self.ending = self.records(&mut |record, layout| {
            rows += 1;
            let Ok(layout) = layout else { return Ok(()) };
            columns.get_or_insert_with(|| layout.describe(self.content));
            let cell = |role| layout.place(role).map(|column| record.cell(column));
            if let Some(rating) = cell(Role::Rating).filter(|&cell| !self.hints.is_unrated(cell)).and_then(Cell::number)
            {
                ratings.add(rating);
            }
            if let Some(kind) = self.kind_of(record, layout).filter(|kind| !kinds.contains(*kind)) {
                kinds.insert(SmolStr::from(kind));
                let too_many = || unclear(format!("the column of kinds has more than {MOST_KINDS} different values"));
                (kinds.len() <= MOST_KINDS).ok_or_else(too_many)?;
            }
            order = order.or_else(|| dates::order_of(cell(Role::Time)?.text));
            evidence.iter_mut().zip(attributes).for_each(|(seen, (column, _))| seen.add(record.cell(*column)));
            Ok(())
        })?;
        if let Some(shape) = &self.shape {
            self.typed = typed(&shape.layout, evidence, &self.hints)?;
        }
        (self.rows, self.ratings, self.hints.date_order) = (rows, ratings, order);
        (self.columns, self.kinds) = (columns.unwrap_or_default(), kinds);
        Ok(self)
    }

    /// The row's kind of interaction, if that could name a new one. A number is likelier a rating or a count.
    fn kind_of<'r>(&'r self, record: &'r Record, layout: &Layout) -> Option<&'r str> {
        let cell = |role| layout.place(role).map(|column| record.cell(column));
        let name = match (self.content, cell(Role::Kind)) {
            (Content::Interactions, Some(cell)) if !cell.is_blank() && cell.form != Form::Json => cell.plain(),
            (Content::Interactions, None) => self.hints.kind.as_deref()?,
            (Content::Ratings, _) if self.hints.is_unrated(cell(Role::Rating)?) => self.hints.kind.as_deref()?,
            _ => return None,
        };
        let is_name =
            name.starts_with(char::is_alphabetic) && name.len() <= KIND_BYTES && !name.contains(char::is_control);
        is_name.then_some(name)
    }

    /// The kinds of interaction that the rows name.
    pub fn kinds(&self) -> &BTreeSet<SmolStr> {
        &self.kinds
    }

    /// The attributes whose cells do not say their own type.
    pub fn untyped_attributes(&self) -> Vec<String> {
        let columns = self.typed.iter().filter(|typed| self.hints.is_open(typed));
        columns.map(|typed| typed.attribute.clone()).collect()
    }

    /// Reads those attributes as the types that they have in the store.
    pub fn adopt_types(&mut self, stored: &AttributeTypes) {
        for typed in self.typed.iter_mut().filter(|typed| self.hints.is_open(typed)) {
            let stored = stored.get(&typed.attribute).copied();
            typed.kind = typed.evidence.conclude(&typed.attribute, None, stored);
            typed.is_stored = stored.is_some();
        }
    }

    /// Visits each row of data with its columns, or with the reason that it has none.
    fn records(&self, visit: &mut dyn FnMut(&Record, Result<&Layout>) -> Result<()>) -> Result<Ending> {
        let mut ending = Ending::AfterLine;
        let mut is_mark = |record: &Record| {
            ending = match record.raw.last() {
                _ if record.raw.trim_ascii() == END_MARK => Ending::Marked,
                Some(b'\n' | b'\r') => Ending::AfterLine,
                _ => Ending::InsideLine,
            };
            ending == Ending::Marked
        };
        if let Some(shape) = &self.shape {
            let mut records = Records::new(self.source.text()?, shape.separator, self.line_bytes);
            let mut record = Record::default();
            while records.read(&mut record)? {
                if !is_mark(&record) && record.line >= Some(shape.first_line) && !repeats_header(&record, shape) {
                    visit(&record, fits(&record, &shape.layout))?;
                }
            }
            return Ok(ending);
        }
        let mut known: Option<Layout> = None;
        let mut object = |record: &Record| {
            if is_mark(record) {
                return Ok(());
            }
            let layout = match (&record.fault, known.take()) {
                (Some(fault), _) => Err(fault.clone()),
                (None, Some(layout)) if layout.names == record.keys => Ok(layout),
                (None, _) if self.is_strict => Layout::exact(self.content, &record.keys),
                (None, _) => Layout::named(self.content, &record.keys, self.hints.columns.as_ref()),
            };
            visit(record, layout.map(|layout| &*known.insert(layout)))
        };
        match self.format {
            Format::Csv => Ok(Ending::AfterLine),
            Format::JsonLines => json::read_lines(self.source.text()?, self.line_bytes, &mut object).map(|()| ending),
            Format::Json => {
                json::read_values(self.source.text()?, self.line_bytes, &mut object).map(|()| Ending::Marked)
            }
        }
    }

    /// Visits every row in order, until `visit` fails.
    pub fn read(&self, rules: &Rules, mut visit: impl FnMut(Result<Row, BadRow>) -> Result<()>) -> Result<()> {
        self.typed.iter().try_for_each(|typed| typed.kind.clone().map(drop))?;
        let (mut row, separator) = (0, self.shape.as_ref().map(|shape| shape.separator));
        let mut read = |record: &Record, layout: Result<&Layout>| {
            row += 1;
            let bad = |column, error| BadRow { row, line: record.line, column, error, text: record.as_written() };
            visit(layout.map_err(|error| bad(None, error)).and_then(|layout| {
                let Self { content, is_strict, ref hints, ref typed, .. } = *self;
                let cells = Cells { content, is_strict, separator, hints, typed, layout, record, rules };
                cells.row().map_err(|(column, error)| bad(column.map(|column| layout.names[column].clone()), error))
            }))
        };
        self.records(&mut read).map(drop)
    }

    pub fn content(&self) -> Content {
        self.content
    }

    /// Good and bad ones together.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn ratings(&self) -> &Histogram {
        &self.ratings
    }

    /// Why the text may be only the start of what its writer meant to write.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.ending {
            _ if self.rows == 0 => Some("it has no rows"),
            Ending::InsideLine => Some("its last line has no line end"),
            Ending::AfterLine if self.source.is_pipe() => {
                Some("it came through a pipe and does not end with a line holding only \\.")
            }
            _ => None,
        }
    }

    /// Whether the column or group of this name has been read as an attribute.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.typed.iter().any(|typed| typed.attribute.eq_ignore_ascii_case(name))
    }

    /// Says how the file is read, a line for each matter.
    pub fn describe(&self) -> Vec<String> {
        let form = match (&self.shape, self.format) {
            (Some(Shape { separator, header: Some(_), first_line, .. }), _) => {
                format!("separated by {}, header on line {}", separator.name(), first_line - 1)
            }
            (Some(Shape { separator, first_line, .. }), _) => {
                format!("separated by {}, no header, from line {first_line}", separator.name())
            }
            (None, Format::Csv) => "empty".into(),
            (None, Format::Json) => "JSON".into(),
            (None, Format::JsonLines) => "JSON Lines".into(),
        };
        let mut lines = vec![format!("{}, {form}", self.source)];
        lines.extend((!self.columns.is_empty()).then(|| format!("columns: {}", self.columns)));
        let has_kinds = self.shape.as_ref().is_none_or(|shape| shape.layout.place(Role::Kind).is_some());
        let needs_kind = match self.content {
            Content::Ratings => self.hints.unrated.is_some(),
            content => content == Content::Interactions && !has_kinds,
        };
        lines
            .extend(self.hints.kind.as_ref().filter(|_| needs_kind).map(|kind| format!("kind of interaction: {kind}")));
        lines.extend(self.hints.date_order.map(|order| match order {
            DateOrder::DayFirst => "dates: day first".to_owned(),
            DateOrder::MonthFirst => "dates: month first".to_owned(),
        }));
        let describe = |Typed { attribute, kind, evidence, is_stored, .. }: &Typed| match (kind, evidence.spoiler()) {
            (Err(_), _) => format!("{} unclear", quoted(attribute)),
            (Ok(kind), _) if *is_stored => format!("{} {kind} (as stored)", quoted(attribute)),
            (Ok(Type::Text), Some(cell)) => format!("{} text (because of {})", quoted(attribute), quoted(cell)),
            (Ok(kind), _) => format!("{} {kind}", quoted(attribute)),
        };
        let mut attributes: Vec<String> = self.typed.iter().map(describe).collect();
        attributes.dedup();
        lines.extend((!attributes.is_empty()).then(|| format!("attributes: {}", attributes.join(", "))));
        lines
    }
}

fn check_body(body: &[u8], format: Format) -> Result<()> {
    if body.trim_ascii().is_empty() {
        return Err(Invalid::new("empty_body", "the body is empty"));
    }
    // Read as a headerless table, its brackets would end up in ids.
    if format == Format::Csv && serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(body).is_ok() {
        return Err(Invalid::new("invalid_content", "the body is JSON, but its Content-Type says CSV"));
    }
    Ok(())
}

fn typed(layout: &Layout, evidence: Vec<Evidence>, hints: &Hints) -> Result<Vec<Typed>> {
    let groups: Vec<_> = hints.groups.iter().map(|group| Ok((group, group.columns(layout)?))).collect::<Result<_>>()?;
    let conclude = |((column, name), evidence): (&(usize, String), Evidence)| {
        let (attribute, kind) = match groups.iter().find(|(_, runs)| runs.iter().any(|run| run.contains(column))) {
            Some((group, _)) => (group.name.clone(), Ok(Type::Member(name.clone()))),
            None => (name.clone(), evidence.conclude(name, hints.declared(name), None)),
        };
        Typed { column: *column, attribute, kind, is_stored: false, evidence }
    };
    Ok(layout.attributes.iter().zip(evidence).map(conclude).collect())
}

/// Files that were joined end to end have a header for each part.
fn repeats_header(record: &Record, shape: &Shape) -> bool {
    let is_same = |(cell, name): (Cell, Cell)| cell.text.trim_start_matches('\u{feff}') == name.text;
    shape.header.as_ref().is_some_and(|header| {
        header.len() > 1 && header.len() == record.len() && record.cells().zip(header.cells()).all(is_same)
    })
}

/// A row may leave out cells at its end, but an extra one means that the others may have slipped.
fn fits<'a>(record: &Record, layout: &'a Layout) -> Result<&'a Layout> {
    let (cells, columns) = (record.width(), layout.names.len());
    let refuse = |message: String| Err(Invalid::new("invalid_csv", message));
    let is_total = |word: &&str| record.cell(0).text.eq_ignore_ascii_case(word);
    match &record.fault {
        Some(fault) => Err(fault.clone()),
        None if cells > columns => refuse(format!(
            "{} has {cells} cells for {columns} columns: a separator inside a value needs quotes",
            quoted(&record.as_written())
        )),
        None if record.len() == 1 && columns > 1 => {
            refuse(format!("{} has one cell for {columns} columns", quoted(&record.as_written())))
        }
        None if record.filled() < columns && record.cell(0).form == Form::Bare && TOTALS.iter().any(is_total) => {
            refuse(format!(
                "{} looks like a row of totals: remove it, or put the id in quotes",
                quoted(&record.as_written())
            ))
        }
        None => Ok(layout),
    }
}
