//! Makes the store match a dump, but for what was written after the dump was taken.

use super::{Merging, Side, Tally, stage::id_type};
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
/// The users or items that the dump describes, and those that may have lost their last row.
const LISTED: &str = "tastemaker_staged_listed";
const LOOSENED: &str = "tastemaker_staged_loosened";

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

impl Tx {
    /// SQL for whether the row `t` was written after the dump.
    async fn written_after(&mut self, dumped: Dumped) -> Result<String> {
        if let Some(Mark { position, token }) = dumped.mark {
            let sql = "SELECT position FROM tastemaker_log WHERE position = $1 AND token = $2";
            if position > 0 && !self.all::<(i64,)>(sql, &[int(position), int(token)]).await?.is_empty() {
                return Ok(format!("(t.position > {position})"));
            }
        }
        let sql = "SELECT coalesce(max(position), 0) FROM (SELECT position, committed_at FROM tastemaker_log
                   UNION ALL SELECT position, committed_at FROM tastemaker_history) commits WHERE committed_at <= $1";
        let (position,): (i64,) = self.one(sql, &[int(dumped.time.0)]).await?;
        Ok(format!("(t.position > {position})"))
    }

    async fn count(&mut self, from: &str) -> Result<u64> {
        Ok(self.one::<(i64,)>(&format!("SELECT count(*) FROM {from}"), &[]).await?.0 as u64)
    }
}

impl Replace {
    fn check(&self, name: &str, tally: Tally, stored: u64) -> Result<()> {
        if tally.deleted as f64 <= self.most_deleted * stored as f64 {
            return Ok(());
        }
        let message = format!(
            "the dump lacks {} of the {stored} rows of {name}, and at most {}% may be deleted",
            tally.deleted,
            (self.most_deleted * 1e6).round() / 1e4
        );
        Err(Invalid::new("too_many_deletions", message).into())
    }
}

