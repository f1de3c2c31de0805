//! A warm run: one short fit from the model in service, whose settings and blend it keeps.

use super::{
    Candidate, Job,
    fit::{Fit, Origin},
    holdout::Holdout,
    lists, validate,
};
use crate::{
    dataset::Dataset,
    engine::Engine,
    models::{Model, Stopped},
};

/// The share of the usual sweeps.
const LENGTH: f32 = 0.5;

/// The model lacks the holdout, which a server learns from as it does from any rating that came after a training.
pub(super) fn train(job: &Job, in_service: &Model, holdout: &Holdout) -> Result<Candidate, Stopped> {
    let tables = &holdout.train;
    let data = Dataset::new(tables, job.described.each_ref());
    // The same random numbers in run after run would add up to a pattern in the vectors.
    let seed = job.seed.named("warm").with(tables.position.cast_unsigned());
    let fit = Fit::new(job, tables, &data, Origin::InService(in_service), seed).lasting(LENGTH);
    job.progress.plan(fit.steps() + lists::STEPS);
    let mut engine = Engine::new(fit.whole_model()?, tables);
    let validation = validate::HeldOut::predict(&mut engine, holdout, &fit.biases).scores(&engine.ratings.model);
    Ok(Candidate { model: engine.model(), validation: Some(validation) })
}
