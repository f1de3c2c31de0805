//! One training run: make a plan, fit, validate on held-out rows, and judge the model that would be served.

mod cold;
mod fit;
mod gate;
mod holdout;
mod job;
mod lessons;
mod plan;
mod report;
pub mod scoring;
mod settings;
mod sources;
mod standings;
mod validate;
mod verdict;
mod warm;

use std::time::Instant;

pub use plan::InService;
pub use report::{ListValidation, NextItems, Report, Validation};
pub use settings::{Effort, Schedule, Settings, Solver};
pub use verdict::{Trained, Verdict};

use crate::{
    dataset::{Described, Tables},
    domain::Time,
    math::Seed,
    models::{Progress, Ranker, RatingModel, Stopped},
};
use job::{Candidate, Job};
use plan::Plan;
use verdict::Refusals;

pub struct Run<'a> {
    pub settings: &'a Settings,
    pub in_service: Option<InService<'a>>,
    pub now: Time,
    pub progress: &'a Progress,
}

impl<'a> Run<'a> {
    /// The run of a store that has no model.
    pub fn first(settings: &'a Settings, progress: &'a Progress) -> Self {
        Self { settings, in_service: None, now: Time::now(), progress }
    }

    /// It sorts the tables. A warm start that the gate refuses any part of is followed by a cold one.
    pub fn train(&self, tables: &mut Tables) -> Result<Trained, Stopped> {
        let started = Instant::now();
        let job = self.job(tables);
        let plan = Plan::choose(&job, self.in_service, self.now);
        let mut trained = self.carry_out(&job, &plan)?;
        if let (Plan::Warm { .. }, Verdict::Partly(reason) | Verdict::Refused(reason)) = (plan, &trained.verdict) {
            tracing::info!("starting cold, since a warm start was refused: {reason}");
            drop(trained);
            trained = self.carry_out(&job, &Plan::Cold)?;
        }
        trained.report.train_seconds = started.elapsed().as_secs_f64();
        Ok(trained)
    }

    /// Only the members, with no validation, blend or ranker. It sorts the tables.
    pub fn fit_members(&self, tables: &mut Tables) -> Result<RatingModel, Stopped> {
        cold::members_alone(&self.job(tables))
    }

    /// Only a ranker, for rating models that were saved without one. It sorts the tables.
    pub fn fit_ranker(&self, tables: &mut Tables) -> Result<Ranker, Stopped> {
        Ok(cold::ranker_alone(&self.job(tables))?.0)
    }

    fn job<'t>(&'t self, tables: &'t mut Tables) -> Job<'t> {
        tables.sort();
        Job {
            settings: self.settings,
            described: [&tables.users, &tables.items].map(|entities| Described::learn(entities)),
            tables,
            seed: Seed::new(self.settings.seed),
            now: self.now,
            progress: self.progress,
        }
    }

    fn carry_out(&self, job: &Job, plan: &Plan) -> Result<Trained, Stopped> {
        let rows = job.tables.rows();
        let (Candidate { mut model, validation }, lineage) = match plan {
            Plan::Cold => (
                cold::train(job)?,
                Report { rows_at_cold_start: rows, cold_start_at: Some(self.now.timestamp()), ..Report::default() },
            ),
            Plan::Warm { from, holdout } => (
                warm::train(job, from.model, holdout)?,
                Report { warm_start: true, warm_runs: from.report.warm_runs + 1, ..from.report.clone() },
            ),
        };
        let members = model.ratings.members.iter().map(|member| member.name);
        let mut report = Report {
            rows,
            recipe: self.settings.recipe(),
            scale: Some(job.tables.scale),
            blend_weights: members.zip(model.ratings.blend.weights).collect(),
            validation,
            ..lineage
        };
        let bar = match plan {
            Plan::Warm { .. } => gate::Bar::Biases,
            Plan::Cold if self.in_service.is_some() => gate::Bar::NearBiases,
            Plan::Cold => gate::Bar::Finite,
        };
        let ratings = gate::refuse_ratings(&model.ratings, &report, job.tables, bar);
        // The networks have learned to lean on rating models that will not serve.
        if let (Some(_), Some(_), Plan::Cold) = (&ratings, self.in_service, plan) {
            let (ranker, lists) = cold::ranker_alone(job)?;
            model.ranker = ranker.into();
            report.validation.iter_mut().for_each(|validation| validation.lists = lists);
        }
        let refusals = Refusals { ratings, lists: gate::refuse_lists(&model.ranker, &report, bar) };
        Ok(refusals.settle(model, report, self.in_service))
    }
}
