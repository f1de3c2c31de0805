//! Searches for the mix of signals that gives the best lists on held-out rows.

use rayon::prelude::*;

use crate::{
    dataset::{ItemIx, UserIx},
    domain::Time,
    engine::Engine,
    math::{LANES, Top, add_scaled, dot},
    models::{
        Progress, Stopped,
        ranker::{Mix, Packed},
    },
};

const MOST_USERS: usize = 2500;
const CANDIDATES: usize = 100;
/// A change of the mix must gain this share, or it is taken for noise.
const LEAST_GAIN: f64 = 0.002;
/// The share of quality on scattered rows that may be given up for quality on the newest.
const MOST_LOSS: f64 = 0.005;
/// The share of the best score within which two items are each partly ahead of the other.
const ABOUT_THE_SAME: f32 = 0.04;

/// A number for each candidate, then zeros.
type Column = [f32; CANDIDATES.next_multiple_of(LANES)];

/// One user's candidates, by signal.
pub struct Trial {
    /// For each set of links: its sum over the history, and the same weighted by freshness.
    links: Vec<[Column; 2]>,
    /// Popularity, trend, current trend, trust and content.
    others: [Column; 5],
    log_liking: Vec<f32>,
    /// One for each candidate.
    ones: Column,
    /// The places of those that the user went on to choose.
    wanted: Vec<usize>,
    /// The DCG of a perfect list.
    ideal: f32,
}

/// The engine's indexes are those of the tables that its model was trained on.
pub fn trials(engine: &Engine, sets: &[Packed], wanted: &[(UserIx, ItemIx)]) -> Vec<Trial> {
    let by_user: Vec<_> = wanted.chunk_by(|a, b| a.0 == b.0).collect();
    let most = MOST_USERS.min(400_000_000 / engine.state.counts().items.max(1));
    let chosen: Vec<_> = by_user.iter().step_by(by_user.len().div_ceil(most.max(1)).max(1)).collect();
    let (none, zero) = (Packed::default(), Mix::default());
    let trial = |pairs: &&&[(UserIx, ItemIx)]| {
        let Engine { state, ratings, lists } = engine;
        let person = state.person_at(Some(pairs[0].0));
        let predictor = ratings.predictor(state, &person, None, Time(i64::MAX));
        let scores =
            lists.affinity(state, &person, &lists.ranker.links, &Mix { current: 0.5, trust: 0.3, ..Mix::START });
        let mut seen = vec![false; scores.len()];
        person.seen().for_each(|item| seen[item.get()] = true);
        let mut top = Top::new(CANDIDATES, u32::cmp);
        scores
            .iter()
            .zip(0..)
            .filter(|(_, item)| !seen[*item as usize])
            .for_each(|(&score, item)| top.offer(score, item));
        let top: Vec<u32> = top.finish().into_iter().map(|(_, item)| item).collect();
        let wanted: Vec<_> = (0..top.len()).filter(|&place| pairs.iter().any(|pair| pair.1.0 == top[place])).collect();
        if wanted.is_empty() {
            return None;
        }
        let signal = |links: &Packed, mix: Mix| -> Column {
            let scores = lists.affinity(state, &person, links, &mix);
            std::array::from_fn(|place| top.get(place).map_or(0.0, |&item| scores[item as usize]))
        };
        let linked = |links: &Packed| {
            let (plain, mut recent) = (signal(links, zero), signal(links, Mix { recency: 1.0, ..zero }));
            add_scaled(&mut recent, -1.0, &plain);
            [plain, recent]
        };
        let others = [
            Mix { popularity: 1.0, ..zero },
            Mix { trend: 1.0, ..zero },
            Mix { current: 1.0, ..zero },
            Mix { trust: 1.0, ..zero },
            Mix { content: 1.0, ..zero },
        ];
        Some(Trial {
            links: sets.iter().map(linked).collect(),
            others: others.map(|mix| signal(&none, mix)),
            log_liking: top.iter().map(|&item| predictor.log_liking(0, ItemIx(item))).collect(),
            ones: std::array::from_fn(|place| f32::from(place < top.len())),
            wanted,
            ideal: (0..pairs.len().min(10)).map(|rank| gain(rank as f32)).sum(),
        })
    };
    chosen.par_iter().filter_map(trial).collect()
}

/// NDCG's discount, fading out around the tenth place where NDCG@10 cuts it.
fn gain(rank: f32) -> f32 {
    1.0 / ((rank + 2.0).log2() * (1.0 + (rank / 12.0).powi(3)))
}

