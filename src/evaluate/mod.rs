//! Experiments: train on some rows, score on the others, and set baselines beside the result.

pub mod next_item;
pub mod papers;
mod scores;
mod splits;

use std::collections::BTreeMap;

use rayon::prelude::*;

use scores::Guess;
pub use scores::{Group, Outcome, Scores};
pub use splits::{Cut, thinned};

use crate::{
    dataset::{Dataset, Described, ItemIx, Tables},
    domain::{Change, Rating},
    engine::Engine,
    math::{MatrixRows, Seed, dot},
    models::{Biases, Model, ModelName, Progress, Ranker, Stopped, factorization::paper::truncated_svd},
    monitor::{Monitor, Scored, Standard},
    training::scoring::{ListScores, Marked, Split, Step, inputs_for, replay},
    training::{self, Report, Run},
};

pub struct Experiment<'a> {
    pub settings: &'a training::Settings,
    /// What to train and score. The blend brings its members and the ranker with it.
    pub models: &'a [ModelName],
    /// Learn each test rating once it has been scored, and watch for drift with this tolerance.
    pub replay: Option<f32>,
    /// Add the truncated SVD of the gAB and TG paper to the baselines.
    pub svd: bool,
}

/// What the folds have given so far.
#[derive(Default)]
struct Sheet {
    seconds: Vec<f64>,
    models: BTreeMap<String, Vec<Guess>>,
    baselines: BTreeMap<String, Vec<Guess>>,
    lists: [Vec<ListScores>; 2],
    alarms: Vec<usize>,
}

