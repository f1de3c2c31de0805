//! Makes the store match a dump, but for what was written after the dump was taken.
//!
//! Finding what the dump lacks only reads, so it need not hold the counter. Deleting checks each row again.

use serde::{Deserialize, Serialize};

use super::{
    Merging, Side, Terms,
    shape::Shape,
    stage::{Staged, id_type},
};
use crate::{
    domain::{Entity, Id, Invalid, Time},
    store::{
        Mark, Result,
        connection::{Tx, int, rows, text},
        write::table,
    },
};

/// Ids listed in one statement.
const BATCH: usize = 50_000;
/// The users or the items that the dump describes.
const LISTED: &str = "tastemaker_listed";
const IS_DESCRIBED: &str = "attributes <> '{}'";

#[derive(Debug, Clone)]
pub struct Replace {
    /// Which of `ratings`, `interactions`, `trust`, `users` and `items` the dump holds in full.
    pub tables: Vec<&'static str>,
    pub dumped: Dumped,
    /// The largest share of a table that may go, from 0 to 1.
    pub most_deleted: f64,
}

/// When a dump was taken.
#[derive(Debug, Clone, Copy)]
pub struct Dumped {
    /// What was written after this is kept.
    pub time: Time,
    /// An export's last commit, which is exact in the store that it came from.
    pub mark: Option<Mark>,
}

/// A dump's place in this store's history.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Dump {
    tables: Vec<String>,
    /// The last commit that it surely holds.
    position: i64,
}

impl Dump {
    /// SQL for whether the `row` was written after it.
    pub fn is_late(&self, row: &str) -> String {
        format!("({row}.position > {})", self.position)
    }
}

impl Terms {
    /// The dump, if it holds this table in full.
    pub fn replacing(&self, name: &str) -> Option<&Dump> {
        self.dump.as_ref().filter(|dump| dump.tables.iter().any(|table| table == name))
    }
}

impl Tx {
    async fn position_of(&mut self, dumped: Dumped) -> Result<i64> {
        if let Some(Mark { position, token }) = dumped.mark {
            let sql = "SELECT position FROM tastemaker_log WHERE position = $1 AND token = $2";
            if position > 0 && !self.all::<(i64,)>(sql, &[int(position), int(token)]).await?.is_empty() {
                return Ok(position);
            }
        }
        let sql = "SELECT coalesce(max(position), 0) FROM (SELECT position, committed_at FROM tastemaker_log
                   UNION ALL SELECT position, committed_at FROM tastemaker_history) commits WHERE committed_at <= $1";
        Ok(self.one::<(i64,)>(sql, &[int(dumped.time.0)]).await?.0)
    }

    async fn count(&mut self, from: &str) -> Result<u64> {
        Ok(self.one::<(i64,)>(&format!("SELECT count(*) FROM {from}"), &[]).await?.0 as u64)
    }
}

impl Replace {
    pub(super) async fn locate(&self, tx: &mut Tx) -> Result<Dump> {
        let tables = self.tables.iter().map(ToString::to_string).collect();
        Ok(Dump { tables, position: tx.position_of(self.dumped).await? })
    }

    async fn check(&self, tx: &mut Tx, name: &str, lacking: u64) -> Result<()> {
        let stored = tx.count(&format!("tastemaker_{name}")).await?;
        if lacking as f64 <= self.most_deleted * stored as f64 {
            return Ok(());
        }
        let message = format!(
            "the dump lacks {lacking} of the {stored} rows of {name}, and at most {}% may be deleted",
            (self.most_deleted * 1e6).round() / 1e4
        );
        Err(Invalid::new("too_many_deletions", message).into())
    }
}

