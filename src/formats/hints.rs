//! What the user has said about a file.

use std::{convert::Infallible, str::FromStr};

use smol_str::SmolStr;

use super::{DateOrder, Result, cell::Cell, columns::no_column, types::Type};

#[derive(Debug, Clone, Default)]
pub struct Hints {
    pub columns: Option<ColumnNames>,
    pub date_order: Option<DateOrder>,
    pub types: Vec<DeclaredType>,
    pub groups: Vec<Group>,
    /// The "rating" that stands for an interaction.
    pub unrated: Option<String>,
    /// The kind of the interactions that state none, and whether the user chose it.
    pub kind: Option<SmolStr>,
    pub is_kind_chosen: bool,
    /// Whether an export wrote the file, so that every cell means just what it says.
    pub is_export: bool,
}

/// A column flag's value.
#[derive(Debug, Clone)]
pub enum ColumnNames {
    /// `user,item,-,rating`: every column in order, with `-` for one to ignore.
    InOrder(Vec<String>),
    /// `user=Buyer,-=Notes`: new names for some of a header's.
    Renamed(Vec<(String, String)>),
}

/// `zip=text`: a column's type.
#[derive(Debug, Clone)]
pub struct DeclaredType {
    pub column: String,
    pub(super) kind: Type,
}

/// `genres=Action..Western` or `genres=Drama,Mystery`: 0/1 columns that become one list.
#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    /// The first and last column of each run.
    runs: Vec<(String, String)>,
}

impl Hints {
    pub(super) fn is_unrated(&self, cell: Cell) -> bool {
        let is_same =
            |text| cell.text == text || cell.number().is_some_and(|n| Some(n) == Cell { text, ..cell }.number());
        self.unrated.as_deref().is_some_and(is_same)
    }

    pub(super) fn renames(&self) -> &[(String, String)] {
        if let Some(ColumnNames::Renamed(renames)) = &self.columns { renames } else { &[] }
    }

    pub(super) fn names_in_order(&self) -> Option<&[String]> {
        if let Some(ColumnNames::InOrder(names)) = &self.columns { Some(names) } else { None }
    }
}

impl FromStr for ColumnNames {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let pair = |part: &str| part.split_once('=').map(|(new, old)| (new.trim().into(), old.trim().into()));
        let in_order = || Self::InOrder(text.split(',').map(|name| name.trim().into()).collect());
        Ok(text.split(',').map(pair).collect::<Option<_>>().map_or_else(in_order, Self::Renamed))
    }
}

impl FromStr for DeclaredType {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let declared = text
            .rsplit_once('=')
            .and_then(|(column, kind)| Some(Self { column: column.into(), kind: kind.parse().ok()? }));
        declared.ok_or("write COLUMN=TYPE, where TYPE is text, number, decimal-comma, boolean, date or list")
    }
}

impl FromStr for Group {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, runs) = text.split_once('=').ok_or("write NAME=FIRST..LAST or NAME=ONE,ANOTHER")?;
        let runs = runs.split(',').map(|run| run.split_once("..").unwrap_or((run, run)));
        let runs = runs.map(|(first, last)| (first.trim().into(), last.trim().into())).collect();
        Ok(Self { name: name.into(), runs })
    }
}

impl Group {
    /// A file that has none of the group's names is not meant. One that has only some is refused.
    pub(super) fn holds(&self, column: usize, names: &[String]) -> Result<bool> {
        let place = |wanted: &String| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        let found = |name: &String| place(name).ok_or_else(|| no_column(name, names));
        let is_meant = self.runs.iter().any(|(first, last)| place(first).or(place(last)).is_some());
        self.runs.iter().filter(|_| is_meant).try_fold(false, |holds, (first, last)| {
            let (first, last) = (found(first)?, found(last)?);
            Ok(holds || (first.min(last)..=first.max(last)).contains(&column))
        })
    }
}
