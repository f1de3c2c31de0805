//! The figures that an experiment reports.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    domain::Scale,
    training::scoring::{Accuracy, ListScores},
};

/// The fewest training ratings in each group of users or items, and the group's name.
const GROUPS: [(usize, &str); 5] = [(0, "0"), (1, "1-4"), (5, "5-19"), (20, "20-99"), (100, "100+")];

#[derive(Debug, Clone, Default, Serialize)]
pub struct Outcome {
    /// For several folds, their mean.
    pub train_seconds: f64,
    pub models: BTreeMap<String, Scores>,
    pub baselines: BTreeMap<String, Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<ListScores>,
    /// The same for a list of the most used items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub popularity: Option<ListScores>,
    /// In a replay: how many ratings had come, each time that the drift alarm was raised.
    pub alarms: Vec<usize>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Scores {
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// When the model is not told the test rating's time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse_without_time: Option<f64>,
    /// The share of ratings inside their 80% interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_coverage: Option<f64>,
    /// At 3.5 and at 4 of 1..5.
    pub thresholds: Vec<Threshold>,
    pub by_user_ratings: Vec<Group>,
    pub by_item_ratings: Vec<Group>,
}

/// Equation 17 of the gAB and TG paper: an item is recommended if predicted at `stars` or more, and interesting if rated so.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Threshold {
    pub stars: f32,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Group {
    pub training_ratings: &'static str,
    #[serde(flatten)]
    pub accuracy: Accuracy,
}

/// One model's guess at one test rating, in stars.
#[derive(Debug, Clone, Copy)]
pub struct Guess {
    pub stars: f32,
    pub predicted: f32,
    pub without_time: Option<f32>,
    pub half_width: Option<f32>,
    /// The user's and the item's training ratings.
    pub counts: [usize; 2],
}

impl Scores {
    pub fn of(guesses: &[Guess], scale: Scale) -> Option<Self> {
        let accuracy = |keep: &dyn Fn(&Guess) -> bool| {
            Accuracy::between(
                guesses.iter().filter(|guess| keep(guess)).map(|guess| (guess.predicted, guess.stars)),
                scale,
            )
        };
        let share = |of: &dyn Fn(&Guess) -> bool, among: &dyn Fn(&Guess) -> bool| {
            let among: Vec<_> = guesses.iter().filter(|guess| among(guess)).collect();
            (!among.is_empty()).then(|| among.iter().filter(|guess| of(guess)).count() as f64 / among.len() as f64)
        };
        let threshold = |stars: f32| {
            let (recommended, interesting) =
                (|guess: &Guess| guess.predicted >= stars, |guess: &Guess| guess.stars >= stars);
            Threshold { stars, precision: share(&interesting, &recommended), recall: share(&recommended, &interesting) }
        };
        let groups = |side: usize| {
            let name = |guess: &Guess| GROUPS[GROUPS.partition_point(|group| group.0 <= guess.counts[side]) - 1].1;
            GROUPS
                .iter()
                .filter_map(|&(_, group)| {
                    Some(Group { training_ratings: group, accuracy: accuracy(&|guess| name(guess) == group)? })
                })
                .collect()
        };
        let untold = guesses.iter().filter_map(|guess| Some((guess.without_time?, guess.stars)));
        Some(Self {
            accuracy: accuracy(&|_| true)?,
            rmse_without_time: Accuracy::between(untold, scale).map(|accuracy| accuracy.rmse),
            interval_coverage: share(
                &|guess| Some((guess.predicted - guess.stars).abs()) <= guess.half_width,
                &|guess| guess.half_width.is_some(),
            ),
            thresholds: [3.5, 4.0].map(threshold).to_vec(),
            by_user_ratings: groups(0),
            by_item_ratings: groups(1),
        })
    }
}
