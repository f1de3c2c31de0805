//! Reads every row from one consistent view, for an export.

use super::{Error, Mark, Store, connection::Purpose};
use crate::domain::{Change, Scale, Time};

/// The moment that an export shows.
#[derive(Debug, Clone, Copy)]
pub struct Exported {
    pub mark: Mark,
    /// By the database's clock.
    pub time: Time,
    pub scale: Option<Scale>,
}

impl Store {
    /// Visits every stored row as the change that would create it, until `visit` fails.
    pub async fn export<E: From<Error>>(&self, mut visit: impl FnMut(Change) -> Result<(), E>) -> Result<Exported, E> {
        let mut tx = self.promptly(self.begin(Purpose::Read)).await?;
        let sql = "SELECT position, token, {now}, scale FROM tastemaker_state JOIN tastemaker_log USING (position)";
        let (position, token, time, scale): (i64, i64, i64, Option<String>) = self.promptly(tx.one(sql, &[])).await?;
        let scale = scale.map(|text| text.parse()).transpose().map_err(Error::Invalid)?;
        let mut failure = None;
        let mut stop = |error| {
            failure = Some(error);
            Error::Failed("the export stopped".into())
        };
        let scanned = tx.scan(|change, _| visit(change).map_err(&mut stop)).await;
        scanned.map_err(|error| failure.unwrap_or_else(|| error.into()))?;
        Ok(Exported { mark: Mark { position, token }, time: Time(time), scale })
    }
}
