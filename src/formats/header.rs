//! Finds a table in separated text: the separator that gives the columns we need, and the line where rows begin.

use strum::VariantArray;

use super::{
    Content, Hints, Result, Source,
    cell::{Cell, Record},
    columns::{Layout, no_column, unclear},
    dates,
    delimited::{Records, Separator},
    source::start_of,
};
use crate::domain::quoted;

const SAMPLE_ROWS: usize = 50;

pub(super) struct Shape {
    pub separator: Separator,
    pub layout: Layout,
    pub header: Option<Record>,
    /// Titles and the header come before this line.
    pub first_line: u64,
}

/// The first rows, as one separator splits them.
struct Sample {
    separator: Separator,
    rows: Vec<Record>,
}

/// `None` for text without any row.
pub(super) fn find(source: &Source, content: Content, hints: &Hints, line_bytes: usize) -> Result<Option<Shape>> {
    let start = start_of(source.text()?, 2 * line_bytes)?;
    let sample = |&separator| {
        let (mut records, mut record) = (Records::new(&start[..], separator, line_bytes), Record::default());
        let next = || matches!(records.read(&mut record), Ok(true)).then(|| record.clone());
        Sample { separator, rows: std::iter::from_fn(next).take(SAMPLE_ROWS).collect() }
    };
    let mut samples: Vec<_> = Separator::VARIANTS.iter().map(sample).collect();
    // Either there is nothing, or the first row's fault explains more than its columns would.
    if samples.iter().any(|sample| sample.rows.is_empty())
        && !Records::new(&start[..], Separator::Commas, line_bytes).read(&mut Record::default())?
    {
        return Ok(None);
    }
    // Spaces also part the words of a title or of a column's name.
    if samples.iter().any(|sample| sample.separator != Separator::Spaces && sample.has_names_over_columns()) {
        samples.retain(|sample| sample.separator != Separator::Spaces);
    }
    // A single column may hold any separator but a comma.
    let surest = |shape: &Shape| {
        let is_split = shape.layout.names.len() > 1;
        (shape.separator != Separator::Spaces && is_split, shape.separator == Separator::Commas, !is_split)
    };
    let Some(shape) = samples.iter().filter_map(|sample| sample.with_header(content, hints)).max_by_key(surest) else {
        return most_even(&samples, hints.names_in_order()).without_known_header(content, hints).map(Some);
    };
    let is_found = |old: &str| shape.layout.names.iter().any(|name| name.eq_ignore_ascii_case(old));
    match hints.renames().iter().find(|(_, old)| !is_found(old)) {
        Some((_, old)) => Err(no_column(old, &shape.layout.names)),
        None => Ok(Some(shape)),
    }
}

/// The sample in which most rows have the same number of cells, or as many as there are `names`.
fn most_even<'a>(samples: &'a [Sample], names: Option<&[String]>) -> &'a Sample {
    let evenness = |sample: &&Sample| {
        let count = |width: usize| sample.rows.iter().filter(|row| row.len() == width).count();
        let even = sample.rows.iter().map(Record::len).filter(|&width| width > 1).map(count).max();
        (names.map(|names| count(names.len())), even, even.is_none() && sample.separator == Separator::Commas)
    };
    samples.iter().rev().max_by_key(evenness).unwrap_or(&samples[0])
}

fn texts(row: &Record) -> Vec<String> {
    row.cells().map(|cell| cell.text.trim().to_owned()).collect()
}

pub(super) fn is_value(cell: Cell) -> bool {
    cell.number().is_some() || dates::looks_like_time(cell.text)
}

impl Sample {
    fn shape(&self, layout: Layout, first: &Record, is_header: bool) -> Shape {
        let first_line = first.line.unwrap_or(0) + u64::from(is_header);
        Shape { separator: self.separator, layout, header: is_header.then(|| first.clone()), first_line }
    }

    /// Whether some row of names has as many cells as most rows have.
    fn has_names_over_columns(&self) -> bool {
        let heads = |(place, row): (usize, &Record)| {
            let is_even =
                || self.rows[place..].iter().filter(|below| below.len() == row.len()).count() * 2 > self.rows.len();
            row.filled() > 1 && !row.cells().any(is_value) && is_even()
        };
        self.rows.iter().enumerate().any(heads)
    }

