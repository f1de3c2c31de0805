//! The one thread that commits writes. Requests that wait together are committed together.

use std::sync::{Arc, atomic::Ordering};

use futures_util::TryFutureExt;
use tokio::sync::{mpsc, oneshot};

use super::{Service, follower::Handed, known_rows::known_rows, locked};
use crate::{
    domain::Edit,
    store::{Error, KnownRows, Outcome, Result, Store, Written},
};

/// A group stops growing at this many edits.
const GROUP: usize = 5000;
/// A commit costs about as much as this many rows.
const FEWEST_TO_SPLIT: usize = 32;

pub(super) struct Pending {
    edits: Vec<Edit>,
    /// It comes with the follower's ticket.
    reply: oneshot::Sender<Result<(Receipt, u64)>>,
}

/// What became of a request's rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Receipt {
    pub changed: usize,
    /// Left out, since they would undo a later deletion.
    pub ignored: usize,
}

impl Service {
    /// Stores all of the edits or none, and returns once this process's answers reflect them.
    pub async fn write(&self, edits: Vec<Edit>) -> Result<Receipt> {
        let (reply, answer) = oneshot::channel();
        let full = |_| Error::Busy("more writes are waiting than limits.queued_writes");
        self.writes.try_send(Pending { edits, reply }).map_err(full)?;
        let (receipt, ticket) = answer.await.map_err(|_| Error::OutcomeUnknown)??;
        self.until_served(ticket).await.map(|()| receipt)
    }

    async fn commit<'a>(
        &self,
        store: &Store,
        group: &'a [Pending],
        known: KnownRows<'a>,
    ) -> Result<Vec<(Receipt, u64)>> {
        let edits: Vec<&Edit> = group.iter().flat_map(|pending| &pending.edits).collect();
        let writing = store.write_knowing(&edits, known).inspect_err(|error| {
            self.doubts_writes.fetch_or(!matches!(error, Error::Invalid(_)), Ordering::Relaxed);
        });
        let Written { outcomes, logged } = self.while_database_is_up(writing).await?;
        let (mut outcomes, mut handed) = (outcomes.into_iter(), locked(&self.handed));
        let ticket = self.ask_follower();
        handed.extend(logged.map(|(after, commit)| Handed { after, commit: commit.into(), ticket }));
        drop(handed);
        let receipt = |pending: &Pending| {
            let own = pending.edits.iter().zip(outcomes.by_ref());
            let own: Vec<_> = own.filter(|(edit, _)| !matches!(edit, Edit::Readmit { .. })).collect();
            let count = |wanted| own.iter().filter(|(_, outcome)| *outcome == wanted).count();
            (Receipt { changed: count(Outcome::Changed), ignored: count(Outcome::Ignored) }, ticket)
        };
        Ok(group.iter().map(receipt).collect())
    }
}

pub(super) async fn commit_in_groups(service: Arc<Service>, mut queue: mpsc::Receiver<Pending>) {
    let (store, mut last_group) = (service.store.apart(), 0);
    while let Some(Some(first)) = service.stopping.run_until_cancelled(queue.recv()).await {
        let (mut size, mut group) = (first.edits.len(), vec![first]);
        // Busy clients then settle into two even groups, one being answered while the other is stored.
        let requests = (last_group + 1 + queue.len()).div_ceil(2).max(FEWEST_TO_SPLIT);
        while size < GROUP
            && group.len() < requests
            && !matches!(group[group.len() - 1].edits[..], [.., Edit::Merge { .. }])
            && let Ok(next) = queue.try_recv()
        {
            size += next.edits.len();
            group.push(next);
        }
        last_group = group.len();
        service.scores.note_crowd(group.len());
        let known = known_rows(&service, group.iter().flat_map(|pending| &pending.edits));
        match service.commit(&store, &group, known).await {
            Ok(receipts) => {
                group.into_iter().zip(receipts).for_each(|(pending, receipt)| _ = pending.reply.send(Ok(receipt)))
            }
            // One request's fault must not fail the others.
            // Nor may the engine's ignorance of a row that was inserted by hand.
            Err(error @ (Error::Invalid(_) | Error::Failed(_)))
                if group.len() > 1 || matches!(error, Error::Failed(_)) =>
            {
                for pending in group {
                    let alone = service.commit(&store, std::slice::from_ref(&pending), KnownRows::default()).await;
                    _ = pending.reply.send(alone.map(|receipts| receipts[0]));
                }
            }
            Err(error) => {
                group.into_iter().for_each(|pending| _ = pending.reply.send(Err(error.clone())));
                // Those behind would each wait out the same outage in turn.
                while matches!(error, Error::Unavailable(_))
                    && let Ok(pending) = queue.try_recv()
                {
                    _ = pending.reply.send(Err(error.clone()));
                }
            }
        }
    }
    store.close().await;
}
