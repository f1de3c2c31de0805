//! Reads every row from one consistent view, for an export.

use super::{Error, Moment, Store};
use crate::domain::Change;

impl Store {
    /// Visits every stored row as the change that would create it, until `visit` fails.
    pub async fn export<E: From<Error>>(&self, mut visit: impl FnMut(Change) -> Result<(), E>) -> Result<Moment, E> {
        let (mut tx, moment) = self.view().await?;
        let mut failure = None;
        let mut stop = |error| {
            failure = Some(error);
            Error::Failed("the export stopped".into())
        };
        let scanned = tx.scan(self.is_gentle, |change, _| visit(change).map_err(&mut stop)).await;
        scanned.map_err(|error| failure.unwrap_or_else(|| error.into()))?;
        Ok(moment)
    }
}
