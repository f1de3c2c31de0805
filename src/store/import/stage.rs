//! The temporary tables in which an import's rows wait.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde::Serialize;

use super::Tally;
use crate::{
    domain::{Change, Edit, Entity, Id},
    store::{
        Result,
        connection::{Tx, rows, text},
    },
};

/// Rows in one statement.
const BATCH: usize = 50_000;
/// Past this many rows, whose fingerprints take 256 MB, keys are taken to repeat.
const FINGERPRINTS: usize = 1 << 25;
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// The columns of ratings, interactions or edges, so that one query text serves all three.
pub(super) struct Shape {
    pub name: &'static str,
    /// The first two are ids.
    pub keys: &'static [&'static str],
    pub second: Entity,
    pub value: Option<&'static str>,
    pub time: Option<&'static str>,
    /// The change that deletes one row by its two ids, if they are its whole key.
    pub deletion: Option<fn(Id, Id) -> Change>,
    cells: fn(&Edit) -> Option<[Cell<'_>; 4]>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    Text(&'a str),
    Real(f64),
    Int(Option<i64>),
}

use Cell::{Int, Real, Text};

pub(super) const RATINGS: Shape = Shape {
    name: "ratings",
    keys: &["user_id", "item_id"],
    second: Entity::Item,
    value: Some("rating"),
    time: Some("rated_at"),
    deletion: Some(|user, item| Change::Unrated { user, item }),
    cells: |edit| {
        let Edit::Rate(row) = edit else { return None };
        Some([Text(row.user.as_str()), Text(row.item.as_str()), Real(row.value), Int(row.time.map(|time| time.0))])
    },
};

pub(super) const INTERACTIONS: Shape = Shape {
    name: "interactions",
    keys: &["user_id", "item_id", "kind"],
    second: Entity::Item,
    value: None,
    time: Some("happened_at"),
    deletion: None,
    cells: |edit| {
        let Edit::Interact(row) = edit else { return None };
        Some([Text(row.user.as_str()), Text(row.item.as_str()), Text(&row.kind), Int(row.time.map(|time| time.0))])
    },
};

pub(super) const TRUST: Shape = Shape {
    name: "trust",
    keys: &["truster", "trustee"],
    second: Entity::User,
    value: Some("weight"),
    time: None,
    deletion: Some(|truster, trustee| Change::Untrusted { truster, trustee }),
    cells: |edit| {
        let Edit::Trust(row) = edit else { return None };
        Some([Text(row.truster.as_str()), Text(row.trustee.as_str()), Real(row.weight), Int(None)])
    },
};

impl Shape {
    pub fn table(&self) -> String {
        format!("tastemaker_{}", self.name)
    }

    /// In the table's order, without `position`.
    pub fn columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.iter().copied().chain(self.value).chain(self.time)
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

/// A temporary table with its target's keys, its value as `amount`, its time as `moment`, and each row's `turn`.
pub(super) struct Staged {
    pub shape: &'static Shape,
    pub name: String,
    pub tally: Tally,
    /// A hash of each row's key.
    fingerprints: Vec<u64>,
}

impl Staged {
    pub async fn create(tx: &mut Tx, shape: &'static Shape) -> Result<Self> {
        let name = format!("tastemaker_staged_{}", shape.name);
        let keys: String = shape.keys.iter().map(|key| format!("{key} {}, ", id_type(tx))).collect();
        let amount = if shape.value.is_some() { "amount DOUBLE PRECISION, " } else { "" };
        if !tx.is_postgres() {
            // An import that failed on this connection may have left it.
            tx.execute(&format!("DROP TABLE IF EXISTS temp.{name}"), &[]).await?;
        }
        tx.execute(&format!("CREATE TEMPORARY TABLE {name} ({keys}{amount}moment BIGINT, turn BIGINT)"), &[]).await?;
        Ok(Self { shape, name, tally: Tally::default(), fingerprints: Vec::new() })
    }

    /// False only if no key came twice, which spares the database a sort that takes longer than the insert.
    pub fn may_repeat(&mut self) -> bool {
        self.fingerprints.sort_unstable();
        self.fingerprints.len() as u64 != self.tally.given
            || self.fingerprints.windows(2).any(|pair| pair[0] == pair[1])
    }

    /// The different ids in one of its columns.
    pub async fn ids(&self, tx: &mut Tx, column: &str) -> Result<Vec<Id>> {
        let ids: Vec<(String,)> = tx.all(&format!("SELECT DISTINCT {column} FROM {}", self.name), &[]).await?;
        Ok(ids.iter().map(|(id,)| Id::trusted(id)).collect())
    }

    /// Stages those of the edits that belong here.
    pub async fn add(&mut self, tx: &mut Tx, edits: &[Edit]) -> Result<()> {
        for edits in edits.chunks(BATCH) {
            let numbered = edits.iter().filter_map(self.shape.cells).zip(self.tally.given as i64..);
            let batch: Vec<[Cell; 5]> = numbered.map(|([a, b, c, d], turn)| [a, b, c, d, Int(Some(turn))]).collect();
            self.tally.given += batch.len() as u64;
            let key = |row: &[Cell; 5]| {
                FixedState::default().hash_one(row.map(|cell| if let Text(key) = cell { key } else { "" }))
            };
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
                    let cells = "value->>0, value->>1, value->>2, value->>3, value->>4";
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
fn binary(batch: &[[Cell; 5]]) -> Vec<u8> {
    let mut bytes = COPY_HEADER.to_vec();
    for row in batch {
        bytes.extend((row.len() as i16).to_be_bytes());
        for cell in row {
            let value: Option<&[u8]> = match *cell {
                Text(text) => Some(text.as_bytes()),
                Real(number) => Some(&number.to_be_bytes()),
                Int(Some(number)) => Some(&number.to_be_bytes()),
                Int(None) => None,
            };
            bytes.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
            bytes.extend_from_slice(value.unwrap_or_default());
        }
    }
    bytes.extend((-1_i16).to_be_bytes());
    bytes
}
