//! Turns one record's cells into checked values.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Content, Hints, Products, Result, Table,
    catalogue::unite,
    cell::{Cell, Form, Record, narrow},
    columns::Layout,
    has_word,
    roles::Role,
    types::{Type, boolean},
};
use crate::domain::{
    AVAILABLE, AttributeMap, Edge, Edit, Entity, Id, Interaction, Invalid, Kinds, Limits, Patch, Rating, Scale, Time,
    quoted,
};

/// One row of a file or an upload.
#[derive(Debug)]
pub enum Row {
    Edit(Edit),
    /// A [`super::Catalogue`] turns these into attributes.
    Tagging {
        user: Id,
        item: Id,
        tag: String,
    },
    /// An order line that tells nothing about a user's taste, and why.
    LeftOut(&'static str),
}

pub struct BadRow {
    /// Counts from 1, without the header.
    pub row: u64,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub error: Invalid,
    /// The row as it was written.
    pub text: String,
}

/// What a row is checked against.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub limits: &'a Limits,
    pub kinds: &'a Kinds,
    pub products: &'a Products,
    pub scale: Scale,
    pub now: Time,
}

/// An error, with the column that caused it if one did.
type Fault = (Option<usize>, Invalid);

pub(super) struct Cells<'a> {
    pub table: &'a Table<'a>,
    /// Of the survey's attributes.
    pub types: &'a [Type],
    pub layout: &'a Layout,
    pub record: &'a Record,
    /// The first line of the record's order, which alone may say who placed it and when.
    pub opening: &'a Record,
    pub rules: &'a Rules<'a>,
}

