//! One write's transaction, and what a series of writes carries from each to the next.

use foldhash::HashSet;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Error, Mark, Result, Store, Written,
    connection::{Purpose, Tx},
    write::Writing,
};
use crate::domain::{Edit, Entity, Id};

/// A transaction that was begun while the one before it went to disk. It must be used at once or dropped.
pub struct Begun(AbortOnDropHandle<Result<Tx>>);

/// What the caller knows of the store at one mark. If the store is still there, a write need not look it up.
#[derive(Default)]
pub struct Familiar<'a> {
    pub mark: Mark,
    /// Some of those that are stored, and were never erased.
    pub ids: HashSet<(Entity, &'a Id)>,
    /// Some of the pairs of a user and an item that have no rating.
    pub unrated: HashSet<(&'a Id, &'a Id)>,
}

#[derive(Default)]
pub struct Turn<'a> {
    pub familiar: Familiar<'a>,
    pub begun: Option<Begun>,
    /// Where to put the next write's transaction, and how to tell whether there is such a write.
    pub next: Option<(&'a mut Option<Begun>, &'a (dyn Fn() -> bool + Sync))>,
}

impl Store {
    /// Stores all of the edits, in order, or none.
    pub async fn write(&self, edits: &[&Edit]) -> Result<Written> {
        self.write_in_turn(edits, Turn::default()).await
    }

    /// The same for one of a series of writes.
    pub async fn write_in_turn<'a>(&self, edits: &[&'a Edit], turn: Turn<'a>) -> Result<Written> {
        let mut writing = self
            .promptly(async {
                let mut tx = match turn.begun {
                    Some(Begun(task)) => task.await.map_err(|error| Error::Failed(error.to_string()))??,
                    None => self.begin(Purpose::Write).await?,
                };
                let counter = tx.lock_counter().await?;
                Ok(Writing::new(self, tx, counter))
            })
            .await?;
        if writing.counter.before() == Some(turn.familiar.mark) {
            writing.familiar = turn.familiar;
        }
        let late = |_| Error::Unavailable("the write took longer than limits.request_time".into());
        let written = tokio::time::timeout(self.limits.request_time.unsigned_abs(), writing.apply(edits))
            .await
            .map_err(late)??;
        // SQLite takes its lock as it begins.
        if let Some((next, _)) = turn.next.filter(|(_, is_waiting)| writing.tx.is_postgres() && is_waiting()) {
            let store = self.clone();
            *next = Some(Begun(AbortOnDropHandle::new(tokio::spawn(async move { store.begin(Purpose::Write).await }))));
        }
        tokio::time::timeout(self.timeout(), writing.tx.commit()).await.map_err(|_| Error::OutcomeUnknown)??;
        Ok(written)
    }
}
