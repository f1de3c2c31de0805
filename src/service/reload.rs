//! Reads all rows anew, after a commit that the log does not spell out. The old engine follows the log meanwhile.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{Priority, Service, blocking, live::Place, load, locked};
use crate::{
    engine::Engine,
    store::{Commit, Result},
};

/// The follower applies the last of the backlog itself, which holds up writes, so it is left at most this many changes.
const LEFT_TO_FOLLOWER: usize = 1000;

/// The commits that the old engine has applied since the reload began. Kept here, they cannot be pruned from the log
/// before the new engine has had them, however long the reload takes.
pub(super) type Backlog = Arc<Mutex<Vec<Arc<Commit>>>>;

pub(super) struct Reloaded {
    pub engine: Engine,
    pub place: Place,
}

pub(super) async fn reload(service: Arc<Service>, backlog: Backlog, cancelled: CancellationToken) -> Result<Reloaded> {
    let model = service.read().engine.model();
    let (engine, place) = load::engine(&service.store, Some(model), Priority::Low, &cancelled).await?;
    let mut reloaded = Reloaded { engine, place };
    blocking(move || {
        while reloaded.catch_up(&backlog) > LEFT_TO_FOLLOWER && !cancelled.is_cancelled() {}
        reloaded
    })
    .await
}

impl Reloaded {
    /// Returns how many changes it applied.
    pub fn catch_up(&mut self, backlog: &Backlog) -> usize {
        let (commits, before) = (std::mem::take(&mut *locked(backlog)), self.place);
        for commit in commits.iter().filter(|commit| commit.mark.position > before.mark.position) {
            commit.changes.iter().for_each(|change| _ = self.engine.apply(change));
            self.place.pass(commit);
        }
        (self.place.changes - before.changes) as usize
    }
}
