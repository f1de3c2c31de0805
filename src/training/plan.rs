//! Decides how a run starts, and what it holds out.

use foldhash::HashSet;
use jiff::SignedDuration;

use super::{Report, holdout::Holdout, job::Job};
use crate::{
    dataset::{ItemIx, Tables, UserIx},
    domain::Time,
    models::Model,
};

/// Each warm run inherits a little of the last one's noise, so a cold one follows after this many, or after this long.
const MOST_WARM_RUNS: u32 = 5;
const LONGEST_WARM: SignedDuration = SignedDuration::from_hours(24);
/// Settings are chosen afresh once the data has grown or shrunk by this factor.
const MOST_GROWTH: f64 = 1.25;
/// A model has learned from a bad batch if more than this share of its ratings have since been corrected or deleted.
const MOST_REVISED: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct InService<'a> {
    pub model: &'a Model,
    pub report: &'a Report,
}

pub(super) enum Plan<'a> {
    /// Fits from scratch without a holdout, tunes on it, and then goes on with every row. A small store has none.
    Cold,
    /// Goes on from the model in service with all but the holdout, and serves the very model that it validates.
    Warm { from: InService<'a>, holdout: Box<Holdout> },
}

impl<'a> Plan<'a> {
    /// Warm only where that is safe, and where enough ratings are new to judge the result on.
    pub fn choose(job: &Job, in_service: Option<InService<'a>>, now: Time) -> Self {
        let warm = in_service.filter(|from| may_start_from(*from, job, now)).and_then(|from| {
            let unseen = unseen_by(from.model, job.tables);
            Some(Self::Warm { from, holdout: Holdout::among(job.tables, &unseen, job.seed.named("holdout"))?.into() })
        });
        warm.unwrap_or(Self::Cold)
    }
}

fn may_start_from(InService { model, report }: InService, job: &Job, now: Time) -> bool {
    let (tables, settings) = (job.tables, job.settings);
    let growth = tables.rows() as f64 / report.rows_at_cold_start.max(1) as f64;
    let trained_on: f64 = model.ratings.users.counts.iter().copied().map(f64::from).sum();
    let revised = trained_on - (tables.ratings.len() - tables.fresh.len()) as f64;
    settings.warm_start
        && report.validation.is_some()
        && (report.recipe, report.scale) == (settings.recipe(), Some(tables.scale))
        && report.warm_runs < MOST_WARM_RUNS
        && report.cold_start_at.is_some_and(|cold| now.timestamp().duration_since(cold) < LONGEST_WARM)
        && growth.max(1.0 / growth) < MOST_GROWTH
        && revised <= MOST_REVISED * trained_on
}

/// The fresh ratings that the model cannot have seen. A pair that was rated again is fresh too, so a user's count only
/// if the model's ratings of that user are all still there.
fn unseen_by(model: &Model, tables: &Tables) -> HashSet<(UserIx, ItemIx)> {
    let mut unseen = HashSet::default();
    for rows in tables.ratings.chunk_by(|a, b| a.user == b.user) {
        let fresh = rows.iter().map(|row| (row.user, row.item)).filter(|pair| tables.fresh.contains(pair));
        let known = model.ratings.users.ids.find(&tables.users.ids[rows[0].user.get()]);
        if rows.len() - fresh.clone().count() >= known.map_or(0, |user| model.ratings.users.count(user) as usize) {
            unseen.extend(fresh);
        }
    }
    unseen
}
