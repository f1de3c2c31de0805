//! Keeps an import from bringing deleted ratings, interactions and items back.

use foldhash::HashSet;

use super::Merging;
use crate::{
    domain::{Entity, Id, Removal},
    store::{
        Result,
        connection::{int, rows, text},
    },
};

/// Removals stored or looked up in one statement.
const BATCH: usize = 50_000;

impl Merging<'_> {
    /// Drops the rows from before the deletion of their pair or their item. A row without a time counts as one of those,
    /// unless its item is listed again, or it is in a dump, which has a time of its own.
    pub(super) async fn leave_out_older_than_removals(&mut self) -> Result<()> {
        let (tx, [_, items]) = (&mut self.writing.tx, &mut self.sides);
        if tx.is_empty("tastemaker_removals").await? {
            return Ok(());
        }
        let mut named: HashSet<Id> = items.patches.keys().cloned().collect();
        for staged in &self.staged {
            for column in staged.shape.naming(Entity::Item) {
                named.extend(staged.ids(tx, column).await?);
            }
        }
        let sql = "SELECT other_id, removed_at, (SELECT count(*) FROM tastemaker_items i WHERE i.id = other_id)
                   FROM {rows} CROSS JOIN tastemaker_removals WHERE user_id = '' AND other_id = value->>0 AND removed_from = 'items'";
        let (mut found, mut deleted_items) = (Vec::<(String, i64, i64)>::new(), Vec::new());
        for batch in Vec::from_iter(named).chunks(BATCH) {
            found.extend(tx.all(sql, &[text(&rows(batch.iter().map(|id| [id]))?)]).await?);
        }
        for (id, removed_at, stored) in found {
            let id = Id::trusted(&id);
            if stored == 0 && self.terms.exported_at.is_some_and(|exported| exported.0 <= removed_at) {
                items.tally.erased += u64::from(items.patches.remove(&id).is_some());
            }
            let is_gone = stored == 0 && !items.patches.contains_key(&id);
            deleted_items.push((id, removed_at, i64::from(is_gone)));
        }
        let (deleted_items, is_merge) = (rows(deleted_items)?, self.terms.dump.is_none());
        for staged in self.staged.iter_mut().filter(|staged| staged.shape.second == Entity::Item) {
            let (shape, name, time) = (staged.shape, &staged.name, staged.shape.given_time());
            // A row that was stored since the deletion holds its own against this one.
            let is_new = format!("NOT EXISTS (SELECT 1 FROM {} t WHERE {})", shape.table(), shape.same_key());
            let by_pair = format!(
                "DELETE FROM {name} WHERE turn IN
                   (SELECT turn FROM {name} s CROSS JOIN tastemaker_removals r
                    WHERE r.user_id = s.user_id AND r.other_id = s.item_id AND removed_from = $1
                      AND coalesce({time} <= removed_at, {is_merge}) AND {is_new})"
            );
            let by_item = format!(
                "WITH deleted AS MATERIALIZED
                   (SELECT value->>0 AS id, CAST(value->>1 AS BIGINT) AS removed_at, CAST(value->>2 AS BIGINT) AS gone FROM {{rows}})
                 DELETE FROM {name} WHERE turn IN
                   (SELECT turn FROM {name} s JOIN deleted ON deleted.id = s.item_id
                    WHERE coalesce({time} <= removed_at, gone = 1 AND {is_merge}) AND {is_new})"
            );
            staged.tally.erased += tx.execute(&by_pair, &[text(shape.name)]).await?;
            staged.tally.erased += tx.execute(&by_item, &[text(&deleted_items)]).await?;
        }
        Ok(())
    }

    /// Takes on another store's removals, but none that would name a user who is erased here. Returns how many were news.
    pub(super) async fn remember_removals(&mut self, removals: &[Removal]) -> Result<u64> {
        let sql = "INSERT INTO tastemaker_removals AS t
                   SELECT value->>0, value->>1, value->>2, $2, max(CAST(value->>3 AS BIGINT)) FROM {rows}
                   WHERE NOT EXISTS (SELECT 1 FROM tastemaker_erasures WHERE digest = CAST(value->>4 AS BIGINT))
                      OR EXISTS (SELECT 1 FROM tastemaker_users u WHERE u.id = value->>0)
                   GROUP BY 1, 2, 3
                   ON CONFLICT (user_id, other_id, removed_from) DO UPDATE SET removed_at = excluded.removed_at, position = $2
                   WHERE excluded.removed_at > t.removed_at";
        let mut news = 0;
        for batch in removals.chunks(BATCH) {
            let batch = rows(batch.iter().map(|Removal { from, user, item, time }| {
                (user.as_ref().map_or("", Id::as_str), item, from, time, user.as_ref().map(Id::digest))
            }))?;
            news += self.writing.tx.execute(sql, &[text(&batch), int(self.writing.counter.position)]).await?;
        }
        Ok(news)
    }
}
