//! What a run found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    domain::Scale,
    models::ModelName,
    monitor::{Baseline, Hits},
    training::scoring::{Accuracy, ListScores},
};

/// Scores on rows that were held out of training. After a cold start, those rows then joined the training.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Validation {
    /// On a random sample, by model.
    pub models: BTreeMap<ModelName, Accuracy>,
    /// Mean-and-biases on the same sample.
    pub biases: Option<Accuracy>,
    /// The blend on the newest ratings, each scored before it was learned. Live error is held against this.
    pub replay: Option<Accuracy>,
    #[serde(flatten)]
    pub lists: ListValidation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct ListValidation {
    /// Against a random sample of what users liked.
    pub ranking: Option<ListScores>,
    /// Against what users did next, in the newest rows. The gate goes by this.
    pub next_items: Option<NextItems>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NextItems {
    pub ranker: ListScores,
    /// Recent bestsellers, under the same rules.
    pub bestsellers: ListScores,
    /// Of the difference between the two NDCGs.
    pub standard_error: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Report {
    pub train_seconds: f64,
    /// Ratings and interactions trained on.
    pub rows: usize,
    /// The same at the last cold start, when settings were last chosen.
    pub rows_at_cold_start: usize,
    #[schema(value_type = Option<String>)]
    pub cold_start_at: Option<jiff::Timestamp>,
    pub warm_start: bool,
    /// Warm runs since the last cold start, this one included.
    pub warm_runs: u32,
    /// Stands for the settings.
    pub recipe: u32,
    /// What the ratings, and so the errors here, were measured on.
    #[schema(value_type = Option<String>, example = "1..5")]
    pub scale: Option<Scale>,
    pub blend_weights: BTreeMap<ModelName, f32>,
    /// Missing for a store too small to validate on.
    pub validation: Option<Validation>,
}

impl Report {
    /// Reads a stored report. In the first format, a warm run's scores were those of the model that it started from.
    pub fn read(json: &str) -> Option<Self> {
        let report: Self = serde_json::from_str(json).ok()?;
        let is_inherited = report.warm_start && report.cold_start_at.is_none();
        Some(Self { validation: report.validation.filter(|_| !is_inherited), ..report })
    }

    /// What the live hit rate of lists is held against.
    pub fn list_baseline(&self) -> Option<Hits> {
        let scores = self.validation.as_ref()?.lists.next_items?.ranker;
        Some(Hits { any: scores.recall as f32, new: scores.new_item_recall.map(|recall| recall as f32) })
    }

    /// What live error is held against: a replay's, unless the ratings had too few times for one.
    pub fn baseline(&self, scale: Scale) -> Option<Baseline> {
        let validation = self.validation.as_ref().filter(|_| self.scale == Some(scale))?;
        let Accuracy { rmse, mae, .. } = validation.replay.as_ref().or(validation.models.get(&ModelName::Blend))?;
        Some(Baseline { rmse: (rmse / scale.star()) as f32, mae: (mae / scale.star()) as f32 })
    }
}