impl Experiment<'_> {
    /// The test ratings of all splits are pooled.
    pub fn run<E: From<Stopped>>(&self, splits: impl IntoIterator<Item = Result<Split, E>>) -> Result<Outcome, E> {
        let (mut sheet, mut scale) = (Sheet::default(), crate::domain::Scale::STARS);
        for split in splits {
            let split = split?;
            scale = split.train.scale;
            self.fold(split, &mut sheet)?;
        }
        let scores = |guesses: BTreeMap<String, Vec<Guess>>| {
            guesses.into_iter().filter_map(|(name, guesses)| Some((name, Scores::of(&guesses, scale)?))).collect()
        };
        let [ranking, popularity] = sheet.lists.map(|folds| {
            let mean = |of: fn(&ListScores) -> f64| folds.iter().map(of).sum::<f64>() / folds.len() as f64;
            (!folds.is_empty()).then(|| ListScores {
                ndcg: mean(|fold| fold.ndcg),
                recall: mean(|fold| fold.recall),
                new_item_recall: None,
                recall_at_20: Some(mean(|fold| fold.recall_at_20.unwrap_or(0.0))),
                coverage: mean(|fold| fold.coverage),
                lists: folds.iter().map(|fold| fold.lists).sum(),
            })
        });
        let train_seconds = sheet.seconds.iter().sum::<f64>() / sheet.seconds.len().max(1) as f64;
        Ok(Outcome {
            train_seconds,
            models: scores(sheet.models),
            baselines: scores(sheet.baselines),
            ranking,
            popularity,
            alarms: sheet.alarms,
        })
    }

    fn fold(&self, Split { mut train, test }: Split, sheet: &mut Sheet) -> Result<(), Stopped> {
        let mut test: Vec<Rating> = test.into_iter().filter_map(Change::into_rating).collect();
        let whole = self.models.contains(&ModelName::Blend);
        let members = if whole { self.settings.members.clone() } else { self.models.to_vec() };
        let settings = training::Settings { members, ..self.settings.clone() };
        let (progress, started) = (Progress::default(), std::time::Instant::now());
        let run = Run::first(&settings, &progress);
        let (model, report) = match self.models {
            [] => (Model::untrained(train.scale), Report::default()),
            _ if whole => run.train(&mut train).map(|trained| (trained.model, trained.report))?,
            _ => (Model::new(run.fit_members(&mut train)?, Ranker::untrained(train.scale)), Report::default()),
        };
        sheet.seconds.push(started.elapsed().as_secs_f64());
        let mut engine = Engine::new(model, &train);
        test.sort_by_key(|rating| rating.time);
        let counts = |rating: &Rating| {
            let item = engine.state.find_item(&rating.item).map_or(0, |item| engine.state.item(item).raters.len());
            [engine.state.find_user(&rating.user).map_or(0, |user| engine.state.user(user).ratings.len()), item]
        };
        let blank = |rating: &Rating| Guess {
            stars: train.scale.to_stars(rating.value),
            predicted: 0.0,
            without_time: None,
            half_width: None,
            counts: counts(rating),
        };
        let blanks: Vec<Guess> = test.iter().map(blank).collect();
        self.baselines(&train, &test, &blanks, sheet)?;
        if whole {
            let [served, most_used] = score_lists(&engine, &train, &test);
            sheet.lists[0].extend(served);
            sheet.lists[1].extend(most_used);
        }
        let (told, untold) = match self.replay {
            None => (inputs_for(&engine, &test, true), inputs_for(&engine, &test, false)),
            Some(tolerance) => {
                let standard = Standard { version: 0, baseline: report.baseline(train.scale), tolerance };
                let (mut monitor, mut scores) = (Monitor::default(), Vec::new());
                let told =
                    replay(&mut engine, &test, |engine, rating| scores.extend(Scored::new(engine, rating, true)));
                for (count, scored) in (1..).zip(&scores) {
                    let was_raised = monitor.alarm;
                    monitor.watch(&[*scored], standard);
                    sheet.alarms.extend((monitor.alarm && !was_raised).then_some(count));
                }
                (told, Vec::new())
            }
        };
        let model = &engine.ratings.model;
        for name in model.names().filter(|name| self.models.contains(name)) {
            let member = model.member(name).ok().flatten();
            let guess = |(index, blank): (usize, &Guess)| Guess {
                predicted: model.stars(&told[index].0, member),
                without_time: untold.get(index).map(|untold| model.stars(&untold.0, member)),
                half_width: whole.then(|| model.blend.half_width(&told[index].0)),
                ..*blank
            };
            sheet.models.entry(name.to_string()).or_default().extend(blanks.iter().enumerate().map(guess));
        }
        Ok(())
    }

    fn baselines(&self, train: &Tables, test: &[Rating], blanks: &[Guess], sheet: &mut Sheet) -> Result<(), Stopped> {
        let plain = Described::default();
        let data = Dataset::new(train, [&plain; 2]);
        let mut add = |name: &str, predict: &dyn Fn(usize, usize) -> f32| {
            let index = |found: Option<u32>| found.map_or(usize::MAX, |index| index as usize);
            let predicted = test.iter().map(|rating| {
                predict(index(train.users.ids.find(&rating.user)), index(train.items.ids.find(&rating.item)))
            });
            sheet
                .baselines
                .entry(name.into())
                .or_default()
                .extend(predicted.zip(blanks).map(|(predicted, blank)| Guess { predicted, ..*blank }));
        };
        let biases = Biases::fit(&data);
        add("biases", &|user, item| biases.predict(user, item));
        if self.svd {
            let [users, items] = truncated_svd(&data, self.settings.paper.rank, Seed::new(self.settings.seed))?;
            add("svd", &|user, item| {
                if user < users.nrows() && item < items.nrows() { dot(users.at(user), items.at(item)) } else { 0.0 }
            });
        }
        Ok(())
    }
}

/// Each user's list as it is served, and one of the most used items. The engine's indexes are those of `train`.
fn score_lists(engine: &Engine, train: &Tables, test: &[Rating]) -> [Option<ListScores>; 2] {
    let mut uses = vec![0; train.items.ids.len()];
    train.activity().for_each(|(_, item, _)| uses[item.get()] += 1);
    let mut most_used: Vec<ItemIx> = (0..uses.len() as u32).map(ItemIx).collect();
    most_used.sort_by_key(|item| std::cmp::Reverse(uses[item.get()]));
    let both = |step: &Step| {
        let (request, state) = (step.request(), &engine.state);
        let eligible = engine.recommender().eligible(&request).ok()?;
        let popular = most_used.iter().copied().filter(|&item| eligible.has(item)).take(request.n);
        Some([Marked::served(engine, step, Default::default()), Marked::new(popular.collect(), step, state)])
    };
    let steps = Step::by_user(test.iter().cloned().map(Change::Rated), &engine.state);
    let lists: Vec<_> = steps.par_iter().filter(|step| !step.wanted.is_empty()).filter_map(both).collect();
    [0, 1].map(|which| ListScores::of(lists.iter().map(|both| &both[which]), &engine.state))
}
