//! How close predicted ratings come.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{Change, Id, Rating, Scale, Time},
    engine::Engine,
    math::Errors,
    models::Inputs,
    predict::ratings_per_taste,
};

/// On the store's scale.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Accuracy {
    pub rmse: f64,
    pub mae: f64,
    /// How many ratings were scored.
    pub ratings: u64,
}

impl Accuracy {
    /// From errors in stars. `None` if there are none.
    pub fn of(errors: Errors, scale: Scale) -> Option<Self> {
        Some(Self { rmse: errors.rmse()? * scale.star(), mae: errors.mae()? * scale.star(), ratings: errors.count })
    }

    /// From pairs of predicted and true stars.
    pub fn between(pairs: impl Iterator<Item = (f32, f32)>, scale: Scale) -> Option<Self> {
        Self::of(pairs.map(|(predicted, stars)| f64::from(predicted.clamp(1.0, 5.0) - stars)).collect(), scale)
    }
}

fn inputs(Engine { state, ratings, .. }: &Engine, rating: &Rating, at: Option<Time>) -> (Inputs, f32) {
    let person = state.person(Some(&rating.user));
    // The far future stands for now, so that a score does not depend on the day on which it is computed.
    (
        ratings.predictor(state, &person, at, Time(i64::MAX)).inputs(state.find_item(&rating.item)),
        state.scale.to_stars(rating.value),
    )
}

/// What the engine would predict each rating from, with its true stars.
pub fn inputs_for(engine: &Engine, ratings: &[Rating], told_time: bool) -> Vec<(Inputs, f32)> {
    ratings.par_iter().map(|rating| inputs(engine, rating, rating.time.filter(|_| told_time))).collect()
}

/// The same for ratings in order of time, each learned once it has been scored, as a server does.
/// `before` sees the engine before it learns each rating. A very long history learns its ratings in batches.
pub fn replay<'a>(
    engine: &mut Engine,
    ratings: &'a [Rating],
    mut before: impl FnMut(&Engine, &Rating),
) -> Vec<(Inputs, f32)> {
    let mut unlearned: HashMap<&Id, Vec<&Rating>> = HashMap::default();
    let step = |rating: &'a Rating| {
        before(engine, rating);
        let inputs = inputs(engine, rating, rating.time);
        let waiting = unlearned.entry(&rating.user).or_default();
        waiting.push(rating);
        if waiting.len() >= ratings_per_taste(&engine.state.person(Some(&rating.user))) {
            waiting.drain(..).for_each(|rating| _ = engine.apply(&Change::Rated(rating.clone())));
        }
        inputs
    };
    ratings.iter().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Model, fixtures};

    #[test]
    fn a_replay_learns_at_once_unless_the_history_is_very_long() {
        let tables = fixtures::grid(2, 5000, |user, item| (user == 0 || item < 9).then_some(4.0));
        for (user, learned) in [("1", 60), ("0", 50)] {
            let mut engine = Engine::new(Model::untrained(tables.scale), &tables);
            let rating = |item| Rating {
                user: Id::trusted(user),
                item: Id::trusted(&format!("new{item}")),
                value: 3.0,
                time: None,
            };
            assert_eq!(replay(&mut engine, &(0..60).map(rating).collect::<Vec<_>>(), |_, _| {}).len(), 60);
            assert_eq!(engine.state.counts().ratings - tables.ratings.len(), learned);
        }
    }
}
