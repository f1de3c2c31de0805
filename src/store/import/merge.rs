//! Moves an import's waiting rows into the real tables.

use super::{Merging, Side, journal::Journal, stage::Staged};
use crate::{
    domain::{Id, Patch},
    store::{
        Result,
        connection::{Tx, int, text},
        write::{Writing, table},
    },
};

/// Users or items described in one statement.
const BATCH: usize = 2000;
/// From this many rows into an empty table, building its indexes afterwards is worth keeping its readers waiting.
const REBUILD_ROWS: u64 = 100_000;
/// Earlier than any time, for a row without one.
const UNDATED: i64 = i64::MIN + 1;

impl Merging<'_> {
    pub(super) async fn merge(&mut self) -> Result<()> {
        for side in &mut self.sides {
            side.describe(&mut self.writing, &mut self.journal, false).await?;
        }
        self.create_named().await?;
        for staged in &mut self.staged {
            staged.upsert(&mut self.writing, &staged.is_newer(">=")).await?;
        }
        Ok(())
    }

    /// A rating, an interaction or an edge creates the users and items that it names.
    pub(super) async fn create_named(&mut self) -> Result<()> {
        for side in &mut self.sides {
            for staged in &self.staged {
                for column in staged.shape.naming(side.entity) {
                    let sql = format!(
                        "INSERT INTO {} (id, attributes, position) SELECT id, '{{}}', $1
                         FROM (SELECT DISTINCT {column} AS id FROM {}) named WHERE true ON CONFLICT DO NOTHING",
                        table(side.entity),
                        staged.name
                    );
                    side.tally.named += self.writing.tx.execute(&sql, &[int(self.writing.counter.position)]).await?;
                }
            }
        }
        Ok(())
    }
}

impl Side {
    pub(super) async fn describe(&mut self, writing: &mut Writing<'_>, journal: &mut Journal, replace: bool) -> Result<()> {
        let patches: Vec<(&Id, &str)> = self.patches.iter().map(|(id, json)| (id, &**json)).collect();
        for batch in patches.chunks(BATCH) {
            let parse = |(_, json): &(_, &str)| Ok(Patch::new(serde_json::from_str(json)?, &writing.store.limits)?);
            let parsed: Vec<Patch> = batch.iter().map(parse).collect::<Result<_>>()?;
            let batch: Vec<_> = batch.iter().map(|(id, _)| *id).zip(&parsed).collect();
            let changes = writing.describe(self.entity, replace, &batch).await?;
            self.tally.written += changes.iter().flatten().count() as u64;
            journal.extend(changes.into_iter().flatten());
        }
        Ok(())
    }
}

impl Staged {
    /// SQL for whether the given row's time, or its lack of one, compares so with that of the stored row `t`.
    pub(super) fn is_newer(&self, comparison: &str) -> String {
        match self.shape.time {
            Some(time) => format!("coalesce(excluded.{time}, {UNDATED}) {comparison} coalesce(t.{time}, {UNDATED})"),
            None => format!("0 {comparison} 0"),
        }
    }

    /// Writes each key's latest row, if it is new, or differs from the stored row `t` and `wins` over it.
    pub(super) async fn upsert(&mut self, writing: &mut Writing<'_>, wins: &str) -> Result<()> {
        if self.tally.given == 0 {
            return Ok(());
        }
        let Writing { tx, counter, .. } = writing;
        let (shape, name, table) = (self.shape, &self.name, self.shape.table());
        let keys = shape.keys.join(", ");
        let pairs = [shape.value.zip(Some("amount")), shape.time.zip(Some("moment"))];
        let (targets, sources): (Vec<&str>, Vec<&str>) = pairs.into_iter().flatten().unzip();
        let order = format!("coalesce(moment, {UNDATED}) DESC, turn DESC");
        let latest = match tx.is_postgres() {
            true => format!("SELECT DISTINCT ON ({keys}) * FROM {name} ORDER BY {keys}, {order}"),
            false => format!(
                "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY {order}) AS place
                                FROM {name}) WHERE place = 1"
            ),
        };
        let (columns, cells) = (targets.join(", "), sources.join(", "));
        let insert = |from: &str| {
            format!("INSERT INTO {table} AS t ({keys}, {columns}, position) SELECT {keys}, {cells}, $1 FROM {from}")
        };
        let (sorted, unsorted) = (insert(&format!("({latest}) latest")), insert(name));
        let position = [int(counter.position)];
        if self.tally.given >= REBUILD_ROWS
            && let Some(rebuild) = tx.drop_indexes_if_empty(&table).await?
        {
            // A SQLite table is its own primary key, and fills fastest in that order.
            let sql = if tx.is_postgres() && !self.may_repeat() { unsorted } else { sorted };
            self.tally.written = tx.execute(&sql, &position).await?;
            for sql in rebuild {
                tx.execute(&sql, &[]).await?;
            }
            return Ok(());
        }
        let assignments: String = targets.iter().map(|column| format!("{column} = excluded.{column}, ")).collect();
        // The same value without a time is no news.
        let differs = targets
            .iter()
            .map(|column| format!("coalesce(excluded.{column} <> t.{column}, excluded.{column} IS NOT NULL)"));
        let sql = format!(
            "{sorted} WHERE true ON CONFLICT ({keys}) DO UPDATE SET {assignments}position = $1 WHERE ({}) AND ({wins})",
            differs.collect::<Vec<_>>().join(" OR ")
        );
        self.tally.written = tx.execute(&sql, &position).await?;
        Ok(())
    }
}

impl Tx {
    pub(super) async fn is_empty(&mut self, table: &str) -> Result<bool> {
        Ok(self.all::<(i64,)>(&format!("SELECT position FROM {table} LIMIT 1"), &[]).await?.is_empty())
    }

    /// Returns the statements that build them again, or `None` if the indexes stay.
    async fn drop_indexes_if_empty(&mut self, table: &str) -> Result<Option<Vec<String>>> {
        if !self.is_empty(table).await? {
            return Ok(None);
        }
        let listing = match self.is_postgres() {
            true => {
                "SELECT coalesce('ALTER TABLE ' || $1 || ' DROP CONSTRAINT ' || quote_ident(conname),
                                 'DROP INDEX ' || indexrelid::regclass),
                        coalesce('ALTER TABLE ' || $1 || ' ADD CONSTRAINT ' || quote_ident(conname) || ' ' ||
                                 pg_get_constraintdef(c.oid), pg_get_indexdef(indexrelid))
                 FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid AND conrelid = indrelid
                 WHERE indrelid = $1::regclass"
            }
            false => {
                "SELECT 'DROP INDEX \"' || name || '\"', sql FROM sqlite_schema
                 WHERE type = 'index' AND tbl_name = $1 AND sql IS NOT NULL"
            }
        };
        let (drops, rebuild): (Vec<String>, Vec<String>) =
            self.all::<(String, String)>(listing, &[text(table)]).await?.into_iter().unzip();
        self.execute("SAVEPOINT indexes", &[]).await?;
        if self.is_postgres() {
            self.execute("SET LOCAL lock_timeout = '2s'", &[]).await?;
        }
        for sql in drops {
            // A long reader, a foreign key or a role that does not own the table: the slower way still works.
            if self.execute(&sql, &[]).await.is_err() {
                self.execute("ROLLBACK TO SAVEPOINT indexes", &[]).await?;
                return Ok(None);
            }
        }
        Ok(Some(rebuild))
    }
}