impl Merging<'_> {
    pub(super) async fn replace(&mut self, replace: &Replace) -> Result<()> {
        let tx = &mut self.writing.tx;
        let is_late = tx.written_after(replace.dumped).await?;
        for name in [LISTED, LOOSENED] {
            let sql =
                format!("CREATE TEMPORARY TABLE {name} (entity TEXT, id {}, PRIMARY KEY (entity, id))", id_type(tx));
            tx.execute(&sql, &[]).await?;
        }
        self.leave_out_removed(&is_late).await?;
        self.delete_missing_rows(replace, &is_late).await?;
        for side in 0..self.sides.len() {
            self.replace_side(side, replace, &is_late).await?;
        }
        self.create_named().await?;
        for staged in &mut self.staged {
            let wins = match replace.tables.contains(&staged.shape.name) {
                true => format!("NOT {is_late} OR {}", staged.is_newer(">")),
                false => staged.is_newer(">="),
            };
            staged.upsert(&mut self.writing, &wins).await?;
        }
        for name in [LISTED, LOOSENED] {
            self.writing.tx.execute(&format!("DROP TABLE {name}"), &[]).await?;
        }
        Ok(())
    }

    /// A deletion is a write too: the dump does not undo those that came after it.
    async fn leave_out_removed(&mut self, is_late: &str) -> Result<()> {
        let tx = &mut self.writing.tx;
        let removed = |columns, name| {
            format!("SELECT {columns} FROM tastemaker_removals t WHERE removed_from = '{name}' AND {is_late}")
        };
        if tx.count(&format!("tastemaker_removals t WHERE {is_late}")).await? == 0 {
            return Ok(());
        }
        for staged in &mut self.staged {
            let (name, keys) = (&staged.name, staged.shape.keys[..2].join(", "));
            staged.tally.erased += tx
                .execute(
                    &format!(
                        "DELETE FROM {name} WHERE ({keys}) IN ({})",
                        removed("user_id, other_id", staged.shape.name)
                    ),
                    &[],
                )
                .await?;
            for column in staged.shape.naming(Entity::Item) {
                staged.tally.erased += tx
                    .execute(&format!("DELETE FROM {name} WHERE {column} IN ({})", removed("other_id", "items")), &[])
                    .await?;
            }
        }
        let [_, items] = &mut self.sides;
        for (id,) in tx.all::<(String,)>(&removed("other_id", "items"), &[]).await? {
            items.tally.erased += u64::from(items.patches.remove(&Id::trusted(&id)).is_some());
        }
        Ok(())
    }

    async fn delete_missing_rows(&mut self, replace: &Replace, is_late: &str) -> Result<()> {
        let tx = &mut self.writing.tx;
        for staged in self.staged.iter_mut().filter(|staged| replace.tables.contains(&staged.shape.name)) {
            let (shape, name, table) = (staged.shape, &staged.name, staged.shape.table());
            let keys = shape.keys.join(", ");
            if !tx.is_postgres() {
                // SQLite has no hash join.
                tx.execute(&format!("CREATE INDEX {name}_key ON {name} ({keys})"), &[]).await?;
            }
            let same = shape.same_key();
            let sql = format!(
                "CREATE TEMPORARY TABLE tastemaker_staged_missing AS SELECT {keys}, {is_late} AS late FROM {table} t
                 WHERE NOT EXISTS (SELECT 1 FROM {name} s WHERE {same})"
            );
            tx.execute(&sql, &[]).await?;
            let doomed = "tastemaker_staged_missing WHERE NOT late";
            staged.tally.kept = tx.count("tastemaker_staged_missing WHERE late").await?;
            staged.tally.deleted = tx.count(doomed).await?;
            replace.check(shape.name, staged.tally, tx.count(&table).await?)?;
            if self.journal.make_room(staged.tally.deleted) {
                match shape.deletion {
                    Some(deletion) => {
                        let ids: Vec<(String, String)> = tx.all(&format!("SELECT {keys} FROM {doomed}"), &[]).await?;
                        self.journal
                            .extend(ids.iter().map(|(one, other)| deletion(Id::trusted(one), Id::trusted(other))));
                    }
                    None => self.journal.require_reload(),
                }
            }
            for entity in [Entity::User, Entity::Item] {
                for column in shape.naming(entity) {
                    let sql = format!(
                        "INSERT INTO {LOOSENED} SELECT DISTINCT $1, {column} FROM {doomed} ON CONFLICT DO NOTHING"
                    );
                    tx.execute(&sql, &[text(entity.name())]).await?;
                }
            }
            tx.execute(&format!("DELETE FROM {table} WHERE ({keys}) IN (SELECT {keys} FROM {doomed})"), &[]).await?;
            tx.execute("DROP TABLE tastemaker_staged_missing", &[]).await?;
        }
        Ok(())
    }

    /// Users or items that the dump does not list lose their attributes, and go altogether once no row names them.
    async fn replace_side(&mut self, side: usize, replace: &Replace, is_late: &str) -> Result<()> {
        let (tx, side) = (&mut self.writing.tx, &mut self.sides[side]);
        let (entity, table) = (side.entity.name(), table(side.entity));
        let name = table.trim_prefix("tastemaker_");
        let is_whole = replace.tables.contains(&name);
        side.list(tx).await?;
        let is_in = |list| format!("EXISTS (SELECT 1 FROM {list} l WHERE l.entity = '{entity}' AND l.id = t.id)");
        let unlisted = format!("NOT {}", is_in(LISTED));
        let mut unnamed = String::new();
        for staged in &self.staged {
            for column in staged.shape.naming(side.entity) {
                let (stored, given) = (staged.shape.table(), &staged.name);
                unnamed += &format!(" AND NOT EXISTS (SELECT 1 FROM {stored} r WHERE r.{column} = t.id)");
                unnamed += &match tx.is_postgres() {
                    true => format!(" AND NOT EXISTS (SELECT 1 FROM {given} r WHERE r.{column} = t.id)"),
                    false => format!(" AND t.id NOT IN (SELECT {column} FROM {given})"),
                };
            }
        }
        if side.entity == Entity::User {
            unnamed += " AND NOT EXISTS (SELECT 1 FROM tastemaker_merges m WHERE m.user_id = t.id)";
        }
        let stored = tx.count(table).await?;
        let loose = if is_whole { "true".into() } else { format!("attributes = '{{}}' AND {}", is_in(LOOSENED)) };
        let sql = format!("DELETE FROM {table} AS t WHERE {loose} AND {unlisted} AND NOT {is_late}{unnamed}");
        side.tally.deleted = tx.execute(&sql, &[]).await?;
        if is_whole {
            let described = "attributes <> '{}'";
            side.tally.kept = tx.count(&format!("{table} t WHERE {described} AND {unlisted} AND {is_late}")).await?;
            for (id,) in
                tx.all::<(String,)>(&format!("SELECT id FROM {table} t WHERE {described} AND {is_late}"), &[]).await?
            {
                side.patches.remove(&Id::trusted(&id));
            }
            let sql = format!(
                "UPDATE {table} AS t SET attributes = '{{}}', position = $1
                 WHERE {described} AND {unlisted} AND NOT {is_late}"
            );
            side.tally.deleted += tx.execute(&sql, &[int(self.writing.counter.position)]).await?;
            replace.check(name, side.tally, stored)?;
        }
        if side.tally.deleted > 0 {
            self.journal.require_reload();
        }
        side.describe(&mut self.writing, &mut self.journal, is_whole).await
    }
}

impl Side {
    async fn list(&self, tx: &mut Tx) -> Result<()> {
        let ids: Vec<[&Id; 1]> = self.patches.keys().map(|id| [id]).collect();
        for batch in ids.chunks(BATCH) {
            let sql = format!("INSERT INTO {LISTED} SELECT $2, value->>0 FROM {{rows}}");
            tx.execute(&sql, &[text(&rows(batch)?), text(self.entity.name())]).await?;
        }
        Ok(())
    }
}
