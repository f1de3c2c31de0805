//! Reads a source as checked rows, after a first pass that surveys it.

use std::collections::BTreeSet;

use encoding_rs::UTF_8;
use foldhash::HashMap;
use smol_str::SmolStr;

use super::{
    BadRow, Content, DateOrder, Format, Hints, Histogram, Result, Row, Rules, Source,
    cell::{Cell, Form, Record, TOTALS},
    columns::Layout,
    delimited::{Records, Separator},
    header::{self, Shape, is_value},
    json, parquet,
    roles::Role,
    row::Cells,
    source::Bytes,
    survey::Survey,
    types::Column,
    unreadable,
};
use crate::domain::{AttributeTypes, Invalid, Limits, quoted};

/// The line with which Postgres ends its own dumps.
const END_MARK: &[u8] = b"\\.";
/// How many different sets of JSON keys are remembered.
const MOST_LAYOUTS: usize = 1000;

pub struct Table<'a> {
    pub(super) source: Source<'a>,
    pub(super) content: Content,
    pub(super) hints: Hints,
    /// Whether JSON must have the documented fields and no others.
    pub(super) is_strict: bool,
    pub(super) survey: Survey,
    line_bytes: usize,
    shape: Option<Shape>,
    pass: Pass,
}

/// What reading found beside the rows.
#[derive(Default)]
struct Pass {
    ends_inside_line: bool,
    has_end_mark: bool,
    totals_and_units: u64,
}

impl<'a> Table<'a> {
    /// Goes through a file once, to find its columns, their types and its range of ratings.
    pub fn survey(source: Source<'a>, content: Content, hints: Hints, limits: &Limits) -> Result<Self> {
        let mut table = Self { hints, is_strict: false, ..Self::strict(source, content, limits) };
        let (hints, mut survey) = (&table.hints, Survey::default());
        survey.calendar.order = hints.date_order;
        if table.source.format == Format::Csv {
            table.shape = header::find(&table.source, content, hints, limits.line_bytes)?;
        }
        if let Some(Shape { layout, separator, .. }) = &table.shape {
            let attributes = layout.others.iter().filter(|_| content.entity().is_some());
            survey.attributes = attributes.map(|column| Column::new(layout, column, hints)).collect::<Result<_>>()?;
            survey.marks.among_semicolons = *separator == Separator::Semicolons;
        }
        table.pass = table.records(&mut |record, layout| {
            survey.rows += 1;
            match layout {
                Ok(layout) => survey.add(record, layout, content, hints),
                Err(error) => (error.code != "ambiguous_columns").ok_or(error),
            }
        })?;
        survey.check_unused()?;
        table.survey = survey;
        table.adopt_date_order(table.date_order());
        Ok(table)
    }

    /// The same for a request's body, whose JSON must have the documented fields and no others.
    pub fn upload(body: &'a [u8], format: Format, content: Content, limits: &Limits) -> Result<Self> {
        if body.trim_ascii().is_empty() {
            return Err(Invalid::new("empty_body", "the body is empty"));
        }
        let source = Source::decoded(Bytes::Memory(body), (format != Format::Csv).then_some(UTF_8), format)?;
        match format {
            // Read as a headerless table, its brackets would end up in ids.
            Format::Csv if serde_json::from_slice::<Vec<serde::de::IgnoredAny>>(body).is_ok() => {
                Err(Invalid::new("invalid_content", "the body is JSON, but its Content-Type says CSV"))
            }
            Format::Csv => Self::survey(source, content, Hints::default(), limits),
            _ => Ok(Self::strict(source, content, limits)),
        }
    }

    fn strict(source: Source<'a>, content: Content, limits: &Limits) -> Self {
        let (hints, survey, pass) = Default::default();
        Self { source, content, hints, is_strict: true, survey, line_bytes: limits.line_bytes, shape: None, pass }
    }

    /// Good and bad ones together.
    pub fn rows(&self) -> u64 {
        self.survey.rows
    }

    pub fn ratings(&self) -> &Histogram {
        &self.survey.ratings
    }

    /// The kinds of interaction that the rows name.
    pub fn kinds(&self) -> &BTreeSet<SmolStr> {
        &self.survey.kinds
    }

    /// The order that some date has proved.
    pub fn date_order(&self) -> Option<DateOrder> {
        self.survey.calendar.order.or(self.survey.attributes.iter().find_map(|column| column.calendar.order))
    }

    /// Settles the dates that prove no order by themselves, such as those of one day's file.
    pub fn adopt_date_order(&mut self, order: Option<DateOrder>) {
        let Survey { calendar, attributes, .. } = &mut self.survey;
        let calendars = attributes.iter_mut().map(|column| &mut column.calendar).chain([calendar]);
        calendars.for_each(|calendar| calendar.order = calendar.order.or(order));
    }

