//! The handlers. Their doc comments are the OpenAPI text, and their first argument is who may call them.

mod accounts;
mod entities;
pub mod experiments;
pub mod list_items;
pub mod listing;
mod lists;
pub mod operations;
mod outcomes;
mod predictions;
mod rows;
mod scenarios;
mod uploads;

use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{App, openapi::Document};

pub fn all() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(lists::recommend))
        .routes(routes!(lists::recommend_from_body))
        .routes(routes!(lists::popular))
        .routes(routes!(lists::similar_items))
        .routes(routes!(lists::together))
        .routes(routes!(lists::similar_users))
        .routes(routes!(predictions::predict))
        .routes(routes!(predictions::predict_pairs))
        .routes(routes!(uploads::post_ratings))
        .routes(routes!(uploads::post_interactions))
        .routes(routes!(uploads::post_trust))
        .routes(routes!(uploads::post_items))
        .routes(routes!(uploads::post_users))
        .routes(routes!(entities::get_item, entities::put_item, entities::patch_item, entities::delete_item))
        .routes(routes!(entities::get_user, entities::put_user, entities::patch_user, entities::delete_user))
        .routes(routes!(rows::list_ratings))
        .routes(routes!(rows::list_interactions))
        .routes(routes!(rows::list_trust))
        .routes(routes!(rows::delete_rating))
        .routes(routes!(rows::delete_interactions))
        .routes(routes!(rows::delete_trust))
        .routes(routes!(rows::list_followers))
        .routes(routes!(accounts::merge))
        .routes(routes!(accounts::export))
        .routes(routes!(scenarios::list_scenarios))
        .routes(routes!(scenarios::get_scenario, scenarios::put_scenario, scenarios::delete_scenario))
        .routes(routes!(outcomes::post_impressions))
        .routes(routes!(outcomes::scenario_outcomes))
        .routes(routes!(outcomes::all_outcomes))
        .routes(routes!(experiments::list_experiments))
        .routes(routes!(experiments::get_experiment, experiments::put_experiment, experiments::delete_experiment))
        .routes(routes!(experiments::stop_experiment))
        .routes(routes!(operations::train))
        .routes(routes!(operations::list_versions))
        .routes(routes!(operations::get_version))
        .routes(routes!(operations::pin, operations::unpin))
        .routes(routes!(operations::metrics))
        .routes(routes!(operations::healthz))
        .routes(routes!(operations::readyz))
}