    /// Looks for a row that names every column needed, below nothing that could be a header or data.
    fn with_header(&self, content: Content, hints: &Hints) -> Option<Shape> {
        self.rows.iter().enumerate().filter(|_| hints.names_in_order().is_none()).find_map(|(place, row)| {
            let is_table = |above: &Record| {
                above.filled() >= row.filled().max(3) && above.cells().chain(row.cells()).any(is_value)
            };
            let layout = Layout::named(content, &texts(row), hints.renames(), &self.rows[place + 1..]).ok()?;
            (!is_value(row.cell(0)) && !self.rows[..place].iter().any(is_table)).then(|| self.shape(layout, row, true))
        })
    }

    fn without_known_header(&self, content: Content, hints: &Hints) -> Result<Shape> {
        let titles = self.rows.iter().position(|row| row.filled() > 1).filter(|_| content.entity().is_none());
        let rows = &self.rows[titles.unwrap_or(0)..];
        let Some(first) = rows.first() else { return Err(unclear("the first row cannot be split into cells".into())) };
        let width = rows.iter().map(Record::width).max().unwrap_or(0);
        let shown = quoted(&first.as_written());
        if let Some(names) = hints.names_in_order() {
            if !(first.width()..=first.len().max(width)).contains(&names.len()) {
                return Err(unclear(format!("{} columns were named, but {shown} has {}", names.len(), first.len())));
            }
            let layout = Layout::in_order(content, names)?;
            let is_header = is_header(content, &layout, rows);
            return Ok(self.shape(layout, first, is_header));
        }
        let usual = usual_order(content, &rows[rows.len().min(2) - 1..], width);
        let layout = usual.map(|names| Layout::in_order(content, &names)).transpose()?;
        match layout {
            Some(layout) if hints.columns.is_none() && !is_header(content, &layout, rows) => {
                Ok(self.shape(layout, first, false))
            }
            _ if first.cells().any(is_value) => {
                Err(unclear(format!("there is no header, and a row such as {shown} could be read several ways")))
            }
            _ => Layout::named(content, &texts(first), hints.renames(), &rows[1..])
                .map(|layout| self.shape(layout, first, true)),
        }
    }
}

/// Whether the first row holds names, although they are not the usual ones.
fn is_header(content: Content, layout: &Layout, rows: &[Record]) -> bool {
    let (first, rest) = (&rows[0], &rows[1..]);
    let heads = |(column, cell): (usize, Cell)| {
        let below = || rest.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_blank());
        let is_name = (layout.id_columns().any(|id| id == column) && content.knows(cell.text))
            || layout.names.get(column).is_some_and(|name| name.eq_ignore_ascii_case(cell.text));
        let is_unique = below().all(|other| other.text != cell.text);
        !cell.is_blank() && ((is_name && is_unique) || (below().next().is_some() && below().all(is_value)))
    };
    !first.cells().any(is_value) && first.cells().enumerate().any(heads)
}

/// The columns of a file without a header, where its cells leave one reading.
fn usual_order(content: Content, rows: &[Record], width: usize) -> Option<Vec<String>> {
    let mostly = |column: usize, fits: &dyn Fn(Cell) -> bool| {
        2 * rows.iter().filter(|row| row.cell(column).is_blank() || fits(row.cell(column))).count() > rows.len()
    };
    let is_time = |column| mostly(column, &|cell| dates::looks_like_time(cell.text));
    let is_word = |column| mostly(column, &|cell| !is_value(cell));
    let is_rating = |column| !is_time(column) && mostly(column, &|cell| cell.number().is_some());
    let names = match (content, width) {
        (Content::Ratings, 3) if is_rating(2) => "user item rating",
        (Content::Ratings, 4) if is_rating(2) && is_time(3) => "user item rating timestamp",
        (Content::Interactions, 2) => "user item",
        (Content::Interactions, 3) if is_time(2) => "user item timestamp",
        (Content::Interactions, 3) if is_word(2) => "user item kind",
        (Content::Interactions, 4) if is_word(2) && is_time(3) => "user item kind timestamp",
        (Content::Trust, 2) => "truster trustee",
        (Content::Trust, 3) if is_rating(2) => "truster trustee weight",
        (Content::Tags, 3) if is_word(2) => "user item tag",
        (Content::Tags, 4) if is_word(2) && is_time(3) => "user item tag timestamp",
        _ => return None,
    };
    Some(names.split(' ').map(str::to_owned).collect())
}