impl Merging<'_> {
    /// A deletion is a write too: the dump does not undo those that came after it.
    pub(super) async fn leave_out_removed_since_dump(&mut self) -> Result<()> {
        let (tx, Some(dump)) = (&mut self.writing.tx, &self.terms.dump) else { return Ok(()) };
        let late = format!("tastemaker_removals t WHERE {}", dump.is_late("t"));
        let removed = |columns, name| format!("SELECT {columns} FROM {late} AND removed_from = '{name}'");
        if tx.count(&late).await? == 0 {
            return Ok(());
        }
        for staged in &mut self.staged {
            let pairs = (staged.shape.keys[..2].join(", "), removed("user_id, other_id", staged.shape.name));
            let items = staged.shape.naming(Entity::Item).map(|column| (column.into(), removed("other_id", "items")));
            for (columns, removed) in Vec::from_iter(items.chain([pairs])) {
                let sql = format!("DELETE FROM {} WHERE ({columns}) IN ({removed})", staged.name);
                staged.tally.erased += tx.execute(&sql, &[]).await?;
            }
        }
        let [_, items] = &mut self.sides;
        for (id,) in tx.all::<(String,)>(&removed("other_id", "items"), &[]).await? {
            items.tally.erased += u64::from(items.patches.remove(&Id::trusted(&id)).is_some());
        }
        Ok(())
    }

    pub(super) async fn leave_out_described_since_dump(&mut self) -> Result<()> {
        for side in &mut self.sides {
            let Some(dump) = self.terms.replacing(side.name()) else { continue };
            let sql = format!(
                "SELECT t.id FROM {{rows}} CROSS JOIN {} t WHERE t.id = value->>0 AND {IS_DESCRIBED} AND {}",
                table(side.entity),
                dump.is_late("t")
            );
            for batch in batches(&side.ids())? {
                for (id,) in self.writing.tx.all::<(String,)>(&sql, &[text(&batch)]).await? {
                    side.patches.remove(&Id::trusted(&id));
                }
            }
        }
        Ok(())
    }

    /// Finds what the dump lacks, and refuses it if that is too much.
    pub(super) async fn find_missing(&mut self, replace: Option<&Replace>) -> Result<()> {
        let Some((replace, dump)) = replace.zip(self.terms.dump.clone()) else { return Ok(()) };
        let tx = &mut self.writing.tx;
        for staged in self.staged.iter_mut().filter(|staged| self.terms.replacing(staged.shape.name).is_some()) {
            let (shape, name) = (staged.shape, &staged.name);
            if !tx.is_postgres() {
                // SQLite has no hash join.
                tx.execute(&format!("CREATE INDEX {name}_key ON {name} ({})", shape.keys.join(", ")), &[]).await?;
            }
            let query = format!(
                "SELECT {}, CASE WHEN NOT {} THEN row_number() OVER () END FROM {} t
                 WHERE NOT EXISTS (SELECT 1 FROM {name} s WHERE {})",
                shape.selection(),
                dump.is_late("t"),
                shape.table(),
                shape.same_key()
            );
            let mut missing = Staged::create(tx, "missing", shape).await?;
            missing.fill(tx, &query).await?;
            staged.tally.kept = tx.execute(&format!("DELETE FROM {} WHERE turn IS NULL", missing.name), &[]).await?;
            missing.waiting -= staged.tally.kept;
            replace.check(tx, shape.name, missing.waiting).await?;
            self.missing.push(missing);
        }
        for entity in [Entity::User, Entity::Item] {
            self.find_unlisted(entity, replace, &dump).await?;
        }
        Ok(())
    }

    /// Users or items that the dump does not list lose their attributes, and go altogether once no row names them.
    async fn find_unlisted(&mut self, entity: Entity, replace: &Replace, dump: &Dump) -> Result<()> {
        let (tx, side) = (&mut self.writing.tx, &mut self.sides[entity as usize]);
        let is_whole = self.terms.replacing(side.name()).is_some();
        tx.create_temporary(LISTED, &format!("id {} PRIMARY KEY", id_type(tx))).await?;
        for batch in batches(&side.ids())? {
            tx.execute(&format!("INSERT INTO {LISTED} SELECT value->>0 FROM {{rows}}"), &[text(&batch)]).await?;
        }
        let unlisted = format!("{} t WHERE NOT EXISTS (SELECT 1 FROM {LISTED} l WHERE l.id = t.id)", table(entity));
        let is_late = dump.is_late("t");

        // Of a table that is replaced, only the given rows and the late ones stay.
        let stays = |shape: &Shape| self.terms.replacing(shape.name).map_or("true".into(), |dump| dump.is_late("r"));
        let mut is_loose = format!("NOT {IS_DESCRIBED}");
        for (given, column) in naming(&self.staged, entity) {
            is_loose += &match tx.is_postgres() {
                true => format!(" AND NOT EXISTS (SELECT 1 FROM {} r WHERE r.{column} = t.id)", given.name),
                false => format!(" AND t.id NOT IN (SELECT {column} FROM {})", given.name),
            };
        }
        is_loose += &and_is_unnamed(&self.staged, entity, stays);
        let loosened = naming(&self.missing, entity)
            .into_iter()
            .map(|(rows, column)| format!("SELECT {column} FROM {}", rows.name));
        let conditions = match Vec::from_iter(loosened) {
            _ if is_whole => vec![IS_DESCRIBED.into(), is_loose],
            loosened if loosened.is_empty() => Vec::new(),
            loosened => vec![format!("t.id IN ({}) AND {is_loose}", loosened.join(" UNION "))],
        };
        for condition in conditions {
            let sql = format!("SELECT id FROM {unlisted} AND NOT {is_late} AND {condition}");
            side.unlisted.extend(tx.all::<(String,)>(&sql, &[]).await?.iter().map(|(id,)| Id::trusted(id)));
        }
        if is_whole {
            side.tally.kept = tx.count(&format!("{unlisted} AND {is_late} AND {IS_DESCRIBED}")).await?;
            replace.check(tx, side.name(), side.unlisted.len() as u64).await?;
        }
        tx.drop_temporary(LISTED).await
    }

    pub(super) async fn delete_missing_rows(&mut self) -> Result<()> {
        let (tx, Some(dump)) = (&mut self.writing.tx, &self.terms.dump) else { return Ok(()) };
        for Staged { shape, name, waiting, .. } in self.missing.iter().filter(|missing| missing.waiting > 0) {
            let (table, keys, is_late) = (shape.table(), shape.keys.join(", "), dump.is_late("t"));
            let sql =
                format!("DELETE FROM {table} AS t WHERE ({keys}) IN (SELECT {keys} FROM {name}) AND NOT {is_late}");
            let deleted = match shape.deletion.filter(|_| self.journal.make_room(*waiting)) {
                Some(deletion) => {
                    let ids: Vec<(String, String)> = tx.all(&format!("{sql} RETURNING {keys}"), &[]).await?;
                    self.journal.extend(ids.iter().map(|(one, other)| deletion(Id::trusted(one), Id::trusted(other))));
                    ids.len() as u64
                }
                None => {
                    self.journal.require_reload();
                    tx.execute(&sql, &[]).await?
                }
            };
            let given = self.staged.iter_mut().filter(|given| given.shape.name == shape.name);
            given.for_each(|given| given.tally.deleted = deleted);
        }
        Ok(())
    }

    /// It comes once the given rows are stored.
    pub(super) async fn delete_unlisted(&mut self) -> Result<()> {
        let (Some(dump), position) = (&self.terms.dump, int(self.writing.counter.position)) else { return Ok(()) };
        for side in &mut self.sides {
            let (tx, table) = (&mut self.writing.tx, table(side.entity));
            let unlisted = format!("t.id IN (SELECT value->>0 FROM {{rows}}) AND NOT {}", dump.is_late("t"));
            let is_unnamed = and_is_unnamed(&self.staged, side.entity, |_| "true".into());
            let delete = format!("DELETE FROM {table} AS t WHERE {unlisted}{is_unnamed}");
            let blank = format!(
                "UPDATE {table} AS t SET attributes = '{{}}', position = $2 WHERE {unlisted} AND {IS_DESCRIBED}"
            );
            for batch in batches(&side.unlisted)? {
                side.tally.deleted += tx.execute(&delete, &[text(&batch)]).await?;
                side.tally.deleted += tx.execute(&blank, &[text(&batch), position]).await?;
                self.journal.require_reload();
            }
        }
        Ok(())
    }
}

