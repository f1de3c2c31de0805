//! What a user's ratings around a moment say about a rating at that moment.

use super::{Engine, Person};
use crate::{
    dataset::{Entry, Seconds, UNDATED},
    math::{add_scaled, dot, vectorized},
    models::offsets::{Bins, DAY, USER_SPANS},
};

/// Seconds over which each running mean forgets, from one screenful of ratings to a fortnight.
pub const HORIZONS: [f32; 6] = [0.3, 15.0, 120.0, 1500.0, DAY as f32, 15.0 * DAY as f32];
const MOST_NEIGHBOURS: usize = 400;
/// A pause this long ends a sitting.
const PAUSE: Seconds = 600;

#[derive(Default)]
pub struct Sitting {
    /// The user's time offsets in gAB and TG.
    pub offset: f32,
    /// For each horizon: the total weight of the nearby ratings, and weighted sums of their residuals and predictions.
    pub weights: [f32; HORIZONS.len()],
    pub residuals: [f32; HORIZONS.len()],
    pub predictions: [f32; HORIZONS.len()],
    /// The direction in which the user's taste leans within minutes and within hours.
    leanings: [Vec<f32>; 2],
}

impl Sitting {
    pub fn leaning(&self, toward: &[f32]) -> [f32; 2] {
        self.leanings.each_ref().map(|leaning| dot(leaning, toward))
    }
}

/// The moment to predict for when a request names none. It moves in steps, so that two requests agree.
pub fn present(ratings: &[Entry], clock: Seconds) -> Seconds {
    match ratings.last().map_or(UNDATED, |entry| entry.time) {
        last if clock < last.saturating_add(PAUSE) => last.saturating_add(20),
        last => (clock - clock % 3600).max(last + PAUSE),
    }
}

/// The ratings nearest in time. Those of one second come or stay out together, since their order means nothing.
fn around(ratings: &[Entry], time: Seconds) -> &[Entry] {
    let within = |reach: Seconds| {
        let from = ratings.partition_point(|entry| entry.time < time.saturating_sub(reach).max(UNDATED + 1));
        &ratings[from..ratings.partition_point(|entry| entry.time <= time.saturating_add(reach)).max(from)]
    };
    let reaches = std::iter::successors(Some(USER_SPANS[0]), |reach| (*reach > 0).then_some(reach / 2));
    reaches.map(within).find(|near| near.len() <= MOST_NEIGHBOURS).unwrap_or_default()
}

impl Engine {
    pub(super) fn sitting(&self, person: &Person, time: Seconds) -> Sitting {
        let (near, mut sitting) = (around(&person.user.ratings, time), Sitting::default());
        if near.is_empty() {
            return sitting;
        }
        let (lead, vector) = (self.model.lead(), &self.taste(person).vectors[0]);
        sitting.leanings.fill(vec![0.0; lead.width()]);
        let mut residuals = Vec::with_capacity(near.len());
        vectorized(
            #[inline(always)]
            || {
                for same_second in near.chunk_by(|a, b| a.time == b.time) {
                    let gap = same_second[0].time.abs_diff(time) as f32;
                    let weights = HORIZONS.map(|horizon| (1.0 + gap / horizon).powi(-2));
                    for entry in same_second {
                        let predicted = self.steady(0, vector, entry.other);
                        let residual = entry.stars - predicted;
                        residuals.push(residual);
                        for (horizon, weight) in weights.iter().enumerate() {
                            sitting.weights[horizon] += weight;
                            sitting.residuals[horizon] += weight * residual;
                            sitting.predictions[horizon] += weight * predicted;
                        }
                        add_scaled(&mut sitting.leanings[0], weights[2] * residual, lead.item(entry.other));
                        add_scaled(&mut sitting.leanings[1], weights[4] * residual, lead.item(entry.other));
                    }
                }
            },
        );
        for (leaning, weight) in sitting.leanings.iter_mut().zip([sitting.weights[2], sitting.weights[4]]) {
            leaning.iter_mut().for_each(|value| *value /= weight + 10.0);
        }
        let mut bins = Bins::default();
        bins.estimate(near, USER_SPANS, &lead.learned.offset_precisions[0], &residuals, lead.learned.noise_precision);
        sitting.offset = bins.offset_at(USER_SPANS, time);
        sitting
    }
}
