//! The one task that commits writes. Requests that wait together are committed together.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::{Service, follower::HEAVY_USER};
use crate::{
    domain::Edit,
    store::{Error, Outcome, Result},
};

/// A group stops growing at this many edits.
const GROUP: usize = 5000;
/// A commit costs about as much as this many rows.
const FEWEST_TO_SPLIT: usize = 24;
/// With more, the follower would overtake the preparation.
const PREPARED: usize = 256;

pub(super) struct Pending {
    edits: Vec<Edit>,
    /// It comes with the follower's ticket.
    reply: oneshot::Sender<Result<(Receipt, u64)>>,
}

/// What became of a request's rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Receipt {
    pub changed: usize,
    /// Taken for late retries on behalf of a deleted user.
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

    /// Works out the tastes that the follower will score these ratings with, while the database is at work.
    fn prepare_scoring(self: &Arc<Self>, edits: &[&Edit]) {
        let raters = edits
            .iter()
            .filter_map(|edit| if let Edit::Rate(rating) = edit { Some(rating.user.clone()) } else { None });
        let (service, raters) = (self.clone(), raters.take(PREPARED).collect::<Vec<_>>());
        tokio::task::spawn_blocking(move || {
            for rater in &raters {
                let engine = &service.read().engine;
                Some(engine.person(Some(rater)))
                    .filter(|person| person.size() < HEAVY_USER)
                    .inspect(|person| engine.prepare(person));
            }
        });
    }

    async fn commit(self: &Arc<Self>, group: &[Pending]) -> Result<Vec<(Receipt, u64)>> {
        let edits: Vec<&Edit> = group.iter().flat_map(|pending| &pending.edits).collect();
        // A large write may rightly take long, so the follower's short reads are what tells a hung link.
        let mut status = self.status.subscribe();
        if !status.borrow().database_up {
            return Err(Error::Unavailable("it does not answer reads".into()));
        }
        self.prepare_scoring(&edits);
        let mut outcomes = tokio::select! {
            outcomes = self.store.write(&edits) => outcomes?.into_iter(),
            _ = status.wait_for(|status| !status.database_up) => return Err(Error::OutcomeUnknown),
        };
        let ticket = self.ask_follower();
        let receipt = |pending: &Pending| {
            let own: Vec<_> = outcomes.by_ref().take(pending.edits.len()).collect();
            let count = |wanted| own.iter().filter(|&&outcome| outcome == wanted).count();
            (Receipt { changed: count(Outcome::Changed), ignored: count(Outcome::Ignored) }, ticket)
        };
        Ok(group.iter().map(receipt).collect())
    }
}

pub(super) async fn commit_in_groups(service: Arc<Service>, mut queue: mpsc::Receiver<Pending>) {
    let mut last_group = 0;
    while let Some(Some(first)) = service.stopping.run_until_cancelled(queue.recv()).await {
        let (mut size, mut group) = (first.edits.len(), vec![first]);
        // Busy clients then settle into two even groups, one being answered while the other is stored.
        let requests = (last_group + 1 + queue.len()).div_ceil(2).max(FEWEST_TO_SPLIT);
        while size < GROUP
            && group.len() < requests
            && let Ok(next) = queue.try_recv()
        {
            size += next.edits.len();
            group.push(next);
        }
        last_group = group.len();
        match service.commit(&group).await {
            Ok(receipts) => {
                group.into_iter().zip(receipts).for_each(|(pending, receipt)| _ = pending.reply.send(Ok(receipt)))
            }
            // One request's fault must not fail the others.
            Err(Error::Invalid(_) | Error::Failed(_)) if group.len() > 1 => {
                for pending in group {
                    let alone = service.commit(std::slice::from_ref(&pending)).await;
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
}
