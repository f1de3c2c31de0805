//! What the user has said about a file.

use smol_str::SmolStr;

use super::{
    ColumnNames, DateOrder, DeclaredType, Group,
    cell::{Cell, Form},
    types::{Type, Typed},
};

#[derive(Debug, Clone, Default)]
pub struct Hints {
    pub columns: Option<ColumnNames>,
    pub date_order: Option<DateOrder>,
    pub types: Vec<DeclaredType>,
    pub groups: Vec<Group>,
    /// The "rating" that stands for an interaction.
    pub unrated: Option<String>,
    /// The kind of the interactions that state none.
    pub kind: Option<SmolStr>,
}

impl Hints {
    pub(super) fn declared(&self, name: &str) -> Option<&DeclaredType> {
        self.types.iter().find(|declared| declared.column.eq_ignore_ascii_case(name))
    }

    /// Whether the user has left the column's type open.
    pub(super) fn is_open(&self, typed: &Typed) -> bool {
        self.declared(&typed.attribute).is_none() && !matches!(typed.kind, Ok(Type::Member(_)))
    }

    pub(super) fn is_unrated(&self, cell: Cell) -> bool {
        let is_same = |text| {
            cell.text == text || cell.number().is_some_and(|n| Some(n) == Cell { text, form: Form::Bare }.number())
        };
        self.unrated.as_deref().is_some_and(is_same)
    }
}
