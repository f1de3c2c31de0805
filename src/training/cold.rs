//! A cold run: fit from scratch without some rows, validate and tune on those, then go on fitting with all of them.

use std::sync::Arc;

use super::{
    Candidate, Job, Validation,
    fit::{Fit, Origin},
    holdout::Holdout,
    lists, validate,
};
use crate::{
    dataset::Dataset,
    engine::Engine,
    models::{Model, Ranker, RatingModel, Stopped},
};

/// The share of the usual sweeps that validation rests on.
const VALIDATION_LENGTH: f32 = 0.4;

pub(super) fn train(job: &Job, holdout: Option<&Holdout>) -> Result<Candidate, Stopped> {
    let (tuned, validation) = holdout.map(|holdout| tune(job, holdout)).transpose()?.unzip();
    let data = Dataset::new(job.tables, job.described.each_ref());
    let kept = if holdout.is_some_and(Holdout::is_slight) { VALIDATION_LENGTH } else { 0.0 };
    let origin = tuned.as_ref().map_or(Origin::Scratch { validation: &[] }, |model| Origin::Tuned { model, kept });
    let fit = Fit::new(job, job.tables, &data, origin, job.seed.named("all")).lasting(1.0 - kept);
    job.progress.plan(if tuned.is_some() { 0 } else { fit.steps() + lists::STEPS });
    Ok(Candidate { model: fit.whole_model()?, validation })
}

pub(super) fn members_alone(job: &Job) -> Result<RatingModel, Stopped> {
    let data = Dataset::new(job.tables, job.described.each_ref());
    let fit = Fit::new(job, job.tables, &data, Origin::Scratch { validation: &[] }, job.seed.named("all"));
    job.progress.plan(fit.steps());
    Ok(RatingModel::new(job.tables, &data, fit.members()?))
}

/// A model of the rows outside the holdout, with its blend and ranker tuned on the holdout, and its scores there.
fn tune(job: &Job, holdout: &Holdout) -> Result<(Model, Validation), Stopped> {
    let tables = &holdout.train;
    let data = Dataset::new(tables, job.described.each_ref());
    let origin = Origin::Scratch { validation: &holdout.scattered.ratings };
    let fit = Fit::new(job, tables, &data, origin, job.seed.named("validation")).lasting(VALIDATION_LENGTH);
    job.progress.plan(2 * fit.steps() + 3 * lists::STEPS);
    let (members, links) =
        fit.both(|| fit.members(), || lists::candidates(job.settings, data.activity(), job.progress));
    let (ratings, ranker) = (RatingModel::new(tables, &data, members?), Ranker::new(tables, &data));
    let mut engine = Engine::new(Model { ratings: ratings.into(), ranker: ranker.into() }, tables);
    lists::tune(&mut engine, links?, data.activity(), holdout, job.progress)?;
    let held_out = validate::HeldOut::predict(&mut engine, holdout, &fit.biases);
    let (blend, validation) = held_out.fit_blend(&engine.ratings.model);
    Arc::make_mut(&mut engine.ratings.model).blend = blend;
    Ok((engine.model(), validation))
}
