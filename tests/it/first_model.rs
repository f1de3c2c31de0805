//! The sample's first model, trained once for all the tests that only need there to be one.

use tastemaker::store::{Cause, Ending, Version};
use tokio::sync::OnceCell;

use crate::{database::Database, versions::active_model_chunks};

static FIRST_RUN: OnceCell<Ending> = OnceCell::const_new();

impl Database {
    /// Fills it with the sample, and publishes that model as its version 1.
    pub async fn with_first_model(self) -> Self {
        let database = self.filled().await;
        let (first_run, store) = (FIRST_RUN.get_or_init(|| Box::pin(first_run())).await, database.open().await);
        let lease = store.start_training(Cause::FirstModel, None).await.unwrap().unwrap();
        store.finish_training(lease, first_run).await.unwrap();
        store.close().await;
        database
    }
}

async fn first_run() -> Ending {
    let database = Database::with_sample().await;
    database.serve(&[]).await.until_serving(1).await;
    let store = database.open().await;
    let Version { state, changes, reason, report, .. } = store.version(1).await.unwrap().unwrap();
    Ending { state, changes, reason, report, model: Some(active_model_chunks(&store).await.concat()) }
}
