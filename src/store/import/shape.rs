//! The columns of the three tables of rows, so that one query text serves all of them.

use std::hash::{Hash, Hasher};

use serde::Serialize;

use crate::{
    domain::{Change, Edit, Entity, Id},
    store::{
        Result,
        connection::{Arg, Tx},
        rows::{self, UNDATED, time_key},
    },
};

/// Of ratings, interactions or edges.
pub(super) struct Shape {
    pub name: &'static str,
    /// The first two are ids.
    pub keys: &'static [&'static str],
    pub second: Entity,
    pub values: &'static [&'static str],
    pub time: TimeColumn,
    /// The change that deletes one row by its two ids, if they are its whole key.
    pub deletion: Option<fn(Id, Id) -> Change>,
    /// Adds the edit's cells in the order of [`Self::columns`], if it is such a row.
    pub cells: for<'a> fn(&'a Edit, &mut Vec<Cell<'a>>) -> Option<()>,
}

#[derive(Clone, Copy)]
pub(super) enum TimeColumn {
    None,
    /// It says which of a key's rows is the latest.
    Version(&'static str),
    /// It is the last of the keys, so each time has a row.
    Key(&'static str),
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Text(&'a str),
    Real(Option<f64>),
    Int(Option<i64>),
}

use Cell::{Int, Real, Text};

impl Hash for Cell<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Text(text) => text.hash(state),
            Real(number) => number.map(f64::to_bits).hash(state),
            Int(number) => number.hash(state),
        }
    }
}

pub(super) const RATINGS: Shape = Shape {
    name: "ratings",
    keys: &["user_id", "item_id"],
    second: Entity::Item,
    values: &["rating"],
    time: TimeColumn::Version("rated_at"),
    deletion: Some(|user, item| Change::Unrated { user, item }),
    cells: |edit, cells| {
        let Edit::Rate(row) = edit else { return None };
        cells.extend([Text(row.user.as_str()), Text(row.item.as_str())]);
        cells.extend([Real(Some(row.value)), Int(row.time.map(|time| time.0))]);
        Some(())
    },
};

pub(super) const INTERACTIONS: Shape = Shape {
    name: "interactions",
    keys: &["user_id", "item_id", "kind", "happened_at"],
    second: Entity::Item,
    values: &["quantity", "revenue"],
    time: TimeColumn::Key("happened_at"),
    deletion: None,
    cells: |edit, cells| {
        let Edit::Interact(row) = edit else { return None };
        cells.extend([Text(row.user.as_str()), Text(row.item.as_str()), Text(&row.kind)]);
        cells.extend([Int(Some(time_key(row.time))), Real(row.quantity), Real(row.value)]);
        Some(())
    },
};

pub(super) const TRUST: Shape = Shape {
    name: "trust",
    keys: &["truster", "trustee"],
    second: Entity::User,
    values: &["weight"],
    time: TimeColumn::None,
    deletion: Some(|truster, trustee| Change::Untrusted { truster, trustee }),
    cells: |edit, cells| {
        let Edit::Trust(row) = edit else { return None };
        cells.extend([Text(row.truster.as_str()), Text(row.trustee.as_str()), Real(Some(row.weight))]);
        Some(())
    },
};

impl Shape {
    pub fn table(&self) -> String {
        format!("tastemaker_{}", self.name)
    }

    pub fn columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.iter().chain(self.values).copied().chain(self.version())
    }

    pub fn version(&self) -> Option<&'static str> {
        if let TimeColumn::Version(column) = self.time { Some(column) } else { None }
    }

    /// SQL for the time of the given row `s`, which is NULL if it has none.
    pub fn given_time(&self) -> String {
        match self.time {
            TimeColumn::None => "CAST(NULL AS BIGINT)".into(),
            TimeColumn::Version(column) => format!("s.{column}"),
            TimeColumn::Key(column) => format!("nullif(s.{column}, {UNDATED})"),
        }
    }

    /// SQL for whether the given row `s` and the stored row `t` have one key.
    pub fn same_key(&self) -> String {
        self.same_key_as("s")
    }

    pub fn same_key_as(&self, given: &str) -> String {
        self.keys.iter().map(|key| format!("t.{key} = {given}.{key}")).collect::<Vec<_>>().join(" AND ")
    }

    /// SQL for its columns in the row `t`.
    pub fn selection(&self) -> String {
        Vec::from_iter(self.columns().map(|column| format!("t.{column}"))).join(", ")
    }

    /// The rows of a query for its [`Self::selection`], as the changes that would create them.
    pub async fn read(&self, tx: &mut Tx, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Change>> {
        Ok(match self.time {
            TimeColumn::Version(_) => {
                tx.all(sql, args).await?.into_iter().map(rows::rating).map(Change::Rated).collect()
            }
            TimeColumn::Key(_) => {
                tx.all(sql, args).await?.into_iter().map(rows::interaction::<String>).map(Change::Interacted).collect()
            }
            TimeColumn::None => tx.all(sql, args).await?.into_iter().map(rows::edge).map(Change::Trusted).collect(),
        })
    }

    /// The columns that hold ids of users, or of items.
    pub fn naming(&self, entity: Entity) -> impl Iterator<Item = &'static str> + use<> {
        let sides = [(self.keys[0], Entity::User), (self.keys[1], self.second)];
        sides.into_iter().filter(move |&(_, side)| side == entity).map(|(column, _)| column)
    }
}
