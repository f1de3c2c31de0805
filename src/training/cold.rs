//! A cold run: fit from scratch without some rows, tune and validate on those, and go on fitting with all of them.

use std::sync::Arc;

use super::{
    ListValidation, Validation,
    fit::{Fit, Origin},
    holdout::Holdout,
    job::{Candidate, Job},
    lessons,
    sources::{self, Sources},
    validate::HeldOut,
};
use crate::{
    dataset::{Dataset, Tables},
    engine::Engine,
    models::{Model, Ranker, RatingModel, Stopped},
};

/// The share of the usual sweeps that validation rests on.
const VALIDATION_LENGTH: f32 = 0.4;

fn holdout(job: &Job) -> Option<Holdout> {
    Holdout::of_all(job.tables, job.seed.named("holdout"))
}

pub(super) fn train(job: &Job) -> Result<Candidate, Stopped> {
    let mut sources = Sources::new(job);
    let Some(holdout) = holdout(job) else {
        let (ratings, ranker) = fit_all(job, &mut sources, Origin::Scratch { validation: &[] }, 1.0)?;
        return Ok(Candidate { model: Model::new(ratings, ranker), validation: None });
    };
    let (tuned, ranker, biases) = {
        let (tables, origin) = (&holdout.train, Origin::Scratch { validation: &holdout.random.ratings });
        let data = Dataset::new(tables, job.described.each_ref());
        let fit = Fit::new(job, tables, &data, origin, job.seed.named("validation")).lasting(VALIDATION_LENGTH);
        job.progress.plan(2 * (fit.steps() + sources::STEPS) + lessons::STEPS);
        let (ratings, ranker) = job.both(|| fit.model(), || sources.fit(tables, &data));
        (Arc::new(ratings?), ranker?, fit.biases)
    };
    let kept = if holdout.is_slight() { VALIDATION_LENGTH } else { 0.0 };
    let learn = || {
        // It is a copy of nearly all rows, and goes before the second fit.
        let holdout = &{ holdout };
        let mut engine = Engine::new(Model::new(tuned.clone(), ranker), &holdout.train);
        let (blend, validation) = HeldOut::predict(&mut engine, holdout, &biases).fit_blend(&tuned);
        let lists = lessons::teach(job, &mut engine, holdout)?;
        Ok::<_, Stopped>((blend, engine.lists.ranker.networks.clone(), Validation { lists, ..validation }))
    };
    let (learned, fitted) =
        job.both(learn, || fit_all(job, &mut sources, Origin::Tuned { model: &tuned, kept }, 1.0 - kept));
    let ((blend, networks, validation), (ratings, ranker)) = (learned?, fitted?);
    let model = Model::new(RatingModel { blend, ..ratings }, Ranker { networks, ..ranker });
    Ok(Candidate { model, validation: Some(validation) })
}

fn fit_all(job: &Job, sources: &mut Sources, origin: Origin, length: f32) -> Result<(RatingModel, Ranker), Stopped> {
    let data = Dataset::new(job.tables, job.described.each_ref());
    let fit = Fit::new(job, job.tables, &data, origin, job.seed.named("all")).lasting(length);
    job.progress.plan(if matches!(origin, Origin::Scratch { .. }) { fit.steps() + sources::STEPS } else { 0 });
    let (ratings, ranker) = job.both(|| fit.model(), || sources.fit(job.tables, &data));
    Ok((ratings?, ranker?))
}

pub(super) fn members_alone(job: &Job) -> Result<RatingModel, Stopped> {
    let data = Dataset::new(job.tables, job.described.each_ref());
    let fit = Fit::new(job, job.tables, &data, Origin::Scratch { validation: &[] }, job.seed.named("all"));
    job.progress.plan(fit.steps());
    fit.model()
}

/// For rating models other than this run's. Those have seen the held-out rows, so the networks learn without any.
pub(super) fn ranker_alone(job: &Job) -> Result<(Ranker, ListValidation), Stopped> {
    let mut sources = Sources::new(job);
    let mut fit = |tables: &Tables| sources.fit(tables, &Dataset::new(tables, job.described.each_ref()));
    let (mut networks, mut lists) = Default::default();
    if let Some(holdout @ Holdout { train, .. }) = &holdout(job) {
        let mut engine = Engine::new(Model { ranker: fit(train)?.into(), ..Model::untrained(train.scale) }, train);
        lists = lessons::teach(job, &mut engine, holdout)?;
        networks = engine.lists.ranker.networks.clone();
    }
    Ok((Ranker { networks, ..fit(job.tables)? }, lists))
}
