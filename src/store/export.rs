//! Reads every row from one consistent view, for an export.

use super::{Error, Moment, Store, connection::patiently};
use crate::domain::{Change, Id, Kinds, Removal, Time};

/// What an export holds beside its rows.
pub struct Exported {
    pub moment: Moment,
    pub kinds: Kinds,
    pub removals: Vec<Removal>,
    pub attribute_names: Vec<String>,
    pub ledger: crate::outcomes::Ledger,
}

impl Store {
    /// Visits every stored row as the change that would create it, until `visit` fails.
    pub async fn export<E: From<Error> + Send>(
        &self,
        mut visit: impl FnMut(Change) -> Result<(), E> + Send,
    ) -> Result<Exported, E> {
        let (mut tx, moment) = self.view().await?;
        let mut failure = None;
        let mut stop = |error| {
            failure = Some(error);
            Error::Failed("the export stopped".into())
        };
        let scanned = tx.scan(self.is_paced, &mut |change, _| visit(change).map_err(&mut stop)).await;
        scanned.map_err(|error| failure.unwrap_or_else(|| error.into()))?;
        let sql = "SELECT removed_from, nullif(user_id, ''), other_id, removed_at FROM tastemaker_removals
                   WHERE removed_from <> 'trust' ORDER BY user_id, other_id, removed_from";
        let rows: Vec<(String, Option<String>, String, i64)> = patiently(tx.all(sql, &[])).await??;
        let removals = rows.into_iter().map(|(from, user, item, time)| Removal {
            from,
            user: user.as_deref().map(Id::trusted),
            item: Id::trusted(&item),
            time: Time(time),
        });
        Ok(Exported {
            moment,
            kinds: self.promptly(tx.kinds()).await?,
            removals: removals.collect(),
            attribute_names: self.promptly(tx.attribute_names()).await?,
            ledger: patiently(tx.ledger()).await??,
        })
    }
}