    /// The attributes whose cells do not say their own type.
    pub fn untyped_attributes(&self) -> Vec<String> {
        let columns = self.survey.attributes.iter().filter(|column| column.declared.is_none());
        columns.map(|column| column.attribute.clone()).collect()
    }

    /// Reads those attributes as the types that they have in the store.
    pub fn adopt_types(&mut self, stored: &AttributeTypes) {
        let columns = self.survey.attributes.iter_mut().filter(|column| column.declared.is_none());
        columns.for_each(|column| column.stored = stored.get(&column.attribute).copied());
    }

    /// Whether the column or group of this name has been read as an attribute.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.survey.attributes.iter().any(|column| column.attribute.eq_ignore_ascii_case(name))
    }

    /// Whether these are order lines, which name variants and need [`super::Products`].
    pub fn needs_products(&self) -> bool {
        self.survey.layout.as_ref().is_some_and(|layout| layout.place(Role::Line).is_some())
    }

    /// Visits each row of data with its columns, or with the reason that it has none.
    fn records(&self, visit: &mut dyn FnMut(&Record, Result<&Layout>) -> Result<()>) -> Result<Pass> {
        let mut pass = Pass::default();
        let mut is_mark = |record: &Record| {
            let written = record.raw.trim_ascii();
            pass.has_end_mark = written == END_MARK || record.line.is_none();
            pass.ends_inside_line = !pass.has_end_mark && !matches!(record.raw.last(), Some(b'\n' | b'\r'));
            written == END_MARK || (written.starts_with(b"```") && record.len() < 2 && !self.is_strict)
        };
        if let Some(shape) = &self.shape {
            let mut records = Records::new(self.source.text()?, shape.separator, self.line_bytes);
            let (mut record, mut is_first) = (Record::default(), true);
            while records.read(&mut record)? {
                if is_mark(&record) || record.line < Some(shape.first_line) || repeats_header(&record, shape) {
                    continue;
                }
                match is_totals(&record, &shape.layout) | (std::mem::take(&mut is_first) && is_units(&record, shape)) {
                    true => pass.totals_and_units += 1,
                    false => visit(&record, fits(&record, &shape.layout))?,
                }
            }
            return Ok(pass);
        }
        let mut layouts: HashMap<Vec<String>, Layout> = HashMap::default();
        let object = &mut |record: &Record| {
            let layout = match (&record.fault, layouts.get(&record.keys)) {
                _ if is_mark(record) => return Ok(()),
                (Some(fault), _) => Err(fault.clone()),
                (None, Some(known)) => return visit(record, Ok(known)),
                (None, None) if self.is_strict => Layout::exact(self.content, &record.keys),
                (None, None) => {
                    Layout::named(self.content, &record.keys, self.hints.renames(), std::slice::from_ref(record))
                }
            };
            visit(record, layout.as_ref().map_err(Invalid::clone))?;
            let kept = layout.ok().filter(|_| layouts.len() < MOST_LAYOUTS);
            layouts.extend(kept.map(|layout| (record.keys.clone(), layout)));
            Ok(())
        };
        match (self.source.format, &self.source.bytes) {
            (Format::Csv, _) => {}
            (Format::JsonLines, _) => json::read_lines(self.source.text()?, self.line_bytes, object)?,
            (Format::Json, _) => json::read_values(self.source.text()?, self.line_bytes, object)?,
            (Format::Parquet, Bytes::File { file, gzip: false, .. }) => parquet::read(file, object)?,
            (Format::Parquet, _) => return Err(unreadable("Parquet compresses itself: unpack this file first")),
        }
        Ok(pass)
    }

    /// Visits every row in order, until `visit` fails.
    pub fn read(&self, rules: &Rules, mut visit: impl FnMut(Result<Row, BadRow>) -> Result<()>) -> Result<()> {
        let types = self.survey.attributes.iter().map(|column| column.conclude(self.survey.marks));
        let (types, mut row, mut opening) = (&types.collect::<Result<Vec<_>>>()?, 0, Record::default());
        let mut read = |record: &Record, layout: Result<&Layout>| {
            row += 1;
            let bad = |column, error| BadRow { row, line: record.line, column, error, text: record.as_written() };
            visit(layout.map_err(|error| bad(None, error)).and_then(|layout| {
                let order = layout.cell(Role::Order, record);
                if !order.is_missing()
                    && (order.text != layout.cell(Role::Order, &opening).text || record.keys != opening.keys)
                {
                    opening = record.clone();
                }
                // A line with a time of its own is another event, whatever its order is called.
                let time = layout.cell(Role::Time, record).text;
                let continues =
                    !order.is_missing() && (time.is_empty() || time == layout.cell(Role::Time, &opening).text);
                let opening = if continues { &opening } else { record };
                let cells = Cells { table: self, types, layout, record, opening, rules };
                cells.row().map_err(|(column, error)| bad(column.map(|column| layout.names[column].clone()), error))
            }))
        };
        self.records(&mut read).map(drop)
    }

    /// Why the text may be only the start of what its writer meant to write.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.source.bytes {
            _ if self.rows() == 0 => Some("it has no rows"),
            _ if self.pass.ends_inside_line => Some("its last line has no line end"),
            // A pipe ends in the same way whether its writer finished or died.
            Bytes::File { piped: true, .. } if !self.pass.has_end_mark => {
                Some("it came through a pipe and does not end with a line holding only \\.")
            }
            _ => None,
        }
    }

    /// Says how the file is read, a line for each matter.
    pub fn describe(&self) -> Vec<String> {
        let Self { source, survey, hints, content, .. } = self;
        let gzip = if matches!(source.bytes, Bytes::File { gzip: true, .. }) { "gzip, " } else { "" };
        let form = match &self.shape {
            Some(Shape { separator, header: Some(_), first_line, .. }) => {
                format!("separated by {separator}, header on line {}", first_line - 1)
            }
            Some(Shape { separator, first_line, .. }) => {
                format!("separated by {separator}, no header, from line {first_line}")
            }
            None => source.format.to_string(),
        };
        let lacks_kinds = survey.layout.as_ref().is_some_and(|layout| layout.place(Role::Kind).is_none());
        let floats = content.all_roles().filter(|&role| survey.has_float_ids[role as usize] == Some(true));
        let mut attributes: Vec<_> = survey.attributes.iter().map(|column| column.describe(survey.marks)).collect();
        attributes.dedup();
        let matters = [
            ("columns", survey.layout.as_ref().map(|layout| layout.describe(*content))),
            (
                "kind of interaction",
                hints.kind.as_ref().filter(|_| lacks_kinds && !survey.kinds.is_empty()).map(ToString::to_string),
            ),
            ("ids such as 7.0 read as whole numbers", Some(Vec::from_iter(floats.map(<&str>::from)).join(", "))),
            ("dates", self.date_order().map(|order| order.to_string())),
            ("attributes", Some(attributes.join(", "))),
            (
                "rows of totals or units left out",
                Some(self.pass.totals_and_units).filter(|&count| count > 0).map(|count| count.to_string()),
            ),
        ];
        let lines = matters
            .into_iter()
            .filter_map(|(matter, text)| Some(format!("{matter}: {}", text.filter(|text| !text.is_empty())?)));
        [format!("{gzip}{}, {form}", source.encoding.name())].into_iter().chain(lines).collect()
    }
}

