//! Reads all rows anew, after a commit that the log does not spell out. The old engine follows the log meanwhile.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{Priority, Service, blocking, live::Place, load, locked};
use crate::{
    engine::Engine,
    store::{Commit, Mark, Result},
};

/// The follower applies the last of the backlog itself, which holds up writes, so it is left at most this many changes.
const LEFT_TO_FOLLOWER: usize = 1000;

/// The commits that the old engine has applied since the reload began. Kept here, they cannot be pruned from the log
/// before the new engine has had them, however long the reload takes.
pub(super) type Backlog = Arc<Mutex<Vec<Arc<Commit>>>>;

pub(super) struct Reloaded {
    pub engine: Engine,
    pub place: Place,
    /// The mark that the rest of the backlog leads on from.
    before_backlog: Mark,
}

/// The backlog leads on from the mark `before_backlog`.
pub(super) async fn reload(
    service: Arc<Service>,
    before_backlog: Mark,
    backlog: Backlog,
    cancelled: CancellationToken,
) -> Result<Reloaded> {
    let model = service.read().engine.model();
    let (engine, place) = load::engine(&service.store, Some(model), Priority::Low, &cancelled).await?;
    let mut reloaded = Reloaded { engine, place, before_backlog };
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
        for commit in commits {
            let follows = std::mem::replace(&mut self.before_backlog, commit.mark);
            if commit.mark.position > self.place.mark.position {
                // In a failover, the rows may have come from a standby that lags, or that has commits which were lost.
                self.place.is_stale |= follows != self.place.mark;
                commit.changes.iter().for_each(|change| _ = self.engine.apply(change));
                self.place.pass(&commit);
            }
        }
        (self.place.changes - before.changes) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        dataset::Tables,
        domain::{Scale, Time},
        models::Model,
    };

    #[test]
    fn rows_that_the_backlog_does_not_lead_on_from_are_read_again() {
        let mark = |position, token| Mark { position, token };
        let commit = |position| Commit {
            mark: mark(position, 0),
            time: Time(0),
            ours: true,
            changes: Vec::new(),
            is_whole: true,
        };
        let is_stale = |read_at| {
            let mut reloaded = Reloaded {
                engine: Engine::new(Model::untrained(Scale::STARS), &Tables::new(Scale::STARS)),
                place: Place { mark: read_at, changes: 0, is_stale: false },
                before_backlog: mark(5, 0),
            };
            for positions in [6..8, 8..10] {
                reloaded.catch_up(&Arc::new(Mutex::new(positions.map(commit).map(Arc::new).collect())));
            }
            assert_eq!(reloaded.place.mark, mark(9, 0));
            reloaded.place.is_stale
        };
        assert_eq!([5, 6, 7, 9].map(|position| is_stale(mark(position, 0))), [false; 4]);
        assert_eq!([mark(4, 0), mark(5, 1), mark(7, 1)].map(is_stale), [true; 3]);
    }
}
