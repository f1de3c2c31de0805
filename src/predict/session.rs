//! What a user's ratings around a moment say about a rating at that moment.

use super::Ratings;
use crate::{
    dataset::{Entry, ItemIx, Seconds, UNDATED},
    math::{add_scaled, dot, vectorized},
    models::offsets::{Bins, DAY, USER_SPANS},
};

/// How soon a running mean forgets, from one screenful of ratings to a fortnight.
#[derive(Clone, Copy)]
pub(super) enum Horizon {
    Moment,
    Seconds,
    Minutes,
    Hour,
    Day,
    Weeks,
}

/// By [`Horizon`].
const SECONDS: [f32; 6] = [0.3, 15.0, 120.0, 1500.0, DAY as f32, 15.0 * DAY as f32];
const LEANINGS: [Horizon; 2] = [Horizon::Minutes, Horizon::Day];
const LEANING_BELIEF: f32 = 10.0;
const MOST_NEIGHBOURS: usize = 400;
/// A pause this long ends a session.
const PAUSE: Seconds = 600;

#[derive(Default)]
pub(super) struct Session {
    /// The user's time offsets in gAB and TG.
    pub offset: f32,
    /// By [`Horizon`].
    pub running: [Running; SECONDS.len()],
    /// The direction in which the user's taste leans, for each of [`LEANINGS`].
    leanings: [Vec<f32>; 2],
}

/// The total weight of the nearby ratings, and weighted sums of their residuals and predictions.
#[derive(Clone, Copy, Default)]
pub(super) struct Running {
    pub weight: f32,
    pub residuals: f32,
    pub predictions: f32,
    /// The logarithm of that weight, scaled to about one.
    pub pace: f32,
}

impl Session {
    pub fn leanings(&self, toward: &[f32]) -> [f32; 2] {
        self.leanings.each_ref().map(|leaning| dot(leaning, toward))
    }
}

/// The moment to predict for when a request names none. It moves in steps, so that two requests agree.
pub(super) fn present(ratings: &[Entry], clock: Seconds) -> Seconds {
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

impl Ratings {
    /// `vector` is the user's in the lead.
    pub(super) fn session(&self, ratings: &[Entry], vector: &[f32], time: Seconds) -> Session {
        let (near, lead, mut session) = (around(ratings, time), self.model.lead(), Session::default());
        if near.is_empty() {
            return session;
        }
        session.leanings.fill(vec![0.0; lead.width()]);
        let mut residuals = Vec::with_capacity(near.len());
        vectorized(
            #[inline(always)]
            || {
                for same_second in near.chunk_by(|a, b| a.time == b.time) {
                    let gap = same_second[0].time.abs_diff(time) as f32;
                    let weights = SECONDS.map(|horizon| (1.0 + gap / horizon).powi(-2));
                    for entry in same_second {
                        let (predicted, read) = (self.steady(vector, ItemIx(entry.other)), self.read(entry));
                        let residual = read.stars - predicted;
                        residuals.push(residual);
                        for (running, weight) in session.running.iter_mut().zip(weights) {
                            running.weight += weight;
                            running.residuals += weight * residual;
                            running.predictions += weight * predicted;
                        }
                        for (leaning, horizon) in session.leanings.iter_mut().zip(LEANINGS) {
                            add_scaled(leaning, weights[horizon as usize] * residual, &lead.item(read.other));
                        }
                    }
                }
            },
        );
        for (leaning, horizon) in session.leanings.iter_mut().zip(LEANINGS) {
            leaning.iter_mut().for_each(|value| *value /= session.running[horizon as usize].weight + LEANING_BELIEF);
        }
        session.running.iter_mut().for_each(|running| running.pace = running.weight.ln_1p() / 3.0);
        let mut bins = Bins::default();
        bins.estimate(near, USER_SPANS, &lead.learned.offset_precisions[0], &residuals, lead.learned.noise_precision);
        session.offset = bins.offset_at(USER_SPANS, time);
        session
    }
}
