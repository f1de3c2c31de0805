//! Scores a model on held-out ratings, and fits its blend to them.

use super::{Validation, holdout::Holdout};
use crate::{
    dataset::RatingRow,
    domain::{Id, Rating, Time},
    engine::{Engine, Query},
    models::{Biases, Blend, Inputs, ModelName},
    scoring::{Accuracy, inputs_for, replay, score_lists},
};

/// With fewer ratings than this, a part is not scored.
const FEWEST_SCORED: usize = 100;
const FEWEST_REPLAYED: usize = 500;
const MOST_REPLAYED: usize = 8000;
const MOST_LISTS: usize = 1000;

/// The engine serves a model of `holdout.train`. It ends up having learned the ratings that it replayed.
pub fn validate(engine: &mut Engine, holdout: &Holdout, biases: &Biases, fit_blend: bool) -> Validation {
    let ratings = |rows: &[RatingRow]| rows.iter().map(|row| holdout.train.rating(row)).collect::<Vec<Rating>>();
    let (scattered, newest, scale) =
        (ratings(&holdout.scattered.ratings), ratings(&holdout.newest.ratings), engine.scale);
    let by_user: Vec<_> = scattered.chunk_by(|a, b| a.user == b.user).collect();
    let listed: Vec<_> =
        by_user.iter().step_by(1 + by_user.len() / MOST_LISTS).flat_map(|ratings| ratings.to_vec()).collect();
    let ranking = fit_blend.then(|| score_lists(engine, &listed, |user| top_ten(engine, user))).flatten();
    let told = inputs_for(engine, &scattered, true);
    // Most requests are for now, long after the user's last rating, so the blend must see that case too.
    let untold = inputs_for(engine, &scattered.iter().step_by(4).cloned().collect::<Vec<_>>(), false);
    let replayed = replay(engine, &newest[..newest.len().min(MOST_REPLAYED)], |_, _| {});

    let members = engine.model.members.len();
    let parts = [&told, &untold, &replayed];
    let fit = |keep: &dyn Fn(usize) -> bool| {
        // `untold` repeats every fourth of `told`, and a rating's two copies stay on one side.
        let rows = parts
            .iter()
            .zip([1, 4, 1])
            .flat_map(|(part, step)| part.iter().enumerate().filter(move |(index, _)| keep(index * step)));
        Blend::fit(members, &rows.map(|(_, row)| *row).collect::<Vec<_>>())
    };
    // Each half is scored by a blend that was fitted to the other.
    let half = |index: usize| index / 4 % 2;
    let fit_blend = fit_blend && told.len() >= FEWEST_SCORED;
    let halves =
        [0, 1].map(|own| if fit_blend { fit(&|index| half(index) != own) } else { engine.model.blend.clone() });
    if fit_blend {
        engine.model.blend = fit(&|_| true);
    }
    let accuracy = |rows: &[(Inputs, f32)], member: Option<usize>, fewest: usize| {
        let predict = |index: usize, inputs: &Inputs| {
            member.map_or_else(|| halves[half(index)].predict(inputs), |member| inputs.members[member])
        };
        Accuracy::between(
            rows.iter().enumerate().map(|(index, (inputs, stars))| (predict(index, inputs), *stars)),
            scale,
        )
        .filter(|_| rows.len() >= fewest)
    };
    let scored = |name: ModelName| Some((name, accuracy(&told, engine.model.member(name).ok()?, FEWEST_SCORED)?));
    let baseline =
        holdout.scattered.ratings.iter().map(|row| (biases.predict(row.user.get(), row.item.get()), row.stars));
    Validation {
        models: engine.model.names().filter_map(scored).collect(),
        biases: Accuracy::between(baseline, scale),
        replay: accuracy(&replayed, None, FEWEST_REPLAYED),
        ranking,
        inherited: false,
    }
}

pub fn top_ten(engine: &Engine, user: &Id) -> Vec<crate::dataset::ItemIx> {
    let person = engine.person(Some(user));
    let list = engine.recommend(&engine.predictor(&person, None, Time(i64::MAX)), &Query { n: 10, ..Query::default() });
    list.into_iter().map(|listed| listed.item).collect()
}
