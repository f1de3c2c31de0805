//! Settles the type of each attribute column, from the store or else from all of its cells, and reads cells as that type.

use std::{fmt, str::FromStr};

use serde_json::{Number, Value};

use super::{
    Result,
    cell::{Cell, is_blank},
    columns::{Layout, listed, simplified, unclear},
};
use crate::domain::{AVAILABLE, AttributeType, Invalid, SHARES_LIKES, TITLE, quoted};

/// A longer part between pipes is prose, not a member of a list.
const MEMBER_BYTES: usize = 100;
/// A double holds no more, so longer numbers are codes.
const DIGITS: usize = 15;
/// In columns of other names a comma or a semicolon is punctuation, as in "Austin, TX".
const LIST_NAMES: &str =
    "genre genres tag tags category categories keywords labels topics subjects interests languages";

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Type {
    Text,
    Boolean,
    Number {
        decimal: char,
    },
    List {
        separator: char,
    },
    /// A 0/1 column that puts its own name into a group's list.
    Member(String),
}

/// `zip=text`: a column's type, as the user states it.
#[derive(Debug, Clone)]
pub struct DeclaredType {
    pub column: String,
    kind: Type,
}

impl FromStr for DeclaredType {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (column, kind) = match text.rsplit_once('=') {
            Some((column, "text")) => (column, Type::Text),
            Some((column, "boolean")) => (column, Type::Boolean),
            Some((column, "number")) => (column, Type::Number { decimal: '.' }),
            Some((column, "decimal-comma")) => (column, Type::Number { decimal: ',' }),
            Some((column, "list")) => (column, Type::List { separator: ',' }),
            _ => return Err("write COLUMN=TYPE, where TYPE is text, number, decimal-comma, boolean or list"),
        };
        Ok(Self { column: column.into(), kind })
    }
}

/// `genres=Action..Western` or `genres=Drama,Mystery`: 0/1 columns that become one list.
#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    /// The first and last column of each run.
    runs: Vec<(String, String)>,
}

impl FromStr for Group {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, runs) = text.split_once('=').ok_or("write NAME=FIRST..LAST or NAME=ONE,ANOTHER")?;
        let runs = runs.split(',').map(|run| run.split_once("..").unwrap_or((run, run)));
        Ok(Self {
            name: name.into(),
            runs: runs.map(|(first, last)| (first.trim().into(), last.trim().into())).collect(),
        })
    }
}

impl Group {
    /// Its runs of columns. None in a file that has none of their names.
    pub(super) fn columns(&self, layout: &Layout) -> Result<Vec<std::ops::RangeInclusive<usize>>> {
        let place = |wanted: &String| layout.names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        if self.runs.iter().all(|(first, last)| place(first).or(place(last)).is_none()) {
            return Ok(Vec::new());
        }
        let found = |name| {
            place(name).ok_or_else(|| unclear(format!("no column {} among {}", quoted(name), listed(&layout.names))))
        };
        let run = |(first, last): (usize, usize)| first.min(last)..=first.max(last);
        self.runs.iter().map(|(first, last)| Ok(run((found(first)?, found(last)?)))).collect()
    }
}

/// What a column's cells have shown so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Evidence {
    cells: u64,
    trues: u64,
    falses: u64,
    /// Whether a boolean is spelt with letters, and whether with a word that is no code, as NO and F are.
    has_letters: bool,
    has_plain_boolean: bool,
    with_points: u64,
    with_commas: u64,
    bracketed: u64,
    /// Whether any cell holds a pipe, a semicolon or a comma.
    separators: [bool; 3],
    has_prose: bool,
    /// A cell such as 1,234.
    two_readings: Option<String>,
    first_word: Option<String>,
    currency: Option<char>,
}

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const SEPARATORS: [char; 3] = ['|', ';', ','];

impl Evidence {
    pub fn add(&mut self, cell: Cell) {
        let text = cell.plain().trim();
        if cell.is_blank() || text == "NA" {
            return;
        }
        // Sums in different currencies do not compare.
        let currency = text.chars().find(|sign| CURRENCIES.contains(sign));
        let compares = currency.is_none_or(|sign| *self.currency.get_or_insert(sign) == sign);
        let [with_point, with_comma] = ['.', ','].map(|decimal| number(text, decimal).filter(|_| compares));
        self.cells += 1;
        self.trues += u64::from(boolean(text) == Some(true));
        self.falses += u64::from(boolean(text) == Some(false));
        self.has_letters |= text.starts_with(char::is_alphabetic);
        self.has_plain_boolean |= ["true", "false", "yes"].iter().any(|word| word.eq_ignore_ascii_case(text));
        self.with_points += u64::from(with_point.is_some());
        self.with_commas += u64::from(with_comma.is_some());
        self.bracketed += u64::from(bracketed(text).is_some());
        self.has_prose |= text.split('|').any(|part| part.len() > MEMBER_BYTES);
        for (seen, separator) in self.separators.iter_mut().zip(SEPARATORS) {
            *seen |= text.contains(separator);
        }
        match (with_point, with_comma) {
            (Some(_), Some(_)) if text.contains(',') => drop(self.two_readings.get_or_insert_with(|| text.into())),
            (None, None) => drop(self.first_word.get_or_insert_with(|| text.into())),
            _ => {}
        }
    }

