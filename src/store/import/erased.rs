//! Keeps an import from bringing deleted users back.

use foldhash::HashMap;

use super::Merging;
use crate::{
    domain::{Entity, Erasure, Id},
    store::{
        Result,
        connection::{int, rows, text},
    },
};

impl Merging<'_> {
    /// Drops an erased user's rows from before the erasure, and their undated ones unless the user exists again.
    pub(super) async fn leave_out_erased(&mut self) -> Result<()> {
        let tx = &mut self.writing.tx;
        let erasures = tx.all("SELECT digest, erased_at FROM tastemaker_erasures", &[]).await?;
        let erasures: HashMap<i64, i64> = erasures.into_iter().collect();
        if erasures.is_empty() {
            return Ok(());
        }
        let erased = |id: &Id| Some((id.clone(), *erasures.get(&id.digest().0)?));
        let is_gone = "NOT EXISTS (SELECT 1 FROM tastemaker_users u WHERE u.id = value->>0)";
        for staged in &mut self.staged {
            let name = &staged.name;
            for column in staged.shape.naming(Entity::User) {
                let users: Vec<(String,)> = tx.all(&format!("SELECT DISTINCT {column} FROM {name}"), &[]).await?;
                let users: Vec<_> = users.iter().filter_map(|(id,)| erased(&Id::trusted(id))).collect();
                if users.is_empty() {
                    continue;
                }
                let sql = format!(
                    "WITH erased AS MATERIALIZED
                       (SELECT value->>0 AS id, CAST(value->>1 AS BIGINT) AS erased_at, {is_gone} AS gone FROM {{rows}})
                     DELETE FROM {name} WHERE turn IN (SELECT turn FROM {name} JOIN erased ON erased.id = {column}
                                                       WHERE coalesce(moment <= erased_at, gone))"
                );
                staged.tally.erased += tx.execute(&sql, &[text(&rows(users)?)]).await?;
            }
        }
        let [users, _] = &mut self.sides;
        let described = rows(users.patches.keys().filter_map(erased))?;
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
