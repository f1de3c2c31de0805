//! Puts the store's active model in service. It reads only the model, and holds one part of it at a time beside the old.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Service, blocking, load::with_saved, memory};
use crate::{
    models::{
        Model, Ranker, RatingModel,
        saved::{Unreadable, decode_ranker, decode_ratings},
    },
    predict::Ratings,
    recommend::Lists,
    store::{Head, Result},
    training::Report,
};

/// Returns whether all of it serves now. It does not if it was damaged or outdated, or if the swap was `cancelled`.
pub(super) async fn swap(service: Arc<Service>, head: Head, cancelled: CancellationToken) -> Result<bool> {
    let swap = Swap { service: service.clone(), head, cancelled: cancelled.clone() };
    let Some(key) = head.active else {
        let Model { ratings, ranker } = Model::untrained(service.read().engine.state.scale);
        return blocking(move || swap.ratings(ratings) && swap.ranker(ranker, Report::default())).await;
    };
    let in_turn = move |mut saved, report, scale| {
        let has_ratings = swap.ratings(decode_ratings(&mut saved, scale)?.into());
        Ok::<_, Unreadable>(has_ratings && swap.ranker(decode_ranker(saved)?.into(), report))
    };
    Ok(with_saved(&service.store, &service.settings.training, key, cancelled, in_turn).await? == Some(true))
}

struct Swap {
    service: Arc<Service>,
    head: Head,
    cancelled: CancellationToken,
}

impl Swap {
    fn ratings(&self, model: Arc<RatingModel>) -> bool {
        let is_done = self.service.live.replace(
            |state| Box::new(Ratings::new(model, state)),
            || !self.cancelled.is_cancelled(),
            |live| live.ratings_version = self.head.active.map(|key| key.version),
        );
        self.tidy();
        is_done
    }

    fn ranker(&self, ranker: Arc<Ranker>, report: Report) -> bool {
        let is_done = self.service.live.replace(
            |state| Box::new(Lists::new(ranker, state)),
            || !self.cancelled.is_cancelled(),
            |live| {
                (live.version, live.report, live.trained_changes) =
                    (live.ratings_version, report, self.head.trained_changes)
            },
        );
        self.tidy();
        is_done
    }

    fn tidy(&self) {
        let counts = self.service.read().engine.state.counts();
        memory::tidy(counts);
    }
}