    /// What the user declared comes first, then what the store holds, and only then what the cells suggest.
    pub fn conclude(&self, name: &str, declared: Option<&DeclaredType>, stored: Option<AttributeType>) -> Result<Type> {
        let separator = SEPARATORS.into_iter().zip(self.separators).find_map(|(mark, seen)| seen.then_some(mark));
        let list = Type::List { separator: separator.unwrap_or('|') };
        let all = |count| count == self.cells && count > 0;
        let is_list_name = LIST_NAMES.split(' ').any(|known| known == simplified(name));
        let has_both_booleans = self.has_letters && self.trues > 0 && self.falses > 0;
        Ok(match (declared.map(|declared| &declared.kind), stored) {
            (Some(Type::List { .. }), _) => list,
            (Some(kind), _) => kind.clone(),
            _ if name == TITLE => Type::Text,
            _ if [AVAILABLE, SHARES_LIKES].contains(&name) => Type::Boolean,
            (_, Some(AttributeType::Boolean)) => Type::Boolean,
            (_, Some(AttributeType::Number)) => self.number_type(name)?,
            // Genres that were stored one to an item are text, and still a list when an item has two.
            _ if is_list_name && (separator.is_some() || all(self.bracketed)) => list,
            (_, Some(AttributeType::Text)) => Type::Text,
            (_, Some(AttributeType::List)) => Type::List { separator: '|' },
            _ if all(self.trues + self.falses) && (self.has_plain_boolean || has_both_booleans) => Type::Boolean,
            _ if all(self.bracketed) || (separator == Some('|') && !self.has_prose) => list,
            _ if all(self.with_points) || all(self.with_commas) => self.number_type(name)?,
            _ => Type::Text,
        })
    }

    /// Numbers, with the decimal mark that reads more of the cells.
    fn number_type(&self, name: &str) -> Result<Type> {
        match &self.two_readings {
            Some(text) if self.with_points == self.with_commas => {
                let message = format!("in column {}, {} may hold thousands or decimals", quoted(name), quoted(text));
                Err(Invalid::new("ambiguous_number", message))
            }
            _ => Ok(Type::Number { decimal: if self.with_commas > self.with_points { ',' } else { '.' } }),
        }
    }

    /// The cell that kept a column with numbers in it from being numbers.
    pub fn spoiler(&self) -> Option<&str> {
        self.first_word.as_deref().filter(|_| 2 * self.with_points.max(self.with_commas) >= self.cells)
    }
}

impl Type {
    /// `None` where the cell says nothing.
    pub fn read(&self, cell: Cell) -> Result<Option<Value>> {
        let text = cell.plain().trim();
        // NA is a missing number, but as text it is Namibia.
        if cell.is_blank() || (text == "NA" && *self != Self::Text) {
            return Ok(None);
        }
        let value = match self {
            Self::Text => Some(text.into()),
            Self::Boolean => boolean(text).map(Value::from),
            Self::Number { decimal } => number(text, *decimal).map(Value::from),
            Self::Member(name) => boolean(text).map(|is_member| Value::from_iter(is_member.then(|| name.clone()))),
            Self::List { separator } => {
                let members = bracketed(text).unwrap_or_else(|| text.split(*separator).map(Into::into).collect());
                Some(members.iter().map(|member| member.trim()).filter(|member| !is_blank(member)).collect())
            }
        };
        let wanted = if matches!(self, Self::Number { .. }) { "a number" } else { "true or false" };
        value.map(Some).ok_or_else(|| Invalid::new("invalid_attribute", format!("{} is not {wanted}", quoted(text))))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Boolean => "boolean",
            Self::Number { .. } => "number",
            Self::List { .. } | Self::Member(_) => "list",
        })
    }
}

fn boolean(text: &str) -> Option<bool> {
    crate::domain::boolean(&text.into())
}

