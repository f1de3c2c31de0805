//! Live error: each new rating is scored before it is learned. Windows of those scores, their history, and the alarm.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::{
    dataset::seconds,
    domain::{Rating, Time},
    math::Errors,
    models::ModelName,
};

const MINUTE: i64 = 60_000;
const LATEST: usize = 1000;
/// The alarm looks at this many of the latest ratings, and again after each `ALARM_STEP`.
const ALARM_WINDOW: usize = 400;
const ALARM_STEP: usize = 20;
/// Each user adds at most 1 to the evidence, so it takes three to reach this.
const ALARM_EVIDENCE: f32 = 2.5;
/// A user counts for at most this many ratings.
const USER_SHARE: f32 = 20.0;
const HISTORY_POINTS: usize = 600;
/// The error of fewer ratings is mostly noise.
const FEWEST_CHARTED: u64 = 30;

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

/// The blend's error over the latest ratings, at one time. In stars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub time: Time,
    pub rmse: f32,
    pub mae: f32,
    pub baseline: Option<Baseline>,
    pub alarm: bool,
    pub version: i64,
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
}

impl Engine {
    /// What each model predicts for a rating that is yet to be learned. `None` if it says nothing of the model's
    /// health, since there is no model or the rating is older than those that it was trained on.
    pub fn score(&self, rating: &Rating, time_given: bool) -> Option<Scored> {
        if !self.model.is_trained() || seconds(rating.time) < self.model.newest {
            return None;
        }
        let (person, item) = (self.person(Some(&rating.user)), self.find_item(&rating.item));
        let inputs = self.predictor(&person, rating.time.filter(|_| time_given), rating.time?).inputs(item);
        let mut predicted = [None; 4];
        for name in self.model.names() {
            predicted[name as usize] = self.model.member(name).ok().map(|member| self.stars(&inputs, member));
        }
        let item_bias = self.model.lead().item(item.map_or(u32::MAX, |item| item.0))[0];
        Some(Scored {
            user: rating.user.digest().0 as u16,
            stars: self.scale.to_stars(rating.value),
            predicted,
            item_bias,
        })
    }
}

impl Scored {
    pub fn error(&self, model: ModelName) -> Option<f64> {
        Some(f64::from(self.predicted[model as usize]? - self.stars))
    }
}

impl Monitor {
    /// A document that cannot be read starts the windows afresh: they hold nothing that users stored.
    pub fn decode(bytes: Option<&[u8]>) -> Self {
        bytes.and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default()
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn add(&mut self, scores: &[Scored], now: Time, standard: Standard) {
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

    /// Moves the latest ratings on, and the alarm with them. How the scores are batched makes no difference.
    pub fn watch(&mut self, scores: &[Scored], standard: Standard) {
        for &scored in scores {
            if self.latest.len() == LATEST {
                self.latest.pop_front();
            }
            self.latest.push_back(scored);
            self.unjudged = (self.unjudged + 1) % ALARM_STEP;
            if self.unjudged == 0 {
                self.alarm = self.evidence(standard) > if self.alarm { 0.0 } else { ALARM_EVIDENCE };
            }
        }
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

    /// About how many more users show drift than show health. A plain threshold on the RMSE would not do: one user's
    /// binge moves it more than a real shift, which live learning partly hides.
    fn evidence(&self, standard: Standard) -> f32 {
        let mut by_user: HashMap<u16, Vec<&Scored>> = HashMap::default();
        self.latest
            .iter()
            .rev()
            .take(ALARM_WINDOW)
            .for_each(|scored| by_user.entry(scored.user).or_default().push(scored));
        let (mut missed, mut reversed) = (0.0, 0.0);
        for scores in by_user.values() {
            let mean =
                |of: &dyn Fn(&Scored) -> f32| scores.iter().map(|scored| of(scored)).sum::<f32>() / scores.len() as f32;
            let share = (scores.len() as f32).min(USER_SHARE) / USER_SHARE;
            if let Some(baseline) = standard.baseline {
                let squares = mean(&|scored| scored.error(ModelName::Blend).unwrap_or(0.0).powi(2) as f32);
                missed += (share * (squares / (standard.tolerance * baseline.rmse.max(0.25)).powi(2) - 1.0).min(4.0))
                    .min(1.0);
            }
            // Healthy users rate the well liked items above the others.
            let (stars, bias) = (mean(&|scored| scored.stars), mean(&|scored| scored.item_bias));
            let spread = (mean(&|scored| (scored.stars - stars).powi(2))
                * mean(&|scored| (scored.item_bias - bias).powi(2)))
            .sqrt();
            let correlation = mean(&|scored| (scored.stars - stars) * (scored.item_bias - bias)) / (spread + 0.02);
            reversed += (-correlation * share * 4.0).clamp(-1.0, 1.0) - 0.1 * share;
        }
        f32::max(missed, reversed)
    }

    fn record(&mut self, time: Time, standard: Standard) {
        let errors = self.errors(ModelName::Blend, Window::Latest, time);
        let Some((rmse, mae)) = errors.rmse().zip(errors.mae()).filter(|_| errors.count >= FEWEST_CHARTED) else {
            return;
        };
        let point = Point {
            time,
            rmse: rmse as f32,
            mae: mae as f32,
            baseline: standard.baseline,
            alarm: self.alarm,
            version: standard.version,
        };
        self.history.push(point);
        if self.history.len() > HISTORY_POINTS {
            // Drops the point whose loss leaves the smallest gap for its age. A change of model or alarm goes last.
            let cost = |three: &[Point]| {
                let turning = (three[0].alarm, three[0].version) != (three[1].alarm, three[1].version);
                (three[2].time.0 - three[0].time.0) as f64 / (time.0 - three[1].time.0 + MINUTE) as f64
                    * if turning { 8.0 } else { 1.0 }
            };
            let cheapest = self.history.windows(3).map(cost).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            self.history.remove(cheapest.map_or(0, |(index, _)| index + 1));
        }
        self.history.retain(|point| time.0 - point.time.0 < 90 * 24 * 60 * MINUTE);
    }
}
