//! Stores the attributes of users and items.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{
    Result,
    connection::{Tx, int, rows, text},
    write::{Outcomes, Writing, table},
};
use crate::domain::{Attributes, Change, Entity, Id, Invalid, Patch, embedding_of, quoted};

impl Writing<'_> {
    /// What the patches would change. It refuses one that would break a limit.
    pub(super) async fn would_describe(
        &mut self,
        entity: Entity,
        replace: bool,
        patches: &[(&Id, &Patch)],
    ) -> Result<Outcomes> {
        let sql =
            format!("SELECT t.id, attributes FROM {{rows}} CROSS JOIN {} t WHERE t.id = value->>0", table(entity));
        let found: Vec<(String, String)> =
            self.tx.all(&sql, &[text(&rows(patches.iter().map(|(id, _)| [id]))?)]).await?;
        let mut stored: HashMap<&str, _> =
            found.iter().map(|(id, json)| (id.as_str(), Attributes::trusted(json))).collect();
        let mut outcomes = Vec::new();
        for &(id, patch) in patches {
            let base = stored.get(id.as_str()).filter(|_| !replace).cloned().unwrap_or_default();
            let place = |error: Invalid| error.at(format_args!("{} {}", entity.name(), quoted(id.as_str())));
            let attributes = base.merged(patch, &self.store.limits).map_err(place)?;
            let differs = stored.insert(id.as_str(), attributes.clone()).as_ref() != Some(&attributes);
            if differs && entity == Entity::Item {
                self.embeddings.extend(embedding_of(patch.as_map()).map(|numbers| (numbers.len(), id.clone())));
            }
            outcomes.push(differs.then(|| Change::Described { entity, id: id.clone(), attributes }));
        }
        Ok(outcomes)
    }

    pub(super) async fn describe(
        &mut self,
        entity: Entity,
        replace: bool,
        patches: &[(&Id, &Patch)],
    ) -> Result<Outcomes> {
        let (outcomes, table) = (self.would_describe(entity, replace, patches).await?, table(entity));
        let (mut writes, mut names) = (HashMap::default(), BTreeSet::new());
        for (&(id, patch), outcome) in patches.iter().zip(&outcomes) {
            let Some(Change::Described { attributes, .. }) = outcome else { continue };
            writes.insert(id, (id, attributes.as_json()));
            if entity == Entity::Item {
                names.extend(patch.as_map().iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| [name]));
            }
        }
        let sql = format!(
            "INSERT INTO {table} (id, attributes, position) SELECT value->>0, value->>1, $2 FROM {{rows}} WHERE true
             ON CONFLICT (id) DO UPDATE SET attributes = excluded.attributes, position = $2"
        );
        self.upsert(&sql, writes.into_values())?;
        let sql = "INSERT INTO tastemaker_attributes SELECT value->>0 FROM {rows} WHERE $2 > 0 ON CONFLICT DO NOTHING";
        self.upsert(sql, names.into_iter())?;
        self.send_upserts(None).await?;
        Ok(outcomes)
    }

    /// Refuses a commit that would leave items with embeddings of different lengths. One that replaces them all is fine.
    pub(super) async fn check_embeddings(&mut self) -> Result<()> {
        let Some((length, item)) =
            self.embeddings.first_key_value().map(|(&length, item)| (length as i64, item.clone()))
        else {
            return Ok(());
        };
        let (known,): (Option<i64>,) = self.tx.one("SELECT embedding_length FROM tastemaker_state", &[]).await?;
        if known == Some(length) && self.embeddings.len() == 1 {
            return Ok(());
        }
        if let Some((other, other_length)) = self.tx.other_embedding(length).await? {
            let message = format!(
                "the embedding of item {} has {length} numbers, and that of {} has {other_length}: all must have as many",
                quoted(item.as_str()),
                quoted(&other)
            );
            return Err(Invalid::new("invalid_embedding", message).into());
        }
        self.tx.execute("UPDATE tastemaker_state SET embedding_length = $1", &[int(length)]).await.map(drop)
    }
}

impl Tx {
    /// A stored item whose embedding has another `length`, with its own.
    pub(super) async fn other_embedding(&mut self, length: i64) -> Result<Option<(String, i64)>> {
        let json = if self.is_postgres() { "CAST(attributes AS json)" } else { "attributes" };
        let sql = format!(
            "SELECT id, length FROM (SELECT id, CASE WHEN {json}->'embedding'->>0 IS NOT NULL
                                                     THEN CAST(json_array_length({json}->'embedding') AS BIGINT) END AS length
                                     FROM tastemaker_items WHERE attributes LIKE '%\"embedding\":[%') lengths
             WHERE length <> $1 LIMIT 1"
        );
        Ok(self.all(&sql, &[int(length)]).await?.pop())
    }
}
