//! What a run found, and the gate that its model must pass.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    domain::Scale,
    engine::drift::Baseline,
    models::{Model, ModelName},
    scoring::{Accuracy, ListScores},
};

/// The blend may be this much worse than mean-and-biases, plus the noise of the measurement.
const GATE_RATIO: f64 = 1.05;

/// Scores on rows that were held out of training. Those rows joined the training afterwards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Validation {
    /// On a random sample, by model.
    pub models: BTreeMap<ModelName, Accuracy>,
    /// Mean-and-biases on the same sample.
    pub biases: Option<Accuracy>,
    /// The blend on the newest ratings, each scored before it was learned. Live error is held against this.
    pub replay: Option<Accuracy>,
    /// On rows that the ranker's mix was chosen on, so it is a little high.
    pub ranking: Option<ListScores>,
    /// These are an earlier run's scores, since too few ratings were new to the model that this one started from.
    pub inherited: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Report {
    pub train_seconds: f64,
    /// Ratings and interactions trained on.
    pub rows: usize,
    /// The same at the last cold start, when settings were last chosen.
    pub rows_at_cold_start: usize,
    pub warm_start: bool,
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
    /// What live error is held against: a replay's, unless the ratings had too few times for one.
    pub fn baseline(&self, scale: Scale) -> Option<Baseline> {
        let validation = self.validation.as_ref().filter(|_| self.scale == Some(scale))?;
        let Accuracy { rmse, mae, .. } = validation.replay.as_ref().or(validation.models.get(&ModelName::Blend))?;
        Some(Baseline { rmse: (rmse / scale.star()) as f32, mae: (mae / scale.star()) as f32 })
    }

    /// Why the model must not serve, if it must not. A `first` model only has to be finite.
    pub fn refusal(&self, model: &Model, scale: Scale, first: bool) -> Option<String> {
        let validation = self.validation.as_ref().filter(|validation| !validation.inherited);
        let scores = validation.and_then(|validation| validation.models.get(&ModelName::Blend).zip(validation.biases));
        if !model.is_finite() || scores.is_some_and(|(blend, _)| !blend.rmse.is_finite()) {
            return Some("the model holds numbers that are not finite".into());
        }
        let (blend, biases) = scores.filter(|_| !first)?;
        let allowed = biases.rmse * (GATE_RATIO + 1.0 / (blend.ratings as f64).sqrt());
        // Where ratings hardly vary, any model is good enough.
        (blend.rmse > allowed.max(0.25 * scale.star())).then(|| {
            format!(
                "its validation RMSE of {:.4} is clearly worse than the {:.4} of a mean with user and item biases",
                blend.rmse, biases.rmse
            )
        })
    }
}
