//! The routes that predict ratings.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    domain::{Id, Invalid, Limits, Time, WireId, WireTime},
    engine::Engine,
    http::{
        App, Result,
        access::{Caller, Reader},
        extract::{Body, Bounded, Ids, NoParams, Params},
    },
    models::ModelName,
    predict::Basis,
};

/// A batch takes the engine's lock anew after this many pairs, so that it does not hold up writes.
const PAIRS_AT_A_TIME: usize = 64;

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"user": "42", "item": "318", "predicted_rating": 4.6, "interval": [3.7, 5.0], "basis": "ratings", "model_version": 7}))]
pub struct Prediction {
    user: String,
    item: String,
    /// Null in a store without ratings.
    #[schema(required)]
    predicted_rating: Option<f64>,
    /// Holds the rating four times out of five.
    #[schema(required)]
    interval: Option<[f64; 2]>,
    basis: Basis,
    /// Null before the first training.
    #[schema(required)]
    model_version: Option<i64>,
}

async fn predictions(
    app: &App,
    caller: &Caller,
    pairs: &[(Id, Id, Option<Time>)],
    model: Option<ModelName>,
) -> Result<Vec<Prediction>> {
    pairs.iter().try_for_each(|pair| caller.act_as(&pair.0))?;
    let (mut predictions, now) = (Vec::with_capacity(pairs.len()), Time::now());
    for some in pairs.chunks(PAIRS_AT_A_TIME) {
        if !predictions.is_empty() {
            tokio::task::yield_now().await;
        }
        let live = app.service.read();
        let Engine { state, ratings, .. } = &live.engine;
        let member = ratings.model.member(model.unwrap_or_default())?;
        for same in some.chunk_by(|a, b| (&a.0, a.2) == (&b.0, b.2)) {
            let person = state.person(Some(&caller.reading(state, &same[0].0)?));
            let (predictor, basis) = (ratings.predictor(state, &person, same[0].2, now), ratings.basis(state, &person));
            for (user, item, _) in same {
                let predicted = predictor.predict(state.find_item(item), member);
                let (user, item) = (user.to_string(), item.to_string());
                predictions.push(Prediction {
                    user,
                    item,
                    predicted_rating: predicted.map(|predicted| predicted.rating),
                    interval: predicted.map(|predicted| predicted.interval),
                    basis,
                    model_version: live.ratings_version,
                });
                app.service.metrics.count_answer(basis, || state.find_owner(&same[0].0).is_none());
            }
        }
    }
    Ok(predictions)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PredictParams {
    model: Option<ModelName>,
    /// When the rating would be given: RFC 3339, a date, or Unix seconds or milliseconds. Left out, it is now.
    #[param(example = "2024-06-01T20:00:00Z")]
    at: Option<String>,
}

/// What a user would rate an item
///
/// An unknown user or item is taken for an average one.
#[utoipa::path(get, path = "/predict/{user}/{item}", tag = "predictions",
    params(("user" = String, Path, example = "some-user"), ("item" = String, Path, example = "some-item"), PredictParams),
    responses((status = OK, description = "The prediction", body = Prediction)))]
pub(super) async fn predict(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user, item]): Ids<2>,
    Params(params): Params<PredictParams>,
) -> Result<Json<Prediction>> {
    let at = params.at.map(|at| at.parse().map_err(|error: Invalid| error.at("at"))).transpose()?;
    Ok(Json(predictions(&app, &caller, &[(user, item, at)], params.model).await?.remove(0)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"pairs": [{"user": "some-user", "item": "some-item"}, {"user": "some-user", "item": "some-item", "at": "2024-06-01"}]}))]
pub struct PredictRequest {
    pairs: Vec<Pair>,
    model: Option<ModelName>,
}

impl Bounded for PredictRequest {
    fn most_values(limits: &Limits) -> usize {
        limits.batch_rows.saturating_mul(4)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Pair {
    user: WireId,
    item: WireId,
    at: Option<WireTime>,
}

#[derive(Serialize, ToSchema)]
pub struct Predictions {
    /// In the order of the pairs.
    predictions: Vec<Prediction>,
}

/// Many predictions at once
#[utoipa::path(post, path = "/predict", tag = "predictions", request_body = PredictRequest,
    responses((status = OK, description = "The predictions", body = Predictions)))]
pub(super) async fn predict_pairs(
    Reader(caller): Reader,
    State(app): State<App>,
    _: NoParams,
    Body(request): Body<PredictRequest>,
) -> Result<Json<Predictions>> {
    let limits = app.limits();
    Limits::check("pairs", request.pairs.len(), "batch_rows", limits.batch_rows)?;
    let check = |pair: &Pair| {
        Ok::<_, Invalid>((
            pair.user.check(limits)?,
            pair.item.check(limits)?,
            pair.at.as_ref().map(WireTime::check).transpose()?,
        ))
    };
    let pairs = request
        .pairs
        .iter()
        .zip(1..)
        .map(|(pair, number)| check(pair).map_err(|error| error.at(format_args!("pair {number}"))));
    let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
    Ok(Json(Predictions { predictions: predictions(&app, &caller, &pairs, request.model).await? }))
}
