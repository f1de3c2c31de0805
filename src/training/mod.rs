//! One training run: make a plan, fit, validate on held-out rows, and judge the model that would be served.

mod cold;
mod fit;
mod gate;
mod holdout;
mod lists;
mod mix;
mod plan;
mod report;
pub mod scoring;
mod settings;
mod validate;
mod warm;

use std::time::Instant;

pub use plan::InService;
pub use report::{Report, Validation};
pub use settings::{Effort, Schedule, Settings, Solver};

use crate::{
    dataset::{Described, Tables},
    domain::Time,
    math::Seed,
    models::{Model, Progress, RatingModel, Stopped},
};
use plan::Plan;

pub struct Run<'a> {
    pub settings: &'a Settings,
    pub in_service: Option<InService<'a>>,
    pub now: Time,
    pub progress: &'a Progress,
}

/// What a run gives.
pub struct Trained {
    pub model: Model,
    pub report: Report,
    /// Why the model must not serve, if it must not.
    pub refusal: Option<String>,
}

/// What every fit of one run shares.
struct Job<'a> {
    settings: &'a Settings,
    /// Sorted.
    tables: &'a Tables,
    described: [Described; 2],
    seed: Seed,
    progress: &'a Progress,
}

/// A model that the gate has yet to judge.
struct Candidate {
    model: Model,
    validation: Option<Validation>,
}

impl<'a> Run<'a> {
    /// The run of a store that has no model.
    pub fn first(settings: &'a Settings, progress: &'a Progress) -> Self {
        Self { settings, in_service: None, now: Time::now(), progress }
    }

    /// It sorts the tables. A warm start that the gate refuses is followed by a cold one.
    pub fn train(&self, tables: &mut Tables) -> Result<Trained, Stopped> {
        let started = Instant::now();
        let job = self.job(tables);
        let plan = Plan::choose(&job, self.in_service, self.now);
        let mut trained = self.carry_out(&job, &plan)?;
        if let (Plan::Warm { .. }, Some(reason)) = (plan, &trained.refusal) {
            tracing::info!("starting cold, since a warm start was refused: {reason}");
            drop(trained);
            trained = self.carry_out(&job, &Plan::cold(&job))?;
        }
        trained.report.train_seconds = started.elapsed().as_secs_f64();
        Ok(trained)
    }

    /// Only the members, with no validation, blend or ranker. It sorts the tables.
    pub fn fit_members(&self, tables: &mut Tables) -> Result<RatingModel, Stopped> {
        cold::members_alone(&self.job(tables))
    }

    fn job<'t>(&'t self, tables: &'t mut Tables) -> Job<'t> {
        tables.sort();
        Job {
            settings: self.settings,
            described: [&tables.users, &tables.items].map(|entities| Described::learn(entities)),
            tables,
            seed: Seed::new(self.settings.seed),
            progress: self.progress,
        }
    }

    fn carry_out(&self, job: &Job, plan: &Plan) -> Result<Trained, Stopped> {
        let rows = job.tables.rows();
        let (Candidate { model, validation }, lineage) = match plan {
            Plan::Cold { holdout } => (
                cold::train(job, holdout.as_ref())?,
                Report { rows_at_cold_start: rows, cold_start_at: Some(self.now.timestamp()), ..Report::default() },
            ),
            Plan::Warm { from, holdout } => (
                warm::train(job, from.model, holdout)?,
                Report { warm_start: true, warm_runs: from.report.warm_runs + 1, ..from.report.clone() },
            ),
        };
        let report = Report {
            rows,
            recipe: self.settings.recipe(),
            scale: Some(job.tables.scale),
            blend_weights: model
                .ratings
                .members
                .iter()
                .map(|member| member.name)
                .zip(model.ratings.blend.weights)
                .collect(),
            validation,
            ..lineage
        };
        let bar = match plan {
            Plan::Warm { .. } => gate::Bar::Biases,
            Plan::Cold { .. } if self.in_service.is_some() => gate::Bar::NearBiases,
            Plan::Cold { .. } => gate::Bar::Finite,
        };
        Ok(Trained { refusal: gate::refusal(&model, &report, job.tables, bar), model, report })
    }
}
