//! Scores lists on what users did next, beside the simple methods that are hard to beat.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    dataset::{ItemIx, Link, Links, Rows, Tables},
    engine::Engine,
    math::Top,
    models::{Progress, Stopped, Tally, ranker::Steps},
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
const RULES_BELIEF: f32 = 10.0;
const MOST_RULES: usize = 300;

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
            rules[item as usize].iter().map(move |rule| Link::new(rule.to, RULES_FADING.powi(age) * rule.weight))
        });
        Some([
            Marked::served(engine, step, RankBy::Relevance),
            Marked::served(engine, step, RankBy::Popularity),
            by_votes(engine, step, history.iter().map(|&(_, item)| Link::new(item, 1.0)))?,
            by_votes(engine, step, following)?,
        ])
    });
    let scores =
        |(which, name)| Some((name, ListScores::of(lists.iter().map(|all: &[Marked; 4]| &all[which]), &engine.state)?));
    Ok(Outcome {
        train_seconds: trained.report.train_seconds,
        next_items: LISTS.into_iter().enumerate().filter_map(scores).collect(),
    })
}

/// For each item, the shares of the items that came soon after it. An engine's indexes are those of its tables.
fn rules(train: &Tables) -> Links {
    let steps = Steps::new(train);
    let places = steps.places();
    let rule = |tally: &mut Tally, item: usize| {
        let mut total = RULES_BELIEF;
        for &(user, place) in &places[item] {
            for (later, distance) in steps.0[user as usize][place as usize + 1..].iter().zip(1..=RULES_REACH) {
                tally.add([Link::new(later.item, 1.0 / distance as f32)]);
                total += 1.0 / distance as f32;
            }
        }
        tally.take_strongest(MOST_RULES, usize::MAX, |_, sum| sum / total)
    };
    Rows::build(places.len(), || Tally::new(train.items.ids.len()), rule)
}

/// The eligible items with the most votes, and then bestsellers.
fn by_votes(engine: &Engine, step: &Step, votes: impl Iterator<Item = Link>) -> Option<Marked> {
    let (request, mut sums) = (step.request(), HashMap::<u32, f32>::default());
    let eligible = engine.recommender().eligible(&request).ok()?;
    votes
        .filter(|vote| eligible.has(crate::dataset::ItemIx(vote.to)))
        .for_each(|vote| *sums.entry(vote.to).or_default() += vote.weight);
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
