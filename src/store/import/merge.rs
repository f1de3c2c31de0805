//! Moves an import's waiting rows into the real tables.

use super::{
    Merging, Side, Terms,
    journal::Journal,
    shape::TimeColumn,
    stage::{FILE_SHIFT, Staged},
    unspooled,
};
use crate::{
    domain::{Id, Limits, Patch},
    store::{
        Result,
        connection::{Tx, int, text},
        rows::UNDATED,
        write::{Writing, table},
    },
};

/// Users or items described in one statement.
pub(super) const BATCH: usize = 2000;
/// From this many rows into an empty table, building its indexes afterwards is worth keeping its readers waiting.
const REBUILD_ROWS: u64 = 100_000;

impl Merging<'_> {
    /// Drops the rows that would undo a deletion, and gives those of merged ids to their users.
    pub(super) async fn leave_out_deleted(&mut self) -> Result<()> {
        self.redirect_merged().await?;
        self.leave_out_erased().await?;
        self.leave_out_older_than_removals().await?;
        self.leave_out_removed_since_dump().await
    }

    pub(super) async fn merge(&mut self) -> Result<()> {
        self.delete_missing_rows().await?;
        self.leave_out_described_since_dump().await?;
        for side in &mut self.sides {
            side.describe(&mut self.writing, &mut self.journal, &self.terms).await?;
        }
        self.create_named().await?;
        for staged in &mut self.staged {
            staged.upsert(&mut self.writing, &self.terms).await?;
        }
        self.delete_unlisted().await
    }

    /// A rating, an interaction or an edge creates the users and items that it names.
    async fn create_named(&mut self) -> Result<()> {
        for side in &mut self.sides {
            for staged in self.staged.iter().filter(|staged| staged.waiting > 0) {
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
    pub(super) fn ids(&self) -> Vec<Id> {
        self.patches.keys().cloned().collect()
    }

    pub(super) fn patches_of(&mut self, ids: &[Id], limits: &Limits) -> Result<Vec<Patch>> {
        ids.iter().map(|id| Ok(Patch::new(self.spool.get(self.patches[id]).map_err(unspooled)?, limits)?)).collect()
    }

    async fn describe(&mut self, writing: &mut Writing<'_>, journal: &mut Journal, terms: &Terms) -> Result<()> {
        let replace = terms.replacing(self.name()).is_some();
        for ids in self.ids().chunks(BATCH) {
            let patches = self.patches_of(ids, &writing.store.limits)?;
            let changes = writing.describe(self.entity, replace, &Vec::from_iter(ids.iter().zip(&patches))).await?;
            self.tally.written += changes.iter().flatten().count() as u64;
            journal.extend(changes.into_iter().flatten());
        }
        Ok(())
    }
}

impl Staged {
    /// SQL for whether the given row, `excluded`, differs from the stored row `t` and wins over it.
    pub(super) fn overwrites(&self, terms: &Terms) -> String {
        let shape = self.shape;
        let is_newer = |comparison| match shape.version() {
            Some(time) => format!("coalesce(excluded.{time}, {UNDATED}) {comparison} coalesce(t.{time}, {UNDATED})"),
            None => format!("0 {comparison} 0"),
        };
        let wins = match terms.replacing(shape.name) {
            Some(dump) => format!("NOT {} OR {}", dump.is_late("t"), is_newer(">")),
            None => is_newer(">="),
        };
        let differs = shape.values.iter().map(|column| format!("excluded.{column} IS DISTINCT FROM t.{column}"));
        // The same value without a time is no news.
        let differs = differs.chain(
            shape.version().map(|time| format!("coalesce(excluded.{time} <> t.{time}, excluded.{time} IS NOT NULL)")),
        );
        format!("({}) AND ({wins})", differs.collect::<Vec<_>>().join(" OR "))
    }

    /// A query for each key's latest row, or for the sum of an event's lines as `Interaction::sum_of` makes it.
    pub(super) fn one_for_each_key(&self, tx: &Tx) -> String {
        let (name, keys) = (&self.name, self.shape.keys.join(", "));
        let order = match self.shape.time {
            TimeColumn::Key(_) => {
                let total =
                    |cell| format!("CASE count(*) WHEN 1 THEN sum({cell}) ELSE round(sum({cell}) * 1e6) / 1e6 END");
                let lines = match self.file {
                    0 => name.clone(),
                    _ => format!(
                        "(SELECT *, max(turn) OVER (PARTITION BY {keys}) AS last FROM {name}) lines
                         WHERE turn >> {FILE_SHIFT} = last >> {FILE_SHIFT}"
                    ),
                };
                return format!(
                    "SELECT {keys}, CASE WHEN count(quantity) > 0 THEN {} END AS quantity, {} AS revenue
                     FROM {lines} GROUP BY {keys} ORDER BY {keys}",
                    total("coalesce(quantity, 1)"),
                    total("revenue")
                );
            }
            TimeColumn::Version(time) => format!("coalesce({time}, {UNDATED}) DESC, turn DESC"),
            TimeColumn::None => "turn DESC".into(),
        };
        match tx.is_postgres() {
            true => format!("SELECT DISTINCT ON ({keys}) * FROM {name} ORDER BY {keys}, {order}"),
            false => format!(
                "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY {order}) AS place
                                FROM {name}) WHERE place = 1"
            ),
        }
    }

    /// Writes each key's one row, if it is new or overwrites the stored one.
    async fn upsert(&mut self, writing: &mut Writing<'_>, terms: &Terms) -> Result<()> {
        if self.waiting == 0 {
            return Ok(());
        }
        let (Writing { tx, counter, .. }, has_repeats) = (writing, self.began_with_repeats());
        let (shape, name, table) = (self.shape, &self.name, self.shape.table());
        let keys = shape.keys.join(", ");
        let columns = Vec::from_iter(shape.columns()).join(", ");
        let insert =
            |from: &str| format!("INSERT INTO {table} AS t ({columns}, position) SELECT {columns}, $1 FROM {from}");
        let (sorted, unsorted) = (insert(&format!("({}) merged", self.one_for_each_key(tx))), insert(name));
        let position = [int(counter.position)];
        if self.waiting >= REBUILD_ROWS
            && let Some(rebuild) = tx.drop_indexes_if_empty(&table).await?
        {
            let mut fill = async |tx: &mut Tx, sql| {
                self.tally.written = tx.execute(sql, &position).await?;
                for sql in &rebuild {
                    tx.execute(sql, &[]).await?;
                }
                Ok(())
            };
            // Sorting takes longer than inserting, so first see whether the primary key finds any repeat at all.
            // A SQLite table is its own primary key, and fills fastest in that order.
            if tx.is_postgres() && !has_repeats {
                tx.execute("SAVEPOINT unsorted", &[]).await?;
                if fill(tx, &unsorted).await.is_ok() {
                    return Ok(());
                }
                tx.execute("ROLLBACK TO SAVEPOINT unsorted", &[]).await?;
            }
            return fill(tx, &sorted).await;
        }
        let assignments: String =
            shape.columns().skip(shape.keys.len()).map(|column| format!("{column} = excluded.{column}, ")).collect();
        let sql = format!(
            "{sorted} WHERE true ON CONFLICT ({keys}) DO UPDATE SET {assignments}position = $1 WHERE {}",
            self.overwrites(terms)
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
