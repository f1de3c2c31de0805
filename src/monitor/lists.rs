//! The live measure of lists: whether what users did next was in their top ten, and the alarm on that.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    LATEST,
    history::{Charted, FEWEST_CHARTED, record},
};
use crate::domain::Time;

/// The alarm looks at this many of the latest steps, and again after each `ALARM_STEP`. A user counts for a few of them.
const ALARM_WINDOW: usize = 300;
const ALARM_STEP: usize = 10;
const USER_SHARE: usize = 5;
/// It is raised when hits are surely below the first share of the baseline's, and clears when they reach the second.
const RAISED_BELOW: f32 = 0.6;
const CLEARED_FROM: f32 = 0.7;
const DEVIATIONS: f32 = 2.0;

/// The share of a step's items that were in the top ten.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hits {
    pub any: f32,
    /// Of those that the user had never had. Repeats can hide that the model has stopped helping.
    pub new: Option<f32>,
}

/// All that one user did at one moment, against the list that they would have been given just before.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ScoredStep {
    /// Tells users apart within a window, and is too short to tell who they are.
    pub user: u16,
    /// The baseline holds only for users with a history.
    pub has_history: bool,
    pub hits: Hits,
    pub bestseller_hits: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
pub struct HitRates {
    /// The share of new events whose item was in their user's top ten. The events of a basket count as one.
    pub lists: f64,
    /// The same for recent bestsellers.
    pub bestsellers: f64,
    /// How many were scored, of the latest 1,000.
    pub steps: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ListPoint {
    pub time: Time,
    pub lists: f32,
    pub bestsellers: f32,
    pub alarm: bool,
    pub version: i64,
    pub silence: i64,
}

impl Charted for ListPoint {
    fn place(&self) -> (Time, (bool, i64)) {
        (self.time, (self.alarm, self.version))
    }

    fn silence(&mut self) -> &mut i64 {
        &mut self.silence
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ListMonitor {
    latest: VecDeque<ScoredStep>,
    pub alarm: bool,
    /// Steps since the alarm was last judged.
    unjudged: usize,
    /// Oldest first, and sparser with age.
    pub history: Vec<ListPoint>,
}

impl ListMonitor {
    pub fn add(&mut self, steps: &[ScoredStep], time: Time, version: i64, baseline: Option<Hits>) {
        for &step in steps {
            if self.latest.len() == LATEST {
                self.latest.pop_front();
            }
            self.latest.push_back(step);
            self.unjudged = (self.unjudged + 1) % ALARM_STEP;
            if self.unjudged == 0 {
                let falls_short = |of: fn(&Hits) -> Option<f32>| {
                    baseline.as_ref().and_then(of).is_some_and(|usual| self.falls_short(of, usual))
                };
                self.alarm = falls_short(|hits| Some(hits.any)) || falls_short(|hits| hits.new);
            }
        }
        if let Some(rates) = self.rates().filter(|rates| !steps.is_empty() && rates.steps as u64 >= FEWEST_CHARTED) {
            let point = ListPoint {
                time,
                lists: rates.lists as f32,
                bestsellers: rates.bestsellers as f32,
                alarm: self.alarm,
                version,
                silence: 0,
            };
            record(&mut self.history, point);
        }
    }

    fn falls_short(&self, of: fn(&Hits) -> Option<f32>, usual: f32) -> bool {
        let mut counted = HashMap::<u16, usize>::default();
        let with_history = self.latest.iter().rev().filter(|step| step.has_history);
        let fair = with_history
            .filter(|step| *counted.entry(step.user).and_modify(|count| *count += 1).or_default() < USER_SHARE);
        let hits: Vec<f32> = fair.filter_map(|step| of(&step.hits)).take(ALARM_WINDOW).collect();
        let bar = |share: f32| share * usual * hits.len() as f32;
        let deviation = (bar(RAISED_BELOW) * (1.0 - RAISED_BELOW * usual)).sqrt();
        // A baseline of few hits says too little to keep an alarm up by.
        let bar = if self.alarm && deviation > DEVIATIONS {
            bar(CLEARED_FROM)
        } else {
            bar(RAISED_BELOW) - DEVIATIONS * deviation
        };
        hits.iter().sum::<f32>() < bar
    }

    pub fn rates(&self) -> Option<HitRates> {
        let steps = self.latest.len();
        let mean =
            |of: fn(&ScoredStep) -> f32| self.latest.iter().map(|step| f64::from(of(step))).sum::<f64>() / steps as f64;
        (steps > 0).then(|| HitRates {
            lists: mean(|step| step.hits.any),
            bestsellers: mean(|step| step.bestseller_hits),
            steps,
        })
    }
}