/// Reads a number with this decimal mark, and the other mark between thousands. A code such as 007 is none.
pub(super) fn number(text: &str, decimal: char) -> Option<Number> {
    let thousands = [if decimal == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let text = text.trim_matches(CURRENCIES).trim();
    let unsigned = text.trim_prefix('-');
    let whole = unsigned.split([decimal, 'e', 'E']).next()?;
    let mut groups = whole.split(thousands);
    let leading = groups.next()?;
    let is_grouped =
        whole.len() == leading.len() || ((1..=3).contains(&leading.len()) && groups.all(|group| group.len() == 3));
    let is_code = (whole.len() > 1 && whole.starts_with('0')) || whole.len() > DIGITS;
    // A code such as 12E4 has neither the mark nor the sign that programs give an exponent.
    let is_code = is_code || (unsigned.contains(['e', 'E']) && !unsigned.contains([decimal, '+', '-']));
    if is_code || !is_grouped || unsigned[whole.len()..].contains(thousands) || text.starts_with('+') {
        return None;
    }
    let value: f64 = text.replace(thousands, "").replace(decimal, ".").parse().ok()?;
    if value.fract() == 0.0 && value.abs() < 1e15 { Some((value as i64).into()) } else { Number::from_f64(value) }
}

/// The members of a list as JSON, Python or Postgres writes one: `["a", "b"]`, `['a', 'b']` or `{a,"b c"}`.
fn bracketed(text: &str) -> Option<Vec<String>> {
    let mut rest = text.strip_circumfix('[', ']').or_else(|| text.strip_circumfix('{', '}'))?.trim();
    if let Ok(members) = serde_json::from_str(text) {
        return Some(members);
    }
    let mut members = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (member, after) = match first {
            '"' | '\'' => rest[1..].split_once(first)?,
            _ => rest.split_at(rest.find(',').unwrap_or(rest.len())),
        };
        members.push(member.to_owned());
        rest = if after.is_empty() { after } else { after.strip_prefix(',')?.trim_start() };
    }
    Some(members)
}

/// An attribute column of separated text.
pub(super) struct Typed {
    pub column: usize,
    pub attribute: String,
    /// An unclear one is an error only when rows are read, since the store may yet settle it.
    pub kind: Result<Type>,
    /// Whether the store's type decided.
    pub is_stored: bool,
    pub evidence: Evidence,
}

impl Typed {
    pub fn read(&self, cell: Cell) -> Result<Option<Value>> {
        self.kind.as_ref().map_err(Invalid::clone)?.read(cell).map_err(|error| match self.is_stored {
            true => Invalid::new(
                "attribute_type",
                format!("{error}, as the stored values of {} are", quoted(&self.attribute)),
            ),
            false => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::cell::Form, *};

    fn column(name: &str, cells: &[&str]) -> Result<Value> {
        let cells = cells.iter().map(|text| Cell { text, form: Form::Bare });
        let mut evidence = Evidence::default();
        cells.clone().for_each(|cell| evidence.add(cell));
        let kind = evidence.conclude(name, None, None)?;
        cells.map(|cell| kind.read(cell).map(Option::unwrap_or_default)).collect()
    }

    #[test]
    fn numbers_are_read_by_the_marks_of_their_whole_column() {
        assert_eq!(column("price", &["9.5", "1,200", "12.0", "NA", "?"]), Ok(json!([9.5, 1200, 12, null, null])));
        assert_eq!(column("price", &["9,5", "1.200", "NULL"]), Ok(json!([9.5, 1200, null])));
        assert_eq!(column("price", &["9,50 €", "12\u{a0}000,5 €", "#DIV/0!"]), Ok(json!([9.5, 12000.5, null])));
        assert_eq!(column("price", &["$9.50", "£3"]), Ok(json!(["$9.50", "£3"])));
        assert_eq!(column("price", &["1,200", "7"]).unwrap_err().code, "ambiguous_number");
    }

    #[test]
    fn a_column_is_boolean_only_if_its_cells_can_be_nothing_else() {
        assert_eq!(column("stock", &["0", "1"]), Ok(json!([0, 1])));
        assert_eq!(column("country", &["NO"]), Ok(json!(["NO"])));
        assert_eq!(column("gender", &["F", "F"]), Ok(json!(["F", "F"])));
        for cells in [["t", "f"], ["Yes", "No"], ["1", "false"]] {
            assert_eq!(column("organic", &cells), Ok(json!([true, false])));
        }
        assert_eq!(column("shares_likes", &["1"]), Ok(json!([true])));
    }

    #[test]
    fn codes_stay_text() {
        for code in ["007", "+4917012", "12E4", "12345678901234567890", "1.2.3", "inf"] {
            assert_eq!(column("code", &[code, "12"]), Ok(json!([code, "12"])));
        }
    }

    #[test]
    fn every_spelling_of_a_list_gives_its_members() {
        for list in ["a|b c", "a; b c", "a, b c", r#"["a","b c"]"#, "['a', 'b c']", r#"{a,"b c"}"#] {
            assert_eq!(column("genres", &[list]), Ok(json!([["a", "b c"]])), "{list}");
        }
        assert_eq!(column("city", &["Austin, TX"]), Ok(json!(["Austin, TX"])));
        assert_eq!(column("title", &["1984", "This | That"]), Ok(json!(["1984", "This | That"])));
    }
}
