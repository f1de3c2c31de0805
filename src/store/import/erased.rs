//! Keeps an import from bringing deleted users back.

use super::Merging;
use crate::{
    domain::{Entity, Erasure, Id},
    store::{
        Result,
        connection::{Tx, int, rows, text},
    },
};

/// Users looked up in one statement.
const BATCH: usize = 50_000;

impl Tx {
    /// Those of the users who were erased, and when.
    pub(in crate::store) async fn erased_among(
        &mut self,
        users: &[impl std::borrow::Borrow<Id>],
    ) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT value->>0, erased_at FROM {rows} CROSS JOIN tastemaker_erasures WHERE digest = CAST(value->>1 AS BIGINT)";
        let mut erased = Vec::new();
        for batch in users.chunks(BATCH) {
            erased.extend(
                self.all(sql, &[text(&rows(batch.iter().map(|id| (id.borrow(), id.borrow().digest())))?)]).await?,
            );
        }
        Ok(erased)
    }
}

impl Merging<'_> {
    /// Drops an erased user's rows from before the erasure, and their undated ones unless the user exists again.
    pub(super) async fn leave_out_erased(&mut self) -> Result<()> {
        let tx = &mut self.writing.tx;
        if tx.is_empty("tastemaker_erasures").await? {
            return Ok(());
        }
        let is_gone = "NOT EXISTS (SELECT 1 FROM tastemaker_users u WHERE u.id = value->>0)";
        for staged in &mut self.staged {
            let (name, time) = (&staged.name, staged.shape.given_time());
            for column in staged.shape.naming(Entity::User) {
                let users = staged.ids(tx, column).await?;
                let users = tx.erased_among(&users).await?;
                if users.is_empty() {
                    continue;
                }
                let sql = format!(
                    "WITH erased AS MATERIALIZED
                       (SELECT value->>0 AS id, CAST(value->>1 AS BIGINT) AS erased_at, {is_gone} AS gone FROM {{rows}})
                     DELETE FROM {name} WHERE turn IN (SELECT turn FROM {name} s JOIN erased ON erased.id = {column}
                                                       WHERE coalesce({time} <= erased_at, gone))"
                );
                staged.tally.erased += tx.execute(&sql, &[text(&rows(users)?)]).await?;
            }
        }
        let [users, _] = &mut self.sides;
        let described = rows(tx.erased_among(&Vec::from_iter(users.patches.keys().cloned())).await?)?;
        let sql = format!("SELECT value->>0 FROM {{rows}} WHERE {is_gone}");
        for (id,) in tx.all::<(String,)>(&sql, &[text(&described)]).await? {
            users.patches.remove(&Id::trusted(&id));
            users.tally.erased += 1;
        }
        Ok(())
    }

    /// Comes after the merge, since the other store's rows are those that it admitted. Returns how many were news.
    pub(super) async fn remember_erasures(&mut self, erasures: &[Erasure]) -> Result<u64> {
        let sql = "INSERT INTO tastemaker_erasures AS t
                   SELECT CAST(value->>0 AS BIGINT), max(CAST(value->>1 AS BIGINT)), $2 FROM {rows} GROUP BY 1
                   ON CONFLICT (digest) DO UPDATE SET erased_at = excluded.erased_at, position = $2
                   WHERE excluded.erased_at > t.erased_at";
        let erasures = rows(erasures.iter().map(|erasure| (erasure.digest, erasure.time)))?;
        self.writing.tx.execute(sql, &[text(&erasures), int(self.writing.counter.position)]).await
    }
}
