//! A warm run: one short fit from the model in service, whose settings, blend and networks it keeps.

use super::{
    Validation,
    fit::{Fit, Origin},
    holdout::Holdout,
    job::{Candidate, Job},
    lessons,
    sources::{self, Sources},
    validate::HeldOut,
};
use crate::{
    dataset::Dataset,
    engine::Engine,
    models::{Model, Ranker, Stopped},
};

/// The share of the usual sweeps.
const LENGTH: f32 = 0.5;

/// The model lacks the holdout, which a server learns from as it does from any rating that came after a training.
pub(super) fn train(job: &Job, in_service: &Model, holdout: &Holdout) -> Result<Candidate, Stopped> {
    let tables = &holdout.train;
    let data = Dataset::new(tables, job.described.each_ref());
    // The same random numbers in run after run would add up to a pattern in the vectors.
    let seed = job.seed.named("warm").with(tables.position.cast_unsigned());
    let fit = Fit::new(job, tables, &data, Origin::InService(&in_service.ratings), seed).lasting(LENGTH);
    job.progress.plan(fit.steps() + sources::STEPS);
    let (ratings, ranker) = job.both(|| fit.model(), || Sources::new(job).fit(tables, &data));
    let ranker = Ranker { networks: in_service.ranker.networks.clone(), ..ranker? };
    let mut engine = Engine::new(Model::new(ratings?, ranker), tables);
    let validation = HeldOut::predict(&mut engine, holdout, &fit.biases).scores(&engine.ratings.model);
    let lists = lessons::validate(job, &mut engine, holdout);
    Ok(Candidate { model: engine.model(), validation: Some(Validation { lists, ..validation }) })
}
