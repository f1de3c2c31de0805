//! Reads the store's active model, and builds an engine from a model and all rows.

use std::io::{self, Cursor, Read};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Live, Priority, blocking, live::Place};
use crate::{
    domain::Scale,
    engine::Engine,
    models::{
        Model, Progress, RatingModel,
        saved::{self, Unreadable},
    },
    store::{Error, Head, ModelKey, Result, Store},
    training::{self, Report, Run},
};

/// A saved model's bytes, fetched a chunk at a time by a thread that may block.
pub(super) struct SavedModel {
    store: Store,
    key: ModelKey,
    runtime: Handle,
    chunk: Cursor<Vec<u8>>,
    next: i64,
    checksum: crc32fast::Hasher,
    cancelled: CancellationToken,
}

impl Read for SavedModel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let fetching = self.cancelled.run_until_cancelled(self.store.model_chunk(self.key, self.next));
            match self.runtime.block_on(fetching).ok_or(io::ErrorKind::ConnectionAborted)?.map_err(io::Error::other)? {
                Some(chunk) => {
                    self.checksum.update(&chunk);
                    (self.chunk, self.next) = (Cursor::new(chunk), self.next + 1);
                }
                None if i64::from(self.checksum.clone().finalize()) == self.key.checksum => return Ok(0),
                None => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        self.chunk.read(buffer)
    }
}

/// Runs `read` on a version's saved model, with its report and its scale. A damaged model is given up, so that the one
/// before it becomes the active one, and an outdated one is saved anew. Both give `None`.
pub(super) async fn with_saved<T: Send + 'static>(
    store: &Store,
    settings: &training::Settings,
    key: ModelKey,
    cancelled: CancellationToken,
    read: impl FnOnce(SavedModel, Report, Scale) -> Result<T, Unreadable> + Send + 'static,
) -> Result<Option<T>> {
    let report =
        store.version(key.version).await?.and_then(|version| Report::read(&version.report?)).unwrap_or_default();
    let (scale, runtime) = (report.scale.unwrap_or(Scale::STARS), Handle::current());
    let (chunk, checksum) = Default::default();
    let saved = SavedModel { store: store.clone(), key, runtime, chunk, next: 0, checksum, cancelled };
    match blocking(move || read(saved, report, scale)).await? {
        Ok(value) => Ok(Some(value)),
        Err(damage @ Unreadable::Damaged) => {
            tracing::error!(version = key.version, "skipping a model: {damage}");
            store.discard_model(key, &damage.to_string()).await.map(|()| None)
        }
        Err(Unreadable::Outdated(ratings)) => add_ranker(store, settings, key, *ratings).await.map(|()| None),
        Err(Unreadable::Source(error)) => {
            Err(error.downcast().unwrap_or_else(|error| Error::Failed(error.to_string())))
        }
        Err(newer @ Unreadable::Newer) => Err(Error::Failed(format!("version {}: {newer}", key.version))),
    }
}

/// Of several replicas that do this at once, the first to finish saves its ranker, and all of them then read that.
async fn add_ranker(store: &Store, settings: &training::Settings, key: ModelKey, ratings: RatingModel) -> Result<()> {
    tracing::info!(version = key.version, "training a ranker for a model of an earlier release");
    let (mut tables, settings) = (store.snapshot(None).await?.tables, settings.clone());
    let threads = settings.threads;
    let train = move || {
        let ranker = Run::first(&settings, &Progress::default())
            .fit_ranker(&mut tables)
            .map_err(|stopped| stopped.to_string())?;
        Ok(saved::encode(&Model::new(ratings, ranker)))
    };
    store.replace_model(key, &Priority::Low.run(threads, train).await.flatten().map_err(Error::Failed)?).await
}

/// The active model with its report.
pub(super) async fn active_model(
    store: &Store,
    settings: &training::Settings,
) -> Result<(Head, Option<(Model, Report)>)> {
    loop {
        let (head, cancelled) = (store.head().await?, CancellationToken::new());
        let Some(key) = head.active else { return Ok((head, None)) };
        let _stop_reading = cancelled.clone().drop_guard();
        let decode = |saved, report, scale| Ok((saved::decode(saved, scale)?, report));
        if let Some(found) = with_saved(store, settings, key, cancelled, decode).await? {
            return Ok((head, Some(found)));
        }
    }
}

/// All rows, with the model bound to them. Once it is `cancelled` it starts no further step.
pub(super) async fn engine(
    store: &Store,
    model: Option<Model>,
    priority: Priority,
    cancelled: &CancellationToken,
) -> Result<(Engine, Place)> {
    let overtaken = || Error::Busy("the load was overtaken");
    let snapshot = cancelled.run_until_cancelled(store.snapshot(None)).await.ok_or_else(overtaken)??;
    let (mut tables, place) =
        (snapshot.tables, Place { mark: snapshot.mark, changes: snapshot.changes, is_stale: false });
    let build = move || {
        tables.renumber();
        Engine::new(model.unwrap_or_else(|| Model::untrained(tables.scale)), &tables)
    };
    Ok((priority.run(0, build).await.map_err(Error::Failed)?, place))
}

/// The store's rows and active model as they are now.
pub(super) async fn live(store: &Store, settings: &training::Settings) -> Result<(Live, Head)> {
    let (head, saved) = active_model(store, settings).await?;
    let ((model, report), version) = (saved.unzip(), head.active.map(|key| key.version));
    let (engine, place) = engine(store, model, Priority::Normal, &CancellationToken::new()).await?;
    let live = Live {
        engine,
        version,
        ratings_version: version,
        report: report.unwrap_or_default(),
        trained_changes: head.trained_changes,
        place,
        arriving: Default::default(),
    };
    Ok((live, head))
}
