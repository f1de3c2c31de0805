//! Takes on what an export carries beside its rows, and makes an import's rows follow merges.

use super::Merging;
use crate::{
    domain::{Defined, Definition, Entity, Id, Merge},
    outcomes::Ledger,
    steering::{Experiment, Steering},
    store::{
        Result,
        connection::{rows, text},
    },
};

/// Merges stored in one statement.
const BATCH: usize = 50_000;

/// Where this store has its own of any of these, it keeps that.
#[derive(Debug, Clone, Default)]
pub struct Carried {
    pub merges: Vec<Merge>,
    pub definitions: Vec<Definition>,
    pub attribute_names: Vec<String>,
    pub ledger: Ledger,
}

impl Merging<'_> {
    /// Returns how many were news. Those of a user who has been deleted here are left out.
    pub(super) async fn adopt_merges(&mut self, merges: &[Merge]) -> Result<u64> {
        let given = "SELECT value->>0 AS merged, coalesce(m.user_id, value->>1) AS owner, coalesce(m.lot, CAST(value->>2 AS BIGINT)) AS lot,
                            EXISTS (SELECT 1 FROM tastemaker_users u WHERE u.id = value->>0) AS has_rows
                     FROM {rows} LEFT JOIN tastemaker_merges m ON m.merged_id = value->>1
                     WHERE NOT EXISTS (SELECT 1 FROM tastemaker_merges k WHERE k.merged_id = value->>0)
                       AND NOT EXISTS (SELECT 1 FROM tastemaker_erasures WHERE digest IN (CAST(value->>3 AS BIGINT), CAST(value->>4 AS BIGINT))
                                       AND (digest = CAST(value->>3 AS BIGINT) OR NOT EXISTS (SELECT 1 FROM tastemaker_users u WHERE u.id = value->>1)))";
        let mut news = 0;
        for batch in merges.chunks(BATCH) {
            let batch =
                rows(batch.iter().map(|Merge { from, into, lot }| (from, into, lot, from.digest(), into.digest())))?;
            let sql = format!("SELECT merged, owner FROM ({given}) new WHERE has_rows");
            for (from, into) in self.writing.tx.all::<(String, String)>(&sql, &[text(&batch)]).await? {
                news += self.writing.merge(&Id::trusted(&from), &Id::trusted(&into)).await?.len() as u64;
            }
            let sql = format!(
                "INSERT INTO tastemaker_merges SELECT merged, owner, lot FROM ({given}) new WHERE merged <> owner"
            );
            news += self.writing.tx.execute(&sql, &[text(&batch)]).await?;
        }
        Ok(news)
    }

    pub(super) async fn redirect_merged(&mut self) -> Result<()> {
        let tx = &mut self.writing.tx;
        if tx.all::<(i64,)>("SELECT lot FROM tastemaker_merges LIMIT 1", &[]).await?.is_empty() {
            return Ok(());
        }
        for staged in &mut self.staged {
            for column in staged.shape.naming(Entity::User) {
                let sql = format!(
                    "UPDATE {} AS s SET {column} = m.user_id FROM tastemaker_merges m WHERE m.merged_id = s.{column}",
                    staged.name
                );
                tx.execute(&sql, &[]).await?;
            }
            if staged.shape.second == Entity::User {
                tx.execute(&format!("DELETE FROM {} WHERE truster = trustee", staged.name), &[]).await?;
            }
        }
        let [users, _] = &mut self.sides;
        for (merged, owner) in tx.owners(Vec::from_iter(users.patches.keys())).await? {
            users.patches.remove(&merged).map(|patch| users.patches.entry(owner).or_insert(patch));
        }
        Ok(())
    }

    /// Returns how many were news.
    pub(super) async fn adopt_the_rest(&mut self, carried: &Carried) -> Result<u64> {
        let tx = &mut self.writing.tx;
        let (mut steering, mut news) = (Steering::new(&tx.definitions().await?), 0);
        for definition @ Definition { of, name, body } in &carried.definitions {
            let is_taken = match of {
                Defined::Scenario => steering.scenarios.contains_key(name),
                Defined::Experiment => {
                    let Experiment { design, ending, .. } = serde_json::from_value(body.clone())?;
                    design.check(&self.writing.store.limits)?;
                    steering.experiments.contains_key(name)
                        || (ending.is_none() && steering.running_in(&design.scenario).is_some())
                }
            };
            if !is_taken {
                steering.define(definition)?;
                tx.define(definition).await?;
                news += 1;
            }
        }
        if !carried.attribute_names.is_empty() {
            let sql =
                "INSERT INTO tastemaker_attributes SELECT value->>0 FROM {rows} WHERE true ON CONFLICT DO NOTHING";
            news += tx.execute(sql, &[text(&rows(carried.attribute_names.iter().map(|name| [name]))?)]).await?;
        }
        if carried.ledger != Ledger::default() {
            news += tx.adopt_ledger(&carried.ledger).await?;
        }
        Ok(news)
    }
}
