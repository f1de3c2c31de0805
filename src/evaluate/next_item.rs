//! Scores lists on what users did next, beside the simple methods that are hard to beat.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    dataset::{ItemIx, Link, Tables},
    engine::Engine,
    math::Top,
    models::{
        Progress, Stopped,
        ranker::{Steps, Transitions, transitions::AFTER},
    },
    recommend::{RankBy, Request},
    training::{
        self, Run,
        scoring::{ListScores, Marked, Pace, Split, Step, replay_steps},
    },
};

const LISTS: [&str; 4] = ["ranker", "bestsellers", "own most frequent", "sequential rules"];
/// The rules read this many of the latest items, each counting for this share of the next.
const RULES_REACH: usize = 10;
const RULES_FADING: f32 = 0.6;

#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub train_seconds: f64,
    /// Empty if no user of a test row has any history.
    pub next_items: BTreeMap<&'static str, ListScores>,
}

/// Each step of the test rows is scored, and then learned as a server would learn it.
pub fn run(settings: &training::Settings, Split { mut train, test }: Split) -> Result<Outcome, Stopped> {
    let trained = Run::first(settings, &Progress::default()).train(&mut train)?;
    let (mut engine, rules) = (Engine::new(trained.model, &train), rules(&train));
    let steps = Step::all_of(test, &engine.state);
    let lists = replay_steps(&mut engine, &steps, Pace { window: 1, most: usize::MAX }, |engine, step| {
        let rows = &engine.state.person(Some(&step.user)).rows;
        let rated = rows.ratings.iter().map(|entry| (entry.time, entry.other));
        let mut history: Vec<_> = rated.chain(rows.events.iter().map(|event| (event.time, event.item.0))).collect();
        history.sort_by_key(|(time, _)| *time);
        let latest = history.iter().rev().take(RULES_REACH).zip(0..);
        let following = latest.flat_map(|(&(_, item), age)| {
            rules.of(item).map(move |(to, ways)| Link::new(to, RULES_FADING.powi(age) * ways[AFTER]))
        });
        Some([
            Marked::served(engine, step, RankBy::Relevance),
            Marked::served(engine, step, RankBy::Popularity),
            by_votes(engine, step, history.iter().map(|&(_, item)| Link::new(item, 1.0)))?,
            by_votes(engine, step, following)?,
        ])
    });
    let scores = |(which, name)| Some((name, ListScores::of(lists.iter().map(|all: &[Marked; 4]| &all[which]), &engine.state)?));
    Ok(Outcome { train_seconds: trained.report.train_seconds, next_items: LISTS.into_iter().enumerate().filter_map(scores).collect() })
}

/// Counts of which item came after which. An engine's indexes are those of its tables.
fn rules(train: &Tables) -> Transitions {
    Transitions::fit(&Steps::new(train), train.items.ids.len())
}

/// The eligible items with the most votes, and then bestsellers.
fn by_votes(engine: &Engine, step: &Step, votes: impl Iterator<Item = Link>) -> Option<Marked> {
    let (request, mut sums) = (step.request(), HashMap::<u32, f32>::default());
    let eligible = engine.recommender().eligible(&request).ok()?;
    votes.filter(|vote| eligible[vote.to as usize]).for_each(|vote| *sums.entry(vote.to).or_default() += vote.weight);
    let mut top = Top::new(request.n, ItemIx::cmp).positive();
    sums.into_iter().for_each(|(item, sum)| top.offer(sum, ItemIx(item)));
    let mut list: Vec<ItemIx> = top.finish().into_iter().map(|(_, item)| item).collect();
    if list.len() < request.n {
        for listed in engine.list(&Request { rank_by: RankBy::Popularity, ..request }).ok()?.items {
            list.extend((!list.contains(&listed.item)).then_some(listed.item));
        }
    }
    Some(Marked::new(list, step, &engine.state))
}