/// Files that were joined end to end have a header for each part.
fn repeats_header(record: &Record, shape: &Shape) -> bool {
    let is_same = |(cell, name): (Cell, Cell)| cell.text.trim_start_matches('\u{feff}') == name.text;
    shape.header.as_ref().is_some_and(|header| {
        header.len() > 1 && header.len() == record.len() && record.cells().zip(header.cells()).all(is_same)
    })
}

/// Such as `Total,,20.5`: it has a gap, no other id, and nothing but numbers.
fn is_totals(record: &Record, layout: &Layout) -> bool {
    TOTALS.iter().any(|word| record.cell(0).text.eq_ignore_ascii_case(word))
        && record.cell(0).form == Form::Bare
        && record.filled() < layout.names.len()
        && layout.id_columns().all(|column| column == 0 || record.cell(column).is_blank())
        && record.cells().skip(1).all(|cell| !cell.text.contains(char::is_alphabetic))
}

/// Such as `,,kg,EUR`, right under a header.
fn is_units(record: &Record, shape: &Shape) -> bool {
    let lacks_ids = shape.layout.id_columns().all(|column| record.cell(column).text.is_empty());
    let is_unit = |cell: Cell| !is_value(cell) && cell.text.len() <= "(pieces)".len();
    shape.header.is_some() && record.fault.is_none() && lacks_ids && record.cells().all(is_unit)
}

/// A row may leave out cells at its end, but an extra one means that the others may have slipped.
fn fits<'a>(record: &Record, layout: &'a Layout) -> Result<&'a Layout> {
    let (cells, columns) = (record.width(), layout.names.len());
    let why = match &record.fault {
        Some(fault) => return Err(fault.clone()),
        None if cells > columns => {
            format!("{cells} cells for {columns} columns: a separator inside a value needs quotes")
        }
        None if record.len() == 1 && columns > 1 => format!("one cell for {columns} columns"),
        None => return Ok(layout),
    };
    Err(Invalid::new("invalid_csv", format!("{} has {why}", quoted(&record.as_written()))))
}
