//! One training run: fit without some rows, validate and tune on those, then go on fitting with all of them.

mod fit;
mod holdout;
mod lists;
mod mix;
mod report;
mod settings;
mod validate;

use std::time::Instant;

pub use report::{Report, Validation};
pub use settings::{Effort, Schedule, Settings, Solver};
pub use validate::top_ten;

use crate::{
    dataset::{Dataset, Described, Tables},
    engine::Engine,
    math::Seed,
    models::{Biases, Model, Progress, Ranker, Stopped},
};
use fit::Fit;
use holdout::Holdout;

/// Settings are chosen afresh once the data has grown or shrunk by this factor.
const COLD_AFTER_GROWTH: f64 = 1.25;
/// The share of the usual sweeps that a cold run validates on.
const COLD_VALIDATION: f32 = 0.4;

pub struct Run<'a> {
    pub settings: &'a Settings,
    /// The model in service and its report, to warm-start from.
    pub earlier: Option<(&'a Model, &'a Report)>,
    /// Without this only the members are fitted: no validation, blend or ranker.
    pub whole: bool,
    pub progress: &'a Progress,
}

impl Run<'_> {
    /// It sorts the tables.
    pub fn train(&self, tables: &mut Tables) -> Result<(Model, Report), Stopped> {
        let started = Instant::now();
        tables.sort();
        let described = [&tables.users, &tables.items].map(|entities| Described::learn(entities));
        let (rows, seed) = (tables.rows(), Seed::new(self.settings.seed));
        let earlier =
            self.earlier.filter(|(_, report)| report.scale == Some(tables.scale) && self.can_start_from(report, rows));
        let holdout = self.whole.then(|| Holdout::pick(tables, earlier.is_some(), seed.named("holdout"))).flatten();
        let keeps_sweeps = earlier.is_none() && holdout.as_ref().is_some_and(Holdout::is_slight);
        let (validated, validation) = match (holdout, earlier) {
            (None, _) => (None, None),
            (Some(holdout), Some((model, report))) if leaves_nothing_new(&holdout, tables, report) => {
                (None, Some(self.validate_earlier(&holdout, &described, model)))
            }
            (Some(holdout), _) => {
                let (model, validation) = self.validate(&holdout, &described, earlier.map(|earlier| earlier.0))?;
                (Some(model), Some(validation))
            }
        };

        let start = validated.as_ref().or(earlier.map(|earlier| earlier.0));
        let data = Dataset::new(tables, described.each_ref());
        let kept = if keeps_sweeps { COLD_VALIDATION } else { 0.0 };
        let length = if earlier.is_some() { 0.5 } else { 1.0 - kept };
        let fit = Fit {
            settings: self.settings,
            tables,
            data: &data,
            earlier: start,
            continues: validated.is_some(),
            validation: &[],
            length,
            kept,
            seed: seed.named("all"),
            progress: self.progress,
        };
        self.progress.plan(if validated.is_some() { 0 } else { fit.steps() + lists::STEPS });
        let rank = || {
            let mut ranker = Ranker::new(&data);
            (ranker.mix, ranker.penalty) = match start {
                Some(start) => (start.ranker.mix, start.ranker.penalty),
                None => (ranker.mix, lists::usual_penalty(self.settings, data.activity())),
            };
            if self.whole {
                lists::link(&mut ranker, self.settings, data.activity(), self.progress)?;
            }
            Ok::<_, Stopped>(ranker)
        };
        let (members, ranker) = fit.both(|| fit.members(), rank);
        let mut model = Model::new(tables, &data, members?, ranker?);
        model.blend = start.map_or(model.blend, |start| start.blend.clone());

        let before = earlier.and_then(|(_, report)| Some(Validation { inherited: true, ..report.validation.clone()? }));
        let validation = match (validation, before) {
            (Some(now), Some(before)) => {
                Some(Validation { replay: now.replay.or(before.replay), ranking: before.ranking, ..now })
            }
            (now, before) => now.or(before),
        };
        let report = Report {
            train_seconds: started.elapsed().as_secs_f64(),
            rows,
            rows_at_cold_start: earlier.map_or(rows, |(_, report)| report.rows_at_cold_start),
            warm_start: earlier.is_some(),
            recipe: self.settings.recipe(),
            scale: Some(tables.scale),
            blend_weights: model.members.iter().map(|member| member.0).zip(model.blend.weights).collect(),
            validation,
        };
        Ok((model, report))
    }

    fn can_start_from(&self, report: &Report, rows: usize) -> bool {
        let growth = rows as f64 / report.rows_at_cold_start.max(1) as f64;
        self.settings.warm_start
            && report.validation.is_some()
            && report.recipe == self.settings.recipe()
            && growth.max(1.0 / growth) < COLD_AFTER_GROWTH
    }

    /// The scores of the earlier model itself, which has not seen the held-out ratings.
    fn validate_earlier(&self, holdout: &Holdout, described: &[Described; 2], earlier: &Model) -> Validation {
        let biases = Biases::fit(&Dataset::new(&holdout.train, described.each_ref()));
        validate::validate(&mut Engine::new(earlier.clone(), &holdout.train), holdout, &biases, false)
    }

    /// A model of the rows outside the holdout, with its blend and ranker tuned unless it is warm, and its scores.
    fn validate(
        &self,
        holdout: &Holdout,
        described: &[Described; 2],
        earlier: Option<&Model>,
    ) -> Result<(Model, Validation), Stopped> {
        let (tables, progress) = (&holdout.train, self.progress);
        let data = Dataset::new(tables, described.each_ref());
        let (length, seed) =
            (if earlier.is_some() { 0.1 } else { COLD_VALIDATION }, Seed::new(self.settings.seed).named("validation"));
        let fit = Fit {
            settings: self.settings,
            tables,
            data: &data,
            earlier,
            continues: false,
            validation: &holdout.scattered.ratings,
            length,
            kept: 0.0,
            seed,
            progress,
        };
        progress.plan(2 * fit.steps() + 3 * lists::STEPS);
        let candidates = || earlier.is_none().then(|| lists::candidates(self.settings, data.activity(), progress));
        let (members, candidates) = fit.both(|| fit.members(), candidates);
        let mut model = Model::new(tables, &data, members?, Ranker::new(&data));
        if let Some(earlier) = earlier {
            (model.blend, model.ranker.mix, model.ranker.penalty) =
                (earlier.blend.clone(), earlier.ranker.mix, earlier.ranker.penalty);
        }
        let mut engine = Engine::new(model, tables);
        if let Some(candidates) = candidates {
            lists::tune(&mut engine, candidates?, data.activity(), holdout, progress)?;
        }
        let validation = validate::validate(&mut engine, holdout, &Biases::fit(&data), earlier.is_none());
        Ok((engine.model, validation))
    }
}

