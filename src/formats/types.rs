//! Settles the type of each attribute column, from the store or else from all of its cells, and reads cells as that type.

use serde_json::Value;

use super::{
    Hints, Result,
    cell::{Cell, is_blank},
    columns::Layout,
    dates::{Calendar, is_date, is_surely_date},
    has_word,
    numbers::{CURRENCIES, Marks, number},
    products::VARIANT_SKU,
    roles::{Name, without_type},
};
use crate::domain::{AVAILABLE, AttributeType, DESCRIPTION, Invalid, SHARES_LIKES, TITLE, quoted};

/// A longer part between pipes is prose, not a member of a list.
const MEMBER_BYTES: usize = 100;
/// In columns of other names a comma or a semicolon is punctuation, as in "Austin, TX".
const LIST_NAMES: &str =
    "genre genres tag tags category categories keywords labels topics subjects interests languages";
/// In columns of other names a number such as 44269 is no spreadsheet's date.
const DATE_WORDS: &str = "date at released published added created updated opens expires since until";
const SEPARATORS: [char; 3] = ['|', ';', ','];

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Type {
    Text,
    Boolean,
    Number,
    DecimalComma,
    Date,
    /// With its separator.
    List(char),
    /// A 0/1 column that puts its own name into a group's list.
    #[strum(to_string = "grouped")]
    Member,
}

/// An attribute column of separated text, and what its cells have shown so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Column {
    pub place: usize,
    pub attribute: String,
    header: String,
    /// What the user, the attribute's name or the header says.
    pub declared: Option<Type>,
    pub stored: Option<AttributeType>,
    pub calendar: Calendar,
    cells: u64,
    trues: u64,
    falses: u64,
    /// Whether a boolean is spelt with letters, and whether with a word that is no code, as NO and F are.
    has_letters: bool,
    has_plain_boolean: bool,
    with_points: u64,
    with_commas: u64,
    dates: u64,
    bracketed: u64,
    separators: [bool; SEPARATORS.len()],
    has_prose: bool,
    /// A cell such as 1,234.
    two_readings: Option<String>,
    first_word: Option<String>,
    currency: Option<char>,
}

impl Column {
    pub fn new(layout: &Layout, (place, name): &(usize, String), hints: &Hints) -> Result<Self> {
        let given = hints.types.iter().find(|declared| declared.column.eq_ignore_ascii_case(name));
        let mut declared =
            given.map(|given| given.kind).or(match (name.as_str(), without_type(&layout.names[*place]).1) {
                (TITLE | DESCRIPTION | VARIANT_SKU, _) => Some(Type::Text),
                (AVAILABLE | SHARES_LIKES, _) => Some(Type::Boolean),
                (_, Some("token")) => Some(Type::Text),
                (_, Some("float")) => Some(Type::Number),
                (_, sequence) => sequence.map(|_| Type::List(' ')),
            });
        let mut attribute = name;
        for group in &hints.groups {
            if group.holds(*place, &layout.names)? {
                (attribute, declared) = (&group.name, Some(Type::Member));
            }
        }
        let calendar = Calendar { order: hints.date_order, counts_days: None };
        Ok(Self {
            place: *place,
            attribute: attribute.clone(),
            header: name.clone(),
            declared,
            calendar,
            ..Self::default()
        })
    }

    pub fn add(&mut self, cell: Cell, marks: &mut Marks) {
        let Some(text) = cell.figure().filter(|_| self.declared != Some(Type::Text)) else { return };
        let text = &*text;
        // Sums in different currencies do not compare.
        let currency = text.chars().find(|sign| CURRENCIES.contains(sign));
        let compares = currency.is_none_or(|sign| *self.currency.get_or_insert(sign) == sign);
        let [with_point, with_comma] = ['.', ','].map(|decimal| number(text, decimal).filter(|_| compares));
        let flag = boolean(text);
        self.cells += 1;
        self.trues += u64::from(flag == Some(true));
        self.falses += u64::from(flag == Some(false));
        self.has_letters |= text.starts_with(char::is_alphabetic);
        self.has_plain_boolean |= has_word("true false yes", text);
        self.with_points += u64::from(with_point.is_some());
        self.with_commas += u64::from(with_comma.is_some());
        // Dates are slow to tell, so a column that began with a hundred other things is given up.
        self.dates += u64::from((self.dates > 0 || self.cells < 100) && is_surely_date(text));
        self.bracketed += u64::from(bracketed(text).is_some());
        self.has_prose |= text.split('|').any(|part| part.len() > MEMBER_BYTES);
        self.separators = std::array::from_fn(|place| self.separators[place] || text.contains(SEPARATORS[place]));
        self.calendar.add(text);
        if with_point.is_some() != with_comma.is_some() {
            marks.add(text);
        }
        match (with_point, with_comma) {
            (Some(one), Some(other)) if one != other => drop(self.two_readings.get_or_insert_with(|| text.into())),
            (None, None) => drop(self.first_word.get_or_insert_with(|| text.into())),
            _ => {}
        }
    }

