//! Scores a model on held-out ratings, and fits its blend to them.

use super::{Validation, holdout::Holdout};
use crate::{
    dataset::RatingRow,
    domain::{Change, Rating, Scale},
    engine::Engine,
    models::{Biases, Blend, Inputs, ModelName, RatingModel},
    training::scoring::{Accuracy, inputs_for, replay},
};

/// With fewer ratings than this, a part is not scored.
const FEWEST_SCORED: usize = 100;
const FEWEST_REPLAYED: usize = 500;
const MOST_REPLAYED: usize = 8000;
/// Every this many of the random ratings is also predicted without its time.
const UNTOLD_STEP: usize = 4;

/// What a model would predict the held-out ratings from, each with its true stars.
pub struct HeldOut {
    told: Vec<(Inputs, f32)>,
    /// Most requests are for now, long after the user's last rating, so the blend must see that case too.
    untold: Vec<(Inputs, f32)>,
    replayed: Vec<(Inputs, f32)>,
    scale: Scale,
    biases: Option<Accuracy>,
}

impl HeldOut {
    /// The engine serves a model of `holdout.train`. It ends up as it was.
    pub fn predict(engine: &mut Engine, holdout: &Holdout, biases: &Biases) -> Self {
        let ratings = |rows: &[RatingRow]| rows.iter().map(|row| holdout.train.rating(row)).collect::<Vec<Rating>>();
        let (random, mut newest) = (ratings(&holdout.random.ratings), ratings(&holdout.newest.ratings));
        newest.sort_by_key(|rating| rating.time);
        newest.truncate(MOST_REPLAYED);
        let replayed = replay(engine, &newest, |_, _| {});
        newest
            .into_iter()
            .rev()
            .for_each(|Rating { user, item, .. }| _ = engine.apply(&Change::Unrated { user, item }));
        let by_biases =
            holdout.random.ratings.iter().map(|row| (biases.predict(row.user.get(), row.item.get()), row.stars));
        let scale = holdout.train.scale;
        Self {
            scale,
            biases: Accuracy::between(by_biases, scale),
            told: inputs_for(engine, &random, true),
            untold: inputs_for(engine, &random.iter().step_by(UNTOLD_STEP).cloned().collect::<Vec<_>>(), false),
            replayed,
        }
    }

    /// With the model's own blend.
    pub fn scores(&self, model: &RatingModel) -> Validation {
        self.scores_by(model, |_| &model.blend)
    }

    /// The best blend of the model's members. For its scores, each half of the ratings gets a blend fitted to the other.
    pub fn fit_blend(&self, model: &RatingModel) -> (Blend, Validation) {
        if self.told.len() < FEWEST_SCORED {
            return (model.blend.clone(), self.scores(model));
        }
        let fit = |keep: &dyn Fn(usize) -> bool| {
            let parts = [(&self.told, 1), (&self.untold, UNTOLD_STEP), (&self.replayed, 1)];
            let rows = parts
                .into_iter()
                .flat_map(|(part, step)| part.iter().enumerate().filter(move |(index, _)| keep(index * step)));
            Blend::fit(model.members.len(), &rows.map(|(_, row)| *row).collect::<Vec<_>>())
        };
        // A rating's told and untold copies stay on one side.
        let half = |index: usize| index / UNTOLD_STEP % 2;
        let halves = [0, 1].map(|own| fit(&|index| half(index) != own));
        (fit(&|_| true), self.scores_by(model, |index| &halves[half(index)]))
    }

    fn scores_by<'a>(&self, model: &RatingModel, blend_for: impl Fn(usize) -> &'a Blend) -> Validation {
        let accuracy = |rows: &[(Inputs, f32)], member: Option<usize>, fewest: usize| {
            let predict = |(index, (inputs, stars)): (usize, &(Inputs, f32))| {
                (member.map_or_else(|| blend_for(index).predict(inputs), |member| inputs.members[member]), *stars)
            };
            Accuracy::between(rows.iter().enumerate().map(predict), self.scale).filter(|_| rows.len() >= fewest)
        };
        let scored = |name: ModelName| Some((name, accuracy(&self.told, model.member(name).ok()?, FEWEST_SCORED)?));
        Validation {
            models: model.names().filter_map(scored).collect(),
            biases: self.biases,
            replay: accuracy(&self.replayed, None, FEWEST_REPLAYED),
            lists: Default::default(),
        }
    }
}
