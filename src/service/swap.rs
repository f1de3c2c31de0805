//! Puts the store's active model in service. It reads only the model, and holds one part of it at a time beside the old.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Live, Service, blocking, load::with_saved, memory};
use crate::{
    engine::Part,
    models::{
        Circles, Model, Ranker, RatingModel,
        saved::{Unreadable, decode_circles, decode_ranker, decode_ratings},
    },
    predict::{Ratings, SimilarUsers},
    recommend::Lists,
    state::State,
    store::{Head, Result},
    training::Report,
};

/// Returns whether all of it serves now. It does not if it was damaged or outdated, or if the swap was `cancelled`.
pub(super) async fn swap(service: Arc<Service>, head: Head, cancelled: CancellationToken) -> Result<bool> {
    let swap = Swap { service: service.clone(), head, cancelled: cancelled.clone() };
    let Some(key) = head.active else {
        let Model { ratings, circles, ranker } = Model::untrained(service.read().engine.state.scale);
        return blocking(move || {
            swap.ratings(ratings) && swap.circles(circles) && swap.ranker(ranker, Report::default())
        })
        .await;
    };
    let in_turn = move |mut saved, report, scale| {
        let ratings = Arc::new(decode_ratings(&mut saved, scale)?);
        let is_done = swap.ratings(ratings.clone())
            && swap.circles(decode_circles(&mut saved)?.into())
            && swap.ranker(decode_ranker(saved)?.sharing_ids(&ratings).into(), report);
        Ok::<_, Unreadable>(is_done)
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
        self.replace(|state| Box::new(Ratings::new(model, state)), |_| {})
    }

    fn circles(&self, circles: Arc<Circles>) -> bool {
        let version = self.head.active.map(|key| key.version);
        self.replace(|_| Box::new(SimilarUsers::new(circles)), |live| live.ratings_version = version)
    }

    fn ranker(&self, ranker: Arc<Ranker>, report: Report) -> bool {
        ranker.sequence.prepare();
        self.replace(
            |state| Box::new(Lists::new(ranker, state)),
            |live| {
                (live.version, live.report, live.trained_changes) =
                    (live.ratings_version, report, self.head.trained_changes)
            },
        )
    }

    fn replace(&self, part: impl FnOnce(&State) -> Box<dyn Part>, then: impl FnOnce(&mut Live)) -> bool {
        let is_done = self.service.live.replace(part, || !self.cancelled.is_cancelled(), then);
        let counts = self.service.read().engine.state.counts();
        memory::tidy(counts);
        is_done
    }
}
