//! Moves an import's waiting rows into the real tables.

use super::{
    Merging, Side,
    journal::Journal,
    stage::{FILE_SHIFT, Staged, TimeColumn},
    unspooled,
};
use crate::{
    domain::Patch,
    store::{
        Result,
        connection::{Tx, int, text},
        rows::UNDATED,
        write::{Writing, table},
    },
};

/// Users or items described in one statement.
const BATCH: usize = 2000;
/// From this many rows into an empty table, building its indexes afterwards is worth keeping its readers waiting.
const REBUILD_ROWS: u64 = 100_000;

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
    pub(super) async fn describe(
        &mut self,
        writing: &mut Writing<'_>,
        journal: &mut Journal,
        replace: bool,
    ) -> Result<()> {
        let patches = Vec::from_iter(&self.patches);
        for batch in patches.chunks(BATCH) {
            let parse =
                |(_, span): &(_, &_)| Patch::new(self.spool.get(**span).map_err(unspooled)?, &writing.store.limits);
            let parsed: Vec<Patch> = batch.iter().map(parse).collect::<Result<_, _>>()?;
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
        match self.shape.version() {
            Some(time) => format!("coalesce(excluded.{time}, {UNDATED}) {comparison} coalesce(t.{time}, {UNDATED})"),
            None => format!("0 {comparison} 0"),
        }
    }

    /// A query for each key's latest row, or for the sum of an event's lines as `Interaction::sum_of` makes it.
    fn one_for_each_key(&self, tx: &Tx) -> String {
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

    /// Writes each key's one row, if it is new, or differs from the stored row `t` and `wins` over it.
    pub(super) async fn upsert(&mut self, writing: &mut Writing<'_>, wins: &str) -> Result<()> {
        if self.tally.given == 0 {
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
        if self.tally.given >= REBUILD_ROWS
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
        let differs = shape.values.iter().map(|column| format!("excluded.{column} IS DISTINCT FROM t.{column}"));
        // The same value without a time is no news.
        let differs = differs.chain(
            shape.version().map(|time| format!("coalesce(excluded.{time} <> t.{time}, excluded.{time} IS NOT NULL)")),
        );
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