    /// What was declared comes first, then what the store holds, and only then what the cells suggest.
    pub fn conclude(&self, marks: Marks) -> Result<Type> {
        let separator = SEPARATORS.into_iter().zip(self.separators).find_map(|(mark, seen)| seen.then_some(mark));
        let (name, all) = (Name::new(&self.attribute), |count| count == self.cells && count > 0);
        let has_both_booleans = self.has_letters && self.trues > 0 && self.falses > 0;
        let list = Type::List(separator.unwrap_or('|'));
        Ok(match (self.declared, self.stored) {
            (Some(Type::List(mark)), _) if mark != ' ' || separator.is_some() => list,
            (Some(declared), _) => declared,
            (_, Some(AttributeType::Boolean)) => Type::Boolean,
            (_, Some(AttributeType::Date)) => Type::Date,
            (_, Some(AttributeType::Number)) => self.number_type(marks)?,
            // Genres that were stored one to an item are text, and still a list when an item has two.
            _ if has_word(LIST_NAMES, &name.joined) && (separator.is_some() || all(self.bracketed)) => list,
            (_, Some(AttributeType::Text)) => Type::Text,
            (_, Some(AttributeType::List)) => Type::List('|'),
            _ if all(self.trues + self.falses) && (self.has_plain_boolean || has_both_booleans) => Type::Boolean,
            _ if all(self.bracketed) || (separator == Some('|') && !self.has_prose) => list,
            _ if 2 * self.dates > self.cells || (self.calendar.counts_days == Some(true) && name.has(DATE_WORDS)) => {
                Type::Date
            }
            _ if all(self.with_points) || all(self.with_commas) => self.number_type(marks)?,
            _ => Type::Text,
        })
    }

    /// Numbers, with the decimal mark that reads more of the cells, or else with that of the file's other columns.
    fn number_type(&self, marks: Marks) -> Result<Type> {
        let has_commas = match &self.two_readings {
            Some(text) if self.with_points == self.with_commas => {
                let message =
                    format!("in column {}, {} may hold thousands or decimals", quoted(&self.header), quoted(text));
                marks.decimal(text).ok_or(Invalid::new("ambiguous_number", message))? == ','
            }
            _ => self.with_commas > self.with_points,
        };
        Ok(if has_commas { Type::DecimalComma } else { Type::Number })
    }

    /// `None` where the cell says nothing.
    pub fn read(&self, kind: Type, cell: Cell) -> Result<Option<Value>> {
        let text = cell.plain().trim();
        let Some(figure) = cell.figure().or_else(|| (kind == Type::Text && !cell.is_blank()).then_some(text.into()))
        else {
            return Ok(None);
        };
        let value = match kind {
            Type::Boolean => boolean(&figure).map(Value::from),
            Type::Member => boolean(&figure).map(|is_member| Value::from_iter(is_member.then(|| self.header.clone()))),
            Type::Number => number(&figure, '.').map(Value::from),
            Type::DecimalComma => number(&figure, ',').map(Value::from),
            Type::Date if self.calendar.counts_days == Some(true) || is_date(&figure) => {
                Some(self.calendar.read(&figure)?.to_string().trim_suffix("T00:00:00Z").into())
            }
            // Among dates, a word such as "soon" is kept.
            Type::Text | Type::Date => Some(text.into()),
            Type::List(separator) => {
                let members = bracketed(text).unwrap_or_else(|| text.split(separator).map(Into::into).collect());
                Some(members.iter().map(|member| member.trim()).filter(|member| !is_blank(member)).collect())
            }
        };
        value.map(Some).ok_or_else(|| {
            let wanted = if matches!(kind, Type::Boolean | Type::Member) { "true or false" } else { "a number" };
            let fault = format!("{} is not {wanted}", quoted(text));
            match self.stored {
                Some(_) => Invalid::new(
                    "attribute_type",
                    format!("{fault}, as the stored values of {} are", quoted(&self.attribute)),
                ),
                None => Invalid::new("invalid_attribute", fault),
            }
        })
    }

    pub fn describe(&self, marks: Marks) -> String {
        let (name, is_mostly_numbers) =
            (quoted(&self.attribute), 2 * self.with_points.max(self.with_commas) >= self.cells);
        match (self.conclude(marks), &self.first_word) {
            (Err(_), _) => format!("{name} unclear"),
            (Ok(kind), _) if self.stored.is_some() => format!("{name} {kind} (as stored)"),
            (Ok(Type::Text), Some(word)) if is_mostly_numbers => format!("{name} text (because of {})", quoted(word)),
            (Ok(kind), _) => format!("{name} {kind}"),
        }
    }
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    (text.len() <= "false".len()).then(|| crate::domain::boolean(&text.into()))?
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn column(name: &str, cells: &[&str]) -> Result<Value> {
        let (cells, mut marks) = (cells.iter().map(|text| Cell { text, ..Cell::EMPTY }), Marks::default());
        let layout = Layout::in_order(super::super::Content::Items, &["item".into(), name.into()])?;
        let mut column = Column::new(&layout, &layout.others[0], &Hints::default())?;
        cells.clone().for_each(|cell| column.add(cell, &mut marks));
        cells.map(|cell| column.read(column.conclude(marks)?, cell).map(Option::unwrap_or_default)).collect()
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
        for code in ["007", "+4917012", "12E4", "12345678901234567890", "1.2.10", "10-12-14", "inf"] {
            assert_eq!(column("code", &[code, code, "12"]), Ok(json!([code, code, "12"])));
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
