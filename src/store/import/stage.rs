//! The temporary tables in which an import's rows wait.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use serde::Serialize;

use super::Tally;
use crate::{
    domain::{Change, Edit, Entity, Id},
    store::{
        Result,
        connection::{Tx, rows, text},
        rows::{UNDATED, time_key},
    },
};

/// Rows in one statement.
const BATCH: usize = 50_000;
/// How many of the first rows are searched for a repeated key.
const FINGERPRINTS: usize = 1 << 20;
/// A row's `turn` has its file's number above this many bits.
pub(super) const FILE_SHIFT: u32 = 40;
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// The columns of ratings, interactions or edges, so that one query text serves all three.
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
    cells: for<'a> fn(&'a Edit, &mut Vec<Cell<'a>>) -> Option<()>,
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
enum Cell<'a> {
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
        self.keys.iter().map(|key| format!("t.{key} = s.{key}")).collect::<Vec<_>>().join(" AND ")
    }

    /// The columns that hold ids of users, or of items.
    pub fn naming(&self, entity: Entity) -> impl Iterator<Item = &'static str> + use<> {
        let sides = [(self.keys[0], Entity::User), (self.keys[1], self.second)];
        sides.into_iter().filter(move |&(_, side)| side == entity).map(|(column, _)| column)
    }
}

/// A temporary table with its target's columns, and each row's `turn`.
pub(super) struct Staged {
    pub shape: &'static Shape,
    pub name: String,
    pub tally: Tally,
    /// Counts from 0 the files that have given rows.
    pub file: u64,
    is_file_over: bool,
    /// Hashes of the first rows' keys.
    fingerprints: Vec<u64>,
}

impl Staged {
    pub async fn create(tx: &mut Tx, shape: &'static Shape) -> Result<Self> {
        let name = format!("tastemaker_staged_{}", shape.name);
        let type_of = |column| match shape.time {
            TimeColumn::Version(time) | TimeColumn::Key(time) if column == time => "BIGINT",
            _ if shape.values.contains(&column) => "DOUBLE PRECISION",
            _ => id_type(tx),
        };
        let columns: String = shape.columns().map(|column| format!("{column} {}, ", type_of(column))).collect();
        if !tx.is_postgres() {
            // An import that failed on this connection may have left it.
            tx.execute(&format!("DROP TABLE IF EXISTS temp.{name}"), &[]).await?;
        }
        tx.execute(&format!("CREATE TEMPORARY TABLE {name} ({columns}turn BIGINT)"), &[]).await?;
        Ok(Self { shape, name, tally: Tally::default(), file: 0, is_file_over: false, fingerprints: Vec::new() })
    }

    pub fn began_with_repeats(&mut self) -> bool {
        self.fingerprints.sort_unstable();
        self.fingerprints.windows(2).any(|pair| pair[0] == pair[1])
    }

    pub fn next_file(&mut self) {
        self.is_file_over = self.tally.given > 0;
    }

    /// The different ids in one of its columns.
    pub async fn ids(&self, tx: &mut Tx, column: &str) -> Result<Vec<Id>> {
        let ids: Vec<(String,)> = tx.all(&format!("SELECT DISTINCT {column} FROM {}", self.name), &[]).await?;
        Ok(ids.iter().map(|(id,)| Id::trusted(id)).collect())
    }

    /// Stages those of the edits that belong here.
    pub async fn add(&mut self, tx: &mut Tx, edits: &[Edit]) -> Result<()> {
        let width = self.shape.columns().count() + 1;
        for edits in edits.chunks(BATCH) {
            let mut cells = Vec::new();
            for edit in edits {
                if (self.shape.cells)(edit, &mut cells).is_some() {
                    self.file += u64::from(std::mem::take(&mut self.is_file_over));
                    cells.push(Int(Some((self.file << FILE_SHIFT | self.tally.given) as i64)));
                    self.tally.given += 1;
                }
            }
            let batch: Vec<&[Cell]> = cells.chunks(width).collect();
            let key = |row: &&[Cell]| FixedState::default().hash_one(&row[..self.shape.keys.len()]);
            self.fingerprints.extend(batch.iter().map(key).take(FINGERPRINTS - self.fingerprints.len()));
            match tx {
                _ if batch.is_empty() => {}
                Tx::Postgres(connection) => {
                    let mut copy =
                        connection.copy_in_raw(&format!("COPY {} FROM STDIN (FORMAT binary)", self.name)).await?;
                    copy.send(binary(&batch)).await?;
                    copy.finish().await?;
                }
                Tx::Sqlite(_) => {
                    let cells = Vec::from_iter((0..width).map(|cell| format!("value->>{cell}"))).join(", ");
                    tx.execute(
                        &format!("INSERT INTO {} SELECT {cells} FROM {{rows}}", self.name),
                        &[text(&rows(batch)?)],
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }
}

/// The type of an id column, which must sort as those of the real tables do.
pub(super) fn id_type(tx: &Tx) -> &'static str {
    if tx.is_postgres() { "TEXT COLLATE \"C\"" } else { "TEXT" }
}

/// Postgres's binary COPY format, in which no text needs escaping.
fn binary(batch: &[&[Cell]]) -> Vec<u8> {
    let mut bytes = COPY_HEADER.to_vec();
    for row in batch {
        bytes.extend((row.len() as i16).to_be_bytes());
        for cell in *row {
            let value: Option<&[u8]> = match *cell {
                Text(text) => Some(text.as_bytes()),
                Real(Some(number)) => Some(&number.to_be_bytes()),
                Int(Some(number)) => Some(&number.to_be_bytes()),
                Real(None) | Int(None) => None,
            };
            bytes.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
            bytes.extend_from_slice(value.unwrap_or_default());
        }
    }
    bytes.extend((-1_i16).to_be_bytes());
    bytes
}
