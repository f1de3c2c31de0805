//! Live error: each new rating is scored before it is learned. This keeps windows of those scores.

mod alarm;
mod history;
mod lists;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use history::{Charted, FEWEST_CHARTED, Point};
pub use lists::{HitRates, Hits, ListMonitor, ListPoint, ScoredStep};

use crate::{
    dataset::seconds,
    domain::{Rating, Time},
    engine::Engine,
    math::Errors,
    models::ModelName,
};

const MINUTE: i64 = 60_000;
const LATEST: usize = 1000;

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub tolerance: f32,
}

/// One rating and what was predicted for it, in stars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Scored {
    /// Tells users apart within a window, and is too short to tell who they are.
    user: u16,
    pub stars: f32,
    /// By [`ModelName`].
    pub predicted: [Option<f32>; 4],
    /// The item's bias in the model as it was trained. Live learning cannot hide a change from it.
    item_bias: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Window {
    Latest,
    Hour,
    Day,
}

impl Window {
    pub const ALL: [Self; 3] = [Self::Latest, Self::Hour, Self::Day];

    pub fn name(self) -> &'static str {
        ["last_1000", "1h", "24h"][self as usize]
    }

    /// Its length and its step.
    fn span(self) -> (i64, i64) {
        if self == Self::Hour { (60 * MINUTE, MINUTE) } else { (24 * 60 * MINUTE, 15 * MINUTE) }
    }
}

/// The errors in stars of a replay of held-out ratings.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub rmse: f32,
    pub mae: f32,
}

/// What the live error is held against.
#[derive(Debug, Clone, Copy)]
pub struct Standard {
    pub version: i64,
    pub baseline: Option<Baseline>,
    /// How many times the baseline is too much.
    pub tolerance: f32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    latest: VecDeque<Scored>,
    /// For the hour and the day: each step's start, and its errors by model.
    steps: [VecDeque<(i64, [Errors; 4])>; 2],
    pub alarm: bool,
    /// Ratings since the alarm was last judged.
    unjudged: usize,
    /// Oldest first, and sparser with age.
    pub history: Vec<Point>,
    /// It is stored after the rest, so that a document without it can be read.
    #[serde(skip)]
    pub lists: ListMonitor,
}

impl Scored {
    /// A rating says nothing of the model's health if there is no model, or it is older than those that were trained on.
    pub fn is_telling(engine: &Engine, rating: &Rating) -> bool {
        let model = &engine.ratings.model;
        model.has_ratings() && seconds(rating.time) >= model.newest
    }

    /// What each model predicts for a rating that is yet to be learned.
    pub fn new(engine: &Engine, rating: &Rating, time_given: bool) -> Option<Self> {
        let (Engine { state, ratings, .. }, time) = (engine, rating.time.filter(|_| Self::is_telling(engine, rating))?);
        let (person, item) = (state.person(Some(&rating.user)), state.find_item(&rating.item));
        let inputs = ratings.predictor(state, &person, time_given.then_some(time), time).inputs(item);
        let (model, mut predicted) = (&ratings.model, [None; 4]);
        for name in model.names() {
            let stars = model.member(name).ok().map(|member| model.stars(&inputs, member));
            predicted[name as usize] = stars.map(|stars| model.scale.stars_on(state.scale, stars));
        }
        Some(Self {
            user: rating.user.digest().0 as u16,
            stars: state.scale.to_stars(rating.value),
            predicted,
            item_bias: ratings.trained_bias(item),
        })
    }

    pub fn error(&self, model: ModelName) -> Option<f64> {
        Some(f64::from(self.predicted[model as usize]? - self.stars))
    }
}

impl Monitor {
    /// A document that cannot be read starts the windows afresh: they hold nothing that users stored.
    pub fn decode(bytes: Option<&[u8]>) -> Self {
        let (mut ratings, rest): (Self, _) =
            bytes.and_then(|bytes| postcard::take_from_bytes(bytes).ok()).unwrap_or_default();
        let (lists, silences): (_, Vec<i64>) = postcard::from_bytes(rest).unwrap_or_default();
        ratings.history.iter_mut().zip(silences).for_each(|(point, silence)| point.silence = silence);
        Self { lists, ..ratings }
    }

    pub fn encode(&self) -> Vec<u8> {
        let silences = Vec::from_iter(self.history.iter().map(|point| point.silence));
        postcard::to_vec(&(self, &self.lists, silences)).unwrap_or_default()
    }

    pub fn add(&mut self, scores: &[Scored], now: Time, standard: Standard) {
        if scores.is_empty() {
            return;
        }
        for (window, steps) in [Window::Hour, Window::Day].into_iter().zip(&mut self.steps) {
            let (length, step) = window.span();
            steps.retain(|(start, _)| start + step > now.0 - length);
            if steps.back().is_none_or(|(start, _)| start + step <= now.0) {
                steps.push_back((now.0 - now.0 % step, Default::default()));
            }
            for (errors, model) in steps.back_mut().into_iter().flat_map(|step| step.1.iter_mut().zip(ModelName::ALL)) {
                errors.merge(&scores.iter().filter_map(|scored| scored.error(model)).collect());
            }
        }
        self.watch(scores, standard);
        self.record(now, standard);
    }

    /// In stars.
    pub fn errors(&self, model: ModelName, window: Window, now: Time) -> Errors {
        let Some(steps) = (window as usize).checked_sub(1).map(|index| &self.steps[index]) else {
            return self.latest.iter().filter_map(|scored| scored.error(model)).collect();
        };
        let ((length, step), mut errors) = (window.span(), Errors::default());
        steps
            .iter()
            .filter(|(start, _)| start + step > now.0 - length)
            .for_each(|step| errors.merge(&step.1[model as usize]));
        errors
    }
}
