//! The routes that keep scenarios.

use std::collections::BTreeMap;

use axum::{Json, extract::State, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::Id,
    http::{
        App, Result,
        access::AdminKey,
        extract::{Body, Ids, NoParams},
    },
    steering::Parameters,
};

#[derive(Serialize, ToSchema)]
pub struct Scenarios {
    /// By name.
    #[schema(value_type = BTreeMap<String, Parameters>)]
    scenarios: BTreeMap<Id, Parameters>,
}

/// All scenarios
#[utoipa::path(get, path = "/scenarios", tag = "steering", responses((status = OK, description = "Their parameters", body = Scenarios)))]
pub(super) async fn list_scenarios(_: AdminKey, State(app): State<App>, _: NoParams) -> Json<Scenarios> {
    Json(Scenarios { scenarios: app.service.read().engine.steering.scenarios.clone() })
}

/// One scenario
#[utoipa::path(get, path = "/scenarios/{name}", tag = "steering", params(("name" = String, Path, example = "some-scenario")),
    responses((status = OK, description = "Its parameters", body = Parameters)))]
pub(super) async fn get_scenario(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
) -> Result<Json<Parameters>> {
    Ok(Json(app.service.read().engine.steering.scenario(&name)?.clone()))
}

/// Create or replace a scenario
///
/// It is the parameters of the lists for one place on a site. Every replica has it within a second.
#[utoipa::path(put, path = "/scenarios/{name}", tag = "steering", params(("name" = String, Path, example = "example-scenario")), request_body = Parameters,
    responses((status = OK, description = "As it is now stored", body = Parameters)))]
pub(super) async fn put_scenario(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
    Body(parameters): Body<Parameters>,
) -> Result<Json<Parameters>> {
    app.service.put_scenario(&name, &parameters).await?;
    Ok(Json(parameters))
}

/// Delete a scenario
///
/// Its totals stay.
#[utoipa::path(delete, path = "/scenarios/{name}", tag = "steering", params(("name" = String, Path, example = "example-scenario")),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub(super) async fn delete_scenario(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
) -> Result<StatusCode> {
    app.service.steer(|steering| steering.delete_scenario(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