impl Trial {
    /// A smooth NDCG, which has less noise to be fitted to: an item that scores about the same is half ahead.
    fn quality(&self, mix: &Mix, set: usize) -> f64 {
        let mut scores: Column = [0.0; _];
        for (set, weight) in [(set, mix.linear), (0, mix.sequence), (1, mix.together)] {
            add_scaled(&mut scores, weight, &self.links[set][0]);
            add_scaled(&mut scores, weight * mix.recency, &self.links[set][1]);
        }
        for (weight, signal) in
            [mix.popularity, mix.trend, mix.current, mix.trust, mix.content].iter().zip(&self.others)
        {
            add_scaled(&mut scores, *weight, signal);
        }
        for (score, log_liking) in scores.iter_mut().zip(&self.log_liking) {
            *score = Mix::score(*score, (mix.liking * log_liking).exp());
        }
        let slope = 0.5 / ABOUT_THE_SAME / scores.iter().fold(1e-12, |most, score| score.max(most));
        let rank = |own: f32| dot(&scores.map(|other| (0.5 + (other - own) * slope).clamp(0.0, 1.0)), &self.ones) - 0.5;
        (self.wanted.iter().map(|&place| gain(rank(scores[place]))).sum::<f32>() / self.ideal).into()
    }
}

/// A weight of the mix, with its least and its greatest value.
type Weight = (fn(&mut Mix) -> &mut f32, f32, f32);

/// Those that reach the tail and new items never fall to zero.
const WEIGHTS: [Weight; 9] = [
    (|mix| &mut mix.sequence, 0.0, 30.0),
    (|mix| &mut mix.together, 0.02, 100.0),
    (|mix| &mut mix.current, 0.0, 10.0),
    (|mix| &mut mix.liking, 0.25, 2.0),
    (|mix| &mut mix.popularity, 0.002, 3.0),
    (|mix| &mut mix.trust, 0.01, 3.0),
    (|mix| &mut mix.content, 0.001, 0.3),
    (|mix| &mut mix.trend, 0.0, 3.0),
    (|mix| &mut mix.recency, 0.0, 10.0),
];

/// Finds the best mix and set of linear links for the scattered rows. Then it leans toward the newest rows, as far as
/// that costs the scattered ones little, since those stand for every user and the newest only for the active.
pub fn search(
    [scattered, newest]: &[Vec<Trial>; 2],
    sets: usize,
    progress: &Progress,
) -> Result<(Mix, usize), Stopped> {
    // A logarithm makes gains relative, and a small part counts for less.
    let quality = |trials: &[Trial], mix: &Mix, set: usize| -> f64 {
        let each: Vec<f64> = trials.par_iter().map(|trial| trial.quality(mix, set)).collect();
        trials.len() as f64 / (trials.len() as f64 + 100.0) * (each.iter().sum::<f64>() + 1.0).ln()
    };
    let general = climb((Mix::START, 2), sets, progress, |mix, set| quality(scattered, mix, set))?;
    let floor = quality(scattered, &general.0, general.1) - MOST_LOSS;
    climb(general, sets, progress, |mix, set| match quality(scattered, mix, set) {
        general if general < floor => f64::MIN,
        general => general + quality(newest, mix, set),
    })
}

/// Tries one weight at a time, in ever smaller steps.
fn climb(
    start: (Mix, usize),
    sets: usize,
    progress: &Progress,
    quality: impl Fn(&Mix, usize) -> f64,
) -> Result<(Mix, usize), Stopped> {
    let mut best = (quality(&start.0, start.1), start);
    let consider = |best: &mut (f64, (Mix, usize)), choice: (Mix, usize)| {
        let quality = quality(&choice.0, choice.1);
        if quality > best.0 + LEAST_GAIN {
            *best = (quality, choice);
        }
    };
    progress.step()?;
    for factors in [[0.0, 0.25, 4.0, 12.0], [0.0, 0.4, 2.0, 4.0], [0.0, 0.5, 0.7, 1.5]] {
        for (weight, least, most) in WEIGHTS {
            let (mut mix, set) = best.1;
            let current = *weight(&mut mix);
            for factor in factors {
                *weight(&mut mix) = (factor * if current > 0.0 { current } else { 0.1 }).clamp(least, most);
                consider(&mut best, (mix, set));
            }
        }
        let mix = best.1.0;
        (2..sets).for_each(|set| consider(&mut best, (mix, set)));
    }
    Ok(best.1)
}
