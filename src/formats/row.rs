//! Turns one record's cells into checked values.

use serde_json::Value;

use super::{
    Content, Hints, Result, Rules, amounts,
    catalogue::{Row, unite},
    cell::{Cell, Form, Record},
    columns::{Layout, Role},
    dates,
    delimited::Separator,
    types::Typed,
};
use crate::domain::{AttributeMap, Edge, Edit, Entity, Id, Interaction, Invalid, Patch, Rating, Time, quoted};

/// An error, with the column that caused it if one did.
type Fault = (Option<usize>, Invalid);

pub(super) struct Cells<'a> {
    pub content: Content,
    /// Whether times and attributes must be written as documented.
    pub is_strict: bool,
    /// Missing for JSON.
    pub separator: Option<Separator>,
    pub hints: &'a Hints,
    pub typed: &'a [Typed],
    pub layout: &'a Layout,
    pub record: &'a Record,
    pub rules: &'a Rules<'a>,
}

impl Cells<'_> {
    pub fn row(&self) -> Result<Row, Fault> {
        let edit = match self.content {
            Content::Ratings if !self.hints.is_unrated(self.cell(Role::Rating)) => Edit::Rate(Rating {
                user: self.id(Role::User)?,
                item: self.id(Role::Item)?,
                value: self
                    .take(Role::Rating, |cell| self.rules.scale.check(number(cell, "rating", "invalid_rating")?))?,
                time: self.time()?,
            }),
            Content::Ratings | Content::Interactions => Edit::Interact(Interaction {
                user: self.id(Role::User)?,
                item: self.id(Role::Item)?,
                kind: self.take(Role::Kind, |cell| match (self.layout.place(Role::Kind), &self.hints.kind) {
                    (Some(_), _) => self.rules.kinds.check(cell.plain()),
                    (None, Some(kind)) => self.rules.kinds.check(kind),
                    (None, None) => Err(Invalid::new("missing_field", "column \"kind\" is missing")),
                })?,
                time: self.time()?,
                quantity: self.amount(Role::Quantity)?,
                value: self.amount(Role::Value)?,
                recommendation: Some(self.cell(Role::Recommendation))
                    .filter(|cell| !cell.is_blank())
                    .map(|cell| cell.plain().into()),
            }),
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

    fn cell(&self, role: Role) -> Cell<'_> {
        self.layout.place(role).map_or(Cell::EMPTY, |column| self.record.cell(column))
    }

    fn take<T>(&self, role: Role, read: impl FnOnce(Cell) -> Result<T>) -> Result<T, Fault> {
        read(self.cell(role)).map_err(|error| (self.layout.place(role), error))
    }

    fn id(&self, role: Role) -> Result<Id, Fault> {
        self.take(role, |cell| cell.id(role.name(), self.rules.limits))
    }

    fn time(&self) -> Result<Option<Time>, Fault> {
        self.take(Role::Time, |cell| {
            let time = match cell.text {
                _ if cell.is_blank() => return Ok(None),
                text if self.is_strict => text.parse(),
                "" | "NA" => return Ok(None),
                text => dates::read(text, self.hints.date_order),
            };
            time?.not_after(self.rules.now, self.rules.limits).map(Some)
        })
    }

    fn amount(&self, role: Role) -> Result<Option<f64>, Fault> {
        self.take(role, |cell| {
            let text = cell.plain().trim();
            if cell.is_blank() || (!cell.is_json() && text == "NA") {
                return Ok(None);
            }
            let refusal = |why| Invalid::new("invalid_amount", format!("{} {} {why}", role.name(), quoted(text)));
            Interaction::amount(role.name(), amounts::read(text, self.separator).map_err(refusal)?).map(Some)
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
            Ok(map) if cell.form == Form::Json || !self.is_strict => Ok(map),
            _ if self.layout.place(Role::Attributes).is_none() || (cell.is_blank() && !self.is_strict) => {
                Ok(AttributeMap::new())
            }
            _ => Err(Invalid::new("invalid_attribute", format!("attributes {} are no JSON object", quoted(cell.text)))),
        })?;
        for typed in self.typed {
            let value = typed.read(self.record.cell(typed.column)).map_err(|error| (Some(typed.column), error))?;
            if let Some(value) = value {
                unite(&mut map, &typed.attribute, value);
            }
        }
        // JSON says its own types.
        for (column, name) in &self.layout.attributes {
            let value = match self.record.cell(*column) {
                Cell { text, form: Form::JsonString } => Value::from(text),
                Cell { text, form: Form::Json } => serde_json::from_str(text)
                    .map_err(|error| (Some(*column), Invalid::new("invalid_attribute", error.to_string())))?,
                _ => break,
            };
            map.insert(name.clone(), value);
        }
        let patch = Patch::new(map, self.rules.limits).map_err(|error| (None, error))?;
        Ok(Edit::Describe { entity, id, patch, replace: false })
    }
}

fn number(cell: Cell, name: &str, code: &'static str) -> Result<f64> {
    cell.number().ok_or_else(|| Invalid::new(code, format!("{name} {} is not a number", quoted(cell.text))))
}
