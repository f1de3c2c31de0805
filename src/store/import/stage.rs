//! The temporary tables in which an import's rows wait.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{
    Tally,
    shape::{
        Cell::{self, Int, Real, Text},
        Shape, TimeColumn,
    },
};
use crate::{
    domain::{Edit, Id},
    store::{
        Result,
        connection::{Tx, rows, text},
    },
};

/// Rows in one statement.
const BATCH: usize = 50_000;
/// How many of the first rows are searched for a repeated key.
const FINGERPRINTS: usize = 1 << 20;
/// A row's `turn` has its file's number above this many bits.
pub(super) const FILE_SHIFT: u32 = 40;
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// A temporary table with its target's columns, and each row's `turn`.
pub(super) struct Staged {
    pub shape: &'static Shape,
    pub name: String,
    pub tally: Tally,
    /// It holds no more rows than this.
    pub waiting: u64,
    /// Counts from 0 the files that have given rows.
    pub file: u64,
    is_file_over: bool,
    /// Hashes of the first rows' keys.
    fingerprints: Vec<u64>,
}

impl Staged {
    pub async fn create(tx: &mut Tx, role: &str, shape: &'static Shape) -> Result<Self> {
        let name = format!("tastemaker_{role}_{}", shape.name);
        let type_of = |column| match shape.time {
            TimeColumn::Version(time) | TimeColumn::Key(time) if column == time => "BIGINT",
            _ if shape.values.contains(&column) => "DOUBLE PRECISION",
            _ => id_type(tx),
        };
        let columns: String = shape.columns().map(|column| format!("{column} {}, ", type_of(column))).collect();
        tx.create_temporary(&name, &format!("{columns}turn BIGINT")).await?;
        let (tally, fingerprints) = Default::default();
        Ok(Self { shape, name, tally, waiting: 0, file: 0, is_file_over: false, fingerprints })
    }

    /// Fills it from a query for its columns.
    pub async fn fill(&mut self, tx: &mut Tx, query: &str) -> Result<()> {
        self.waiting = tx.execute(&format!("INSERT INTO {} {query}", self.name), &[]).await?;
        self.analyze(tx).await
    }

    /// Nothing else gathers statistics on a temporary table.
    pub async fn analyze(&self, tx: &mut Tx) -> Result<()> {
        if tx.is_postgres() && self.waiting > 0 {
            tx.execute(&format!("ANALYZE {}", self.name), &[]).await?;
        }
        Ok(())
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
                    (self.tally.given, self.waiting) = (self.tally.given + 1, self.waiting + 1);
                }
            }
            let batch: Vec<&[Cell]> = cells.chunks(width).collect();
            let key = |row: &&[Cell]| FixedState::default().hash_one(&row[..self.shape.keys.len()]);
            self.fingerprints.extend(batch.iter().map(key).take(FINGERPRINTS - self.fingerprints.len()));
            match tx {
                _ if batch.is_empty() => {}
                Tx::Postgres(session) => {
                    let (watch, sql) = (session.watch(), format!("COPY {} FROM STDIN (FORMAT binary)", self.name));
                    let copying = async {
                        let mut copy = session.copy_in_raw(&sql).await?;
                        copy.send(binary(&batch)).await?;
                        copy.finish().await
                    };
                    watch.over(copying).await?;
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

impl Tx {
    pub(super) async fn create_temporary(&mut self, name: &str, columns: &str) -> Result<()> {
        if !self.is_postgres() {
            // An import that failed on this connection may have left it.
            self.execute(&format!("DROP TABLE IF EXISTS temp.{name}"), &[]).await?;
        }
        self.execute(&format!("CREATE TEMPORARY TABLE {name} ({columns})"), &[]).await.map(drop)
    }

    pub(super) async fn drop_temporary(&mut self, name: &str) -> Result<()> {
        self.execute(&format!("DROP TABLE {name}"), &[]).await.map(drop)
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
