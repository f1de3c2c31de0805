//! Gathers what a small import changed, so that servers can follow it without a reload.

use super::stage::Staged;
use crate::{
    domain::Change,
    store::{
        Result,
        connection::{Tx, int},
    },
};

/// About the largest batch of a request. A server learns more rows than this faster by reloading.
const MOST_CHANGES: u64 = 10_000;
/// Keeps the log entry small enough to be read within `database.timeout`.
const MOST_ATTRIBUTE_BYTES: usize = 16 << 20;

pub(super) struct Journal {
    /// Missing once servers must reload.
    changes: Option<Vec<Change>>,
    attribute_bytes: usize,
}

impl Journal {
    pub fn new() -> Self {
        Self { changes: Some(Vec::new()), attribute_bytes: 0 }
    }

    pub fn changes(&self) -> Option<&[Change]> {
        self.changes.as_deref()
    }

    /// For what no [`Change`] can say.
    pub fn require_reload(&mut self) {
        self.changes = None;
    }

    /// Whether that many more changes are worth reading. If they are not, servers reload.
    pub fn make_room(&mut self, count: u64) -> bool {
        self.changes.take_if(|changes| changes.len() as u64 + count > MOST_CHANGES);
        self.changes.is_some() && count > 0
    }

    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            if let Change::Described { attributes, .. } = &change {
                self.attribute_bytes += attributes.as_json().len();
            }
            if self.attribute_bytes > MOST_ATTRIBUTE_BYTES || !self.make_room(1) {
                return self.require_reload();
            }
            self.changes.get_or_insert_default().push(change);
        }
    }

    /// Adds the ratings, interactions and edges that were written at `position`. They imply the ids that they name.
    pub async fn add_written(&mut self, tx: &mut Tx, staged: &[Staged; 3], position: i64) -> Result<()> {
        if self.make_room(staged.iter().map(|staged| staged.tally.written).sum()) {
            for Staged { shape, name, .. } in staged.iter().filter(|staged| staged.tally.written > 0) {
                // No index leads from a position to its rows, so the given keys do.
                let (columns, table, same_key) = (shape.selection(), shape.table(), shape.same_key());
                let sql = format!(
                    "SELECT DISTINCT {columns} FROM {name} s CROSS JOIN {table} t WHERE {same_key} AND t.position = $1"
                );
                self.extend(shape.read(tx, &sql, &[int(position)]).await?);
            }
        }
        Ok(())
    }
}