/// Whether the rows outside the holdout are within a hundredth of the earlier model's. A fit to them would then only be
/// a noisier copy of that model.
fn leaves_nothing_new(holdout: &Holdout, all: &Tables, earlier: &Report) -> bool {
    let (rows, fresh) = (holdout.train.rows(), all.fresh.len().saturating_sub(holdout.ratings()));
    100 * fresh.max(rows.abs_diff(earlier.rows)) < rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        models::{ModelName, fixtures},
        sample::Sample,
        scoring::pair_fraction,
    };

    #[test]
    fn a_warm_start_validates_the_earlier_model_only_if_a_fit_would_have_nothing_new() {
        let (all, progress) = (fixtures::sample().2, Progress::default());
        let settings = Settings { members: vec![ModelName::Gab], effort: Effort::Fast, ..all.training };
        let cold = Run { settings: &settings, earlier: None, whole: true, progress: &progress };
        for (share, is_fitted) in [(0.06, false), (0.19, true)] {
            let mut tables = Sample::new(1000, 200, 1).tables();
            let is_new = |user, item| pair_fraction(Seed::new(1), user, item) < share;
            let (mut model, report) = cold.train(&mut tables.filtered(|user, item, _| !is_new(user, item))).unwrap();
            // That leaves little but biases, which any fit mends.
            model.members[0].1.items.slice_mut(ndarray::s![.., 1..]).fill(0.0);
            let pairs = tables.ratings.iter().map(|row| (row.user, row.item));
            tables.fresh = pairs.filter(|&(user, item)| is_new(user, item)).collect();
            let (_, report) = Run { earlier: Some((&model, &report)), ..cold }.train(&mut tables).unwrap();
            let validation = report.validation.unwrap();
            assert!(report.warm_start && !validation.inherited);
            assert_eq!(validation.models[&ModelName::Gab].rmse < 0.9 * validation.biases.unwrap().rmse, is_fitted);
        }
    }
}
