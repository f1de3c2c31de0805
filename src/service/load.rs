//! Builds an engine from the store's active model and its rows.

use std::sync::Arc;

use super::{Live, Priority, Service};
use crate::{
    engine::Engine,
    models::{Model, Undecodable},
    store::{Error, Head, Result, Store},
    training::Report,
};

pub(super) struct Loaded {
    pub live: Live,
    pub head: Head,
}

/// The active model with its report. A damaged one is given up for the one before it.
pub(super) async fn active_model(store: &Store, priority: Priority) -> Result<(Head, Option<(Model, Report)>)> {
    loop {
        let head = store.head().await?;
        let Some(key) = head.active else { return Ok((head, None)) };
        let damage = match store.model(key).await {
            Ok(bytes) => match priority.run(1, move || Model::decode(&bytes)).await.map_err(Error::Failed)? {
                Ok(model) => {
                    let report = store
                        .version(key.version)
                        .await?
                        .and_then(|version| serde_json::from_str(&version.report?).ok());
                    return Ok((head, Some((model, report.unwrap_or_default()))));
                }
                Err(Undecodable::Newer) => {
                    return Err(Error::Failed(format!("version {}: {}", key.version, Undecodable::Newer)));
                }
                Err(damage) => damage.to_string(),
            },
            Err(Error::Corrupt(damage)) => damage,
            Err(other) => return Err(other),
        };
        tracing::error!(version = key.version, "skipping a model: {damage}");
        store.discard_model(key, &damage).await?;
    }
}

pub(super) async fn load(store: &Store, priority: Priority) -> Result<Loaded> {
    let (head, saved) = active_model(store, priority).await?;
    let (model, report) = saved.unwrap_or_else(|| (Model::untrained(), Report::default()));
    let snapshot = store.snapshot(None).await?;
    let engine = priority.run(0, move || Engine::new(model, &snapshot.tables)).await.map_err(Error::Failed)?;
    Ok(Loaded {
        live: Live {
            engine,
            version: head.active.map(|key| key.version),
            report,
            untrained: snapshot.changes - head.trained_changes,
            mark: snapshot.mark,
        },
        head,
    })
}

/// Unless it is urgent, it gives way to requests, for as long as that gets anywhere.
pub(super) async fn reload(service: Arc<Service>, is_urgent: bool) -> Result<Loaded> {
    if is_urgent {
        return load(&service.store, Priority::Normal).await;
    }
    let (store, priority) = (service.background_store(), Priority::for_background().await);
    tokio::select! {
        loaded = load(&store, priority) => return loaded,
        () = priority.starved() => tracing::warn!("no core is idle any more, so the model is loaded at a higher priority"),
    }
    load(&store, Priority::Low).await
}
