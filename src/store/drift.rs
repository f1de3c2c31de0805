//! The one drift document that all replicas share.

use super::{
    Result, Store,
    connection::Arg,
    transaction::{DRIFT_TABLES, Purpose},
};

impl Store {
    pub async fn drift(&self) -> Result<Option<Vec<u8>>> {
        let rows: Vec<(Option<Vec<u8>>,)> = self.fetch("SELECT monitor FROM tastemaker_drift", &[]).await?;
        Ok(rows.into_iter().find_map(|(monitor,)| monitor))
    }

    /// Replaces the document with `update` of it, while no other replica can.
    pub async fn update_drift(&self, update: impl FnOnce(Option<Vec<u8>>) -> Vec<u8> + Send) -> Result<()> {
        self.promptly(async {
            let mut tx = self.begin(Purpose::Write(DRIFT_TABLES)).await?;
            let (monitor,) = tx.one("SELECT monitor FROM tastemaker_drift {lock}", &[]).await?;
            tx.execute("UPDATE tastemaker_drift SET monitor = $1", &[Arg::Bytes(&update(monitor))]).await?;
            tx.commit().await
        })
        .await
    }
}
