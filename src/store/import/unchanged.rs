//! Narrows an import down to what it would change, without keeping any writer waiting.
//!
//! A request may change a row after it was found unchanged here. That is as if the request had come after the import.

use super::{Merging, merge::BATCH, stage::Staged};
use crate::store::Result;

impl Merging<'_> {
    /// It leaves one row for each key, and refuses attributes that would break a limit.
    pub(super) async fn leave_out_unchanged(&mut self) -> Result<()> {
        for side in &mut self.sides {
            let replace = self.terms.replacing(side.name()).is_some();
            for ids in side.ids().chunks(BATCH) {
                let patches = side.patches_of(ids, &self.writing.store.limits)?;
                let patches = Vec::from_iter(ids.iter().zip(&patches));
                let changes = self.writing.would_describe(side.entity, replace, &patches).await?;
                ids.iter()
                    .zip(changes)
                    .filter(|(_, change)| change.is_none())
                    .for_each(|(id, _)| _ = side.patches.remove(id));
            }
        }
        let tx = &mut self.writing.tx;
        for staged in self.staged.iter_mut().filter(|staged| staged.waiting > 0) {
            let shape = staged.shape;
            // In order of key, each part touches few pages. SQLite's nested loops keep that order by themselves.
            let order = if tx.is_postgres() { format!("ORDER BY {}", shape.keys.join(", ")) } else { String::new() };
            let query = format!(
                "SELECT {}, row_number() OVER ({order}) FROM ({}) excluded
                 WHERE NOT EXISTS (SELECT 1 FROM {} t WHERE {} AND NOT ({}))",
                Vec::from_iter(shape.columns()).join(", "),
                staged.one_for_each_key(tx),
                shape.table(),
                shape.same_key_as("excluded"),
                staged.overwrites(&self.terms)
            );
            let mut changed = Staged::create(tx, "changed", shape).await?;
            changed.fill(tx, &query).await?;
            changed.tally = staged.tally;
            tx.drop_temporary(&std::mem::replace(staged, changed).name).await?;
        }
        Ok(())
    }
}
