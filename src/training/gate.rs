//! The gate that a model must pass before it serves. Its rating models and its ranker are judged apart.

use super::{NextItems, Report};
use crate::{
    dataset::Tables,
    math::Errors,
    models::{ModelName, Ranker, RatingModel},
};

/// A cold run may be this much worse than its baseline, plus the noise of the measurement.
const NEAR: f64 = 1.05;
/// In standard errors.
const CLEARLY: f64 = 3.0;
/// Where ratings hardly vary, any model within this many stars is good enough.
const GOOD_ENOUGH: f64 = 0.25;
/// Training ratings that the final fit is checked on.
const MOST_CHECKED: usize = 100_000;

/// What a model has to reach.
#[derive(Clone, Copy)]
pub(super) enum Bar {
    /// A store's first model, which beats having none.
    Finite,
    NearBiases,
    /// A warm start, where a refusal only costs a cold run.
    Biases,
}

/// Why the ranker must not serve, if it must not.
pub(super) fn refuse_lists(ranker: &Ranker, report: &Report, bar: Bar) -> Option<String> {
    if !ranker.is_sound() {
        return Some("the ranker holds numbers that are not finite".into());
    }
    let NextItems { ranker, bestsellers, standard_error } = report.validation.as_ref()?.lists.next_items?;
    let is_worse = ranker.ndcg < bestsellers.ndcg / NEAR - CLEARLY * standard_error;
    (is_worse && !matches!(bar, Bar::Finite)).then(|| {
        format!(
            "its lists' NDCG@10 of {:.4} on the newest rows is clearly worse than the {:.4} of recent bestsellers",
            ranker.ndcg, bestsellers.ndcg
        )
    })
}

/// The same for the rating models.
pub(super) fn refuse_ratings(model: &RatingModel, report: &Report, tables: &Tables, bar: Bar) -> Option<String> {
    let validation = report.validation.as_ref();
    let scores = validation.and_then(|validation| validation.models.get(&ModelName::Blend).zip(validation.biases));
    if !model.is_finite() || scores.is_some_and(|(blend, _)| !blend.rmse.is_finite()) {
        return Some("the model holds numbers that are not finite".into());
    }
    let star = tables.scale.star();
    let allowed = |rmse: f64, ratings: u64| match bar {
        Bar::Finite => f64::INFINITY,
        Bar::NearBiases => (rmse * (NEAR + 1.0 / (ratings as f64).sqrt())).max(GOOD_ENOUGH * star),
        Bar::Biases => rmse.max(GOOD_ENOUGH * star),
    };
    if let Some((blend, biases)) = scores.filter(|(blend, biases)| blend.rmse > allowed(biases.rmse, blend.ratings)) {
        return Some(format!(
            "its validation RMSE of {:.4} is clearly worse than the {:.4} of a mean with user and item biases",
            blend.rmse, biases.rmse
        ));
    }
    // A cold run goes on fitting after its validation, and a small store has none. So the final vectors are tried too.
    let rows = tables.ratings.iter().step_by(1 + tables.ratings.len() / MOST_CHECKED);
    let mean = rows.clone().map(|row| f64::from(row.stars)).sum::<f64>() / rows.len() as f64;
    let of_mean: Errors = rows.clone().map(|row| (f64::from(row.stars) - mean) * star).collect();
    let bound = allowed(of_mean.rmse()?, of_mean.count);
    model.members.iter().find_map(|factors| {
        let name = factors.name;
        let errors = rows.clone().map(|row| f64::from(factors.as_trained(row).clamp(1.0, 5.0) - row.stars) * star);
        let rmse = errors.collect::<Errors>().rmse().filter(|&rmse| rmse > bound)?;
        Some(format!("{name} misses the store's own ratings by {rmse:.4}, which is clearly worse than their mean does"))
    })
}
