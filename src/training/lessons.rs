//! Teaches the ranker's networks on held-out rows that its sources have not seen, and validates lists on the last of those.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Effort,
    holdout::Holdout,
    job::Job,
    report::{ListValidation, NextItems},
    scoring::{ListScores, Marked, Pace, Step, replay_steps},
    standings::Standings,
};
use crate::{
    dataset::{Seconds, Tables, seconds},
    domain::Change,
    engine::Engine,
    models::{
        Stopped,
        ranker::{
            Network, Networks,
            network::{Lesson, PROGRESS_STEPS},
        },
    },
    recommend::{Horizon, RankBy},
};

/// Of progress.
pub const STEPS: usize = 2 * PROGRESS_STEPS + 2;
/// With fewer lessons than this, the prior is the better guide.
const FEWEST_LESSONS: usize = 150;
/// One list in this many is kept from the networks, to validate on.
const VALIDATED: usize = 8;
const MOST_VALIDATED: usize = 2000;
const FEWEST_VALIDATED: usize = 30;
const WINDOW: usize = 128;

/// The engine serves a model of `holdout.train`. It ends up with the networks, and with all of the held-out rows.
pub(super) fn teach(job: &Job, engine: &mut Engine, holdout: &Holdout) -> Result<ListValidation, Stopped> {
    let [random, newest] = steps_of(job, engine, holdout);
    let (most_lessons, most_batches) = match job.settings.effort {
        Effort::Fast => (4000, 300),
        Effort::Normal => (25_000, 2000),
        Effort::Thorough => (60_000, 8000),
    };
    let fit = |lessons: Vec<&Lesson>, name| {
        tracing::debug!(name, lessons = lessons.len(), "teaching");
        let fitted = (lessons.len() >= FEWEST_LESSONS)
            .then(|| Network::fit(&lessons, most_batches, job.seed.named(name), job.progress));
        fitted.transpose()
    };
    let lesson = |engine: &Engine, step: &Step, horizon| {
        job.progress.check().ok()?;
        engine.recommender().lesson(&step.request(), horizon, &step.wanted_in(&engine.state))
    };

    let (taught, kept) = random.split_at(random.len() - (random.len() / VALIDATED).min(MOST_VALIDATED));
    let asked =
        taught.par_iter().filter(|step| !step.wanted.is_empty()).collect::<Vec<_>>().into_par_iter().take(most_lessons);
    let lessons: Vec<_> = asked.filter_map(|step| lesson(engine, step, Horizon::Lasting)).collect();
    job.progress.step()?;
    networks(engine).lasting = fit(lessons.iter().collect(), "lasting")?;
    drop(lessons);
    let ranking = score_lasting(engine, kept, &random);

    let (taught, kept) = newest.split_at(newest.len() - (newest.len() / VALIDATED).min(MOST_VALIDATED));
    let lessons = replay_steps(engine, taught, Pace { window: WINDOW, most: most_lessons }, |engine, step| {
        let gap = seconds(Some(step.time)).saturating_sub(engine.state.person(Some(&step.user)).rows.latest()?);
        Some((lesson(engine, step, Horizon::Next)?, gap))
    });
    job.progress.step()?;
    let mut gaps: Vec<Seconds> = lessons.iter().map(|(_, gap)| *gap).collect();
    gaps.sort_unstable();
    networks(engine).longest_gap =
        gaps.get(gaps.len() * 99 / 100).copied().unwrap_or(0).max(Networks::default().longest_gap);
    networks(engine).next = fit(lessons.iter().map(|(lesson, _)| lesson).collect(), "next")?;
    drop(lessons);
    Ok(ListValidation { ranking, next_items: score_next(engine, kept) })
}

/// Only the validation, for an engine that has its networks.
pub(super) fn validate(job: &Job, engine: &mut Engine, holdout: &Holdout) -> ListValidation {
    let [random, newest] = steps_of(job, engine, holdout);
    let ranking = score_lasting(engine, &random[..random.len().min(MOST_VALIDATED)], &random);
    ListValidation { ranking, next_items: score_next(engine, &newest) }
}

/// Those of the random rows and of the newest. A crowd of new accounts teaches nothing, and judges nothing.
fn steps_of(job: &Job, engine: &Engine, holdout: &Holdout) -> [Vec<Step>; 2] {
    let standings = Standings::of(job.tables, seconds(Some(job.now)));
    let rows =
        |part: &Tables| part.filtered(|user, _, _| standings.is_believed(user)).changes().collect::<Vec<Change>>();
    [Step::by_user(rows(&holdout.random), &engine.state), Step::all_of(rows(&holdout.newest), &engine.state)]
}

fn networks(engine: &mut Engine) -> &mut Networks {
    &mut Arc::make_mut(&mut engine.lists.ranker).networks
}

/// Then the engine learns `all` the steps, so that the histories which the newest rows follow have no holes.
fn score_lasting(engine: &mut Engine, scored: &[Step], all: &[Step]) -> Option<ListScores> {
    let asked = scored.par_iter().filter(|step| !step.wanted.is_empty());
    let lists: Vec<_> = asked.map(|step| Marked::served(engine, step, RankBy::Relevance)).collect();
    all.iter().flat_map(|step| &step.rows).for_each(|row| _ = engine.apply(row));
    ListScores::of(lists.iter(), &engine.state).filter(|_| lists.len() >= FEWEST_VALIDATED)
}

fn score_next(engine: &mut Engine, steps: &[Step]) -> Option<NextItems> {
    let both = |engine: &Engine, step: &Step| {
        Some([RankBy::Relevance, RankBy::Popularity].map(|by| Marked::served(engine, step, by)))
    };
    let lists = replay_steps(engine, steps, Pace { window: WINDOW, most: MOST_VALIDATED }, both);
    let [ranker, bestsellers] =
        [0, 1].map(|which| ListScores::of(lists.iter().map(|both| &both[which]), &engine.state));
    let (ranker, bestsellers) = ranker.zip(bestsellers).filter(|_| lists.len() >= FEWEST_VALIDATED)?;
    let squares = lists.iter().map(|[own, other]| (own.ndcg - other.ndcg - (ranker.ndcg - bestsellers.ndcg)).powi(2));
    Some(NextItems { ranker, bestsellers, standard_error: squares.sum::<f64>().sqrt() / lists.len() as f64 })
}