impl Side {
    pub(super) fn name(&self) -> &'static str {
        table(self.entity).trim_prefix("tastemaker_")
    }
}

/// Each as `{rows}`.
fn batches(ids: &[Id]) -> Result<Vec<String>> {
    ids.chunks(BATCH).map(|batch| rows(batch.iter().map(|id| [id]))).collect()
}

/// The columns of the tables that hold ids of users, or of items.
fn naming(tables: &[Staged], entity: Entity) -> Vec<(&Staged, &'static str)> {
    tables.iter().flat_map(|table| table.shape.naming(entity).map(move |column| (table, column))).collect()
}

/// SQL conditions that no merge names the user or item `t`, nor any stored row `r` that `counts`.
fn and_is_unnamed(tables: &[Staged], entity: Entity, counts: impl Fn(&Shape) -> String) -> String {
    let rows = naming(tables, entity).into_iter().map(|(Staged { shape, .. }, column)| {
        format!("{} r WHERE r.{column} = t.id AND {}", shape.table(), counts(shape))
    });
    let merges = (entity == Entity::User).then(|| "tastemaker_merges m WHERE m.user_id = t.id".into());
    rows.chain(merges).map(|rows| format!(" AND NOT EXISTS (SELECT 1 FROM {rows})")).collect()
}