impl Cells<'_> {
    pub fn row(&self) -> Result<Row, Fault> {
        let edit = match self.table.content {
            Content::Ratings if !self.table.hints.is_unrated(self.cell(Role::Rating)) => Edit::Rate(Rating {
                user: self.id(Role::User)?,
                item: self.id(Role::Item)?,
                value: self
                    .take(Role::Rating, |cell| self.rules.scale.check(number(cell, "rating", "invalid_rating")?))?,
                time: self.time()?,
            }),
            Content::Ratings | Content::Interactions => return self.interaction(),
            Content::Trust => Edit::Trust(self.edge()?),
            Content::Items => self.description(Entity::Item, Role::Item)?,
            Content::Users => self.description(Entity::User, Role::User)?,
            Content::Tags => {
                let tag = self.take(Role::Tag, |cell| match cell.plain().trim() {
                    _ if cell.is_blank() => Ok(String::new()),
                    tag if tag.contains('\0') => {
                        Err(Invalid::new("invalid_attribute", "the tag holds a NUL character"))
                    }
                    tag => Ok(tag.to_owned()),
                })?;
                return Ok(Row::Tagging { user: self.id(Role::User)?, item: self.id(Role::Item)?, tag });
            }
        };
        Ok(Row::Edit(edit))
    }

    fn interaction(&self) -> Result<Row, Fault> {
        let (has, hints) = (|role| self.layout.place(role).is_some(), &self.table.hints);
        let product = has(Role::Line)
            .then(|| self.rules.products.find(self.cell(Role::Item).text, self.cell(Role::Line).text))
            .flatten();
        let is_cancelled = self.cell(Role::Cancelled).figure().is_some_and(|text| boolean(&text) != Some(false));
        match () {
            () if self.table.is_strict || hints.is_export => {}
            () if is_cancelled => return Ok(Row::LeftOut("of a cancelled order")),
            () if self.cell(Role::User).is_missing() => return Ok(Row::LeftOut("without a user, such as a guest's")),
            () if has(Role::Order) && product.is_none() && self.cell(Role::Item).is_missing() => {
                return Ok(Row::LeftOut("without an item, such as a fee"));
            }
            () => {}
        }
        let quantity = self.amount(Role::Quantity)?;
        // The price of something that was only viewed is no revenue. That of a return may have either sign.
        let units = quantity.or((!has(Role::Kind)).then_some(1.0));
        let revenue = |(price, units): (f64, f64)| {
            Interaction::amount("value", if units < 0.0 { price.abs() } else { price } * units)
        };
        let priced = self.amount(Role::Price)?.zip(units).map(revenue).transpose().map_err(|error| (None, error))?;
        Ok(Row::Edit(Edit::Interact(Interaction {
            user: self.id(Role::User)?,
            item: product.cloned().map_or_else(|| self.id(Role::Item), Ok)?,
            kind: self.take(Role::Kind, |cell| match &hints.kind {
                _ if has(Role::Kind) => {
                    self.rules.kinds.check(cell.plain()).or_else(|_| self.rules.kinds.check(&kind_name(cell, hints)))
                }
                Some(kind) => self.rules.kinds.check(kind),
                None => Err(Invalid::new("missing_field", "column \"kind\" is missing")),
            })?,
            time: self.time()?,
            quantity,
            value: self.amount(Role::Value)?.or(priced),
            recommendation: Some(self.cell(Role::Recommendation))
                .filter(|cell| !cell.is_blank())
                .map(|cell| cell.plain().into()),
        })))
    }

    fn cell(&self, role: Role) -> Cell<'_> {
        let cell = self.layout.cell(role, self.record);
        let is_the_orders = matches!(role, Role::User | Role::Time | Role::Cancelled);
        if is_the_orders && cell.text.is_empty() { self.layout.cell(role, self.opening) } else { cell }
    }

    fn take<T>(&self, role: Role, read: impl FnOnce(Cell) -> Result<T>) -> Result<T, Fault> {
        read(self.cell(role)).map_err(|error| (self.layout.place(role), error))
    }

    fn id(&self, role: Role) -> Result<Id, Fault> {
        let has_floats = self.table.survey.has_float_ids[role as usize] == Some(true);
        self.take(role, |cell| {
            let whole = if has_floats { cell.without_zero_fraction() } else { None };
            whole.unwrap_or(cell).id(role.into(), self.rules.limits)
        })
    }

    fn time(&self) -> Result<Option<Time>, Fault> {
        self.take(Role::Time, |cell| {
            let time = match cell.figure() {
                _ if self.table.is_strict && !cell.is_blank() => cell.text.parse(),
                // Programs in Go, such as Gorse, write this for a time that was never set.
                Some(text) if self.table.hints.is_export || !text.starts_with("0001-01-01") => {
                    let clock = self.cell(Role::Clock).figure().filter(|_| !text.contains(':'));
                    let joined = clock.map(|clock| format!("{text} {clock}"));
                    self.table.survey.calendar.read(joined.as_deref().unwrap_or(&text))
                }
                _ => return Ok(None),
            };
            time?.not_after(self.rules.now, self.rules.limits).map(Some)
        })
    }

    fn amount(&self, role: Role) -> Result<Option<f64>, Fault> {
        self.take(role, |cell| {
            let Some(text) = cell.figure().or((cell.form == Form::JsonString).then_some(cell.text.into())) else {
                return Ok(None);
            };
            let refusal = |why| Invalid::new("invalid_amount", format!("{role} {} {why}", quoted(&text)));
            Interaction::amount(role.into(), self.table.survey.marks.amount(&text).map_err(refusal)?).map(Some)
        })
    }

    fn edge(&self) -> Result<Edge, Fault> {
        // In a signed network a dash is distrust, which must not pass for a weight left out.
        let given = |cell: Cell| {
            (!cell.is_blank() || cell.text == "-").then(|| number(cell, "weight", "invalid_weight")).transpose()
        };
        let edge = Edge::new(self.id(Role::Truster)?, self.id(Role::Trustee)?, self.take(Role::Weight, given)?);
        edge.map_err(|error| {
            (self.layout.place(if error.code == "self_trust" { Role::Trustee } else { Role::Weight }), error)
        })
    }

    fn description(&self, entity: Entity, role: Role) -> Result<Edit, Fault> {
        let id = self.id(role)?;
        let mut map = self.take(Role::Attributes, |cell| match serde_json::from_str(cell.text) {
            Ok(map) if cell.form == Form::Json || !self.table.is_strict => Ok(map),
            _ if self.layout.place(Role::Attributes).is_none() || (cell.is_blank() && !self.table.is_strict) => {
                Ok(AttributeMap::new())
            }
            _ => Err(Invalid::new("invalid_attribute", format!("attributes {} are no JSON object", quoted(cell.text)))),
        })?;
        for (column, &kind) in self.table.survey.attributes.iter().zip(self.types) {
            let value =
                column.read(kind, self.record.cell(column.place)).map_err(|error| (Some(column.place), error))?;
            value.into_iter().for_each(|value| unite(&mut map, &column.attribute, value));
        }
        // JSON and Parquet say their own types.
        for (column, name) in &self.layout.others {
            let value = match self.record.cell(*column) {
                Cell { text, form: Form::JsonString } => Value::from(text),
                Cell { text, form: Form::Json } => serde_json::from_str(text)
                    .map_err(|error| (Some(*column), Invalid::new("invalid_attribute", error.to_string())))?,
                _ => continue,
            };
            map.insert(name.clone(), value);
        }
        if let Some(hidden) = self.cell(Role::Hidden).figure() {
            map.entry(AVAILABLE)
                .or_insert((!boolean(&hidden).unwrap_or_else(|| has_word("draft archived unlisted", &hidden))).into());
        }
        let patch = Patch::new(map, self.rules.limits).map_err(|error| (None, error))?;
        Ok(Edit::Describe { entity, id, patch, replace: false })
    }
}

fn number(cell: Cell, name: &str, code: &'static str) -> Result<f64> {
    cell.number().ok_or_else(|| Invalid::new(code, format!("{name} {} is not a number", quoted(cell.text))))
}

/// Without the slips of typing that would make a new kind of an old one.
pub(super) fn kind_name<'a>(cell: Cell<'a>, hints: &Hints) -> Cow<'a, str> {
    if hints.is_export { cell.plain().into() } else { narrow(cell.plain().trim().trim_suffix('.')) }
}
