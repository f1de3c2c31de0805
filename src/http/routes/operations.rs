//! The routes for operators: training, versions, metrics and health.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::Id,
    http::{
        App, Error, Result,
        access::{AdminKey, MetricsKey, ReadKey},
        extract::{Ids, NoParams},
        server::Role,
    },
    service::metrics::Readings,
    store::{self, Cause},
    training::Report,
};

/// One training run.
#[derive(Serialize, ToSchema)]
pub struct Version {
    pub version: i64,
    pub state: store::State,
    pub cause: Cause,
    /// From 0 to 1.
    pub progress: f64,
    /// Whether this replica is serving its model.
    pub active: bool,
    pub pinned: bool,
    /// Whether its model is still kept, so that it can be pinned.
    pub saved: bool,
    pub requested_at: String,
    pub finished_at: Option<String>,
    /// Why it was refused, or failed.
    pub reason: Option<String>,
    #[serde(flatten)]
    pub report: Option<Report>,
}

#[derive(Serialize, ToSchema)]
pub struct Versions {
    /// The version that this replica is serving.
    #[schema(required)]
    active: Option<i64>,
    #[schema(required)]
    pinned: Option<i64>,
    /// Newest first.
    versions: Vec<Version>,
}

impl App {
    pub(in crate::http) fn active_and_pinned(&self) -> (Option<i64>, Option<i64>) {
        let head = self.service.status().head;
        (self.service.read().version, head.active.filter(|_| head.pinned).map(|key| key.version))
    }

    /// A replica that has yet to load a finished model reports its run as running, so that `ready` means served.
    /// Newest first.
    pub(in crate::http) async fn all_versions(&self) -> Result<Vec<Version>> {
        Ok(self.service.store.versions(i64::MAX).await?.into_iter().map(|run| self.describe(run)).collect())
    }

    pub(in crate::http) fn describe(&self, run: store::Version) -> Version {
        let (active, pinned) = self.active_and_pinned();
        let loading = run.saved && pinned.is_none() && Some(run.version) > active;
        Version {
            version: run.version,
            state: if loading { store::State::Running } else { run.state },
            cause: run.cause,
            progress: if loading { 0.99 } else { run.progress },
            active: active == Some(run.version),
            pinned: pinned == Some(run.version),
            saved: run.saved,
            requested_at: run.requested_at.to_string(),
            finished_at: run.finished_at.filter(|_| !loading).map(|time| time.to_string()),
            reason: run.reason,
            report: run.report.and_then(|json| Report::read(&json)),
        }
    }

    async fn version(&self, id: &Id) -> Result<Version> {
        let missing = || Error::not_found("version", id);
        let run = self.service.store.version(id.as_str().parse().map_err(|_| missing())?).await?;
        run.map(|run| self.describe(run)).ok_or_else(missing)
    }
}

/// Start a training run
///
/// If one is already waiting, this joins it. Poll the Location until the state is `ready`, `refused` or `failed`.
#[utoipa::path(post, path = "/train", tag = "operations",
    responses((status = ACCEPTED, description = "The run is queued", body = Version, headers(("Location" = String, description = "The run's version")))))]
pub(super) async fn train(_: AdminKey, State(app): State<App>, _: NoParams) -> Result<Response> {
    let version = app.service.request_training().await?;
    let run = app.version(&Id::trusted(&version.to_string())).await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/versions/{version}"))], Json(run)).into_response())
}

/// The training runs, and which is serving
#[utoipa::path(get, path = "/versions", tag = "operations", responses((status = OK, description = "The runs", body = Versions)))]
pub(super) async fn list_versions(_: ReadKey, State(app): State<App>, _: NoParams) -> Result<Json<Versions>> {
    let versions = app.all_versions().await?;
    let (active, pinned) = app.active_and_pinned();
    Ok(Json(Versions { active, pinned, versions }))
}

/// One training run
#[utoipa::path(get, path = "/versions/{version}", tag = "operations", params(("version" = i64, Path, example = 1)),
    responses((status = OK, description = "The run", body = Version)))]
pub(super) async fn get_version(
    _: ReadKey,
    State(app): State<App>,
    Ids([version]): Ids<1>,
    _: NoParams,
) -> Result<Json<Version>> {
    app.version(&version).await.map(Json)
}

async fn set_pin(app: &App, id: &Id, pinned: bool, refusal: Error) -> Result<Json<Version>> {
    if app.service.pin(app.version(id).await?.version, pinned).await? {
        app.version(id).await.map(Json)
    } else {
        Err(refusal)
    }
}

/// Roll back to a version, and stay there
///
/// Training goes on, but no newer model serves until the pin is released. No write is lost.
#[utoipa::path(put, path = "/versions/{version}/pin", tag = "operations", params(("version" = i64, Path, example = 1)),
    responses((status = OK, description = "This replica is serving it", body = Version)))]
pub(in crate::http) async fn pin(
    _: AdminKey,
    State(app): State<App>,
    Ids([version]): Ids<1>,
    _: NoParams,
) -> Result<Json<Version>> {
    set_pin(&app, &version, true, Error::new("no_saved_model", format!("version {version} has no saved model"))).await
}

/// Release a pinned version, so that the newest serves
#[utoipa::path(delete, path = "/versions/{version}/pin", tag = "operations", params(("version" = i64, Path, example = 1)),
    responses((status = OK, description = "Released", body = Version)))]
pub(in crate::http) async fn unpin(
    _: AdminKey,
    State(app): State<App>,
    Ids([version]): Ids<1>,
    _: NoParams,
) -> Result<Json<Version>> {
    set_pin(&app, &version, false, Error::new("not_pinned", format!("version {version} is not pinned"))).await
}

/// Live error, drift and the service's own figures
///
/// Prometheus text, or JSON for `Accept: application/json`.
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = OK, description = "The figures", content((String = "text/plain"), (Readings = "application/json")))))]
pub(super) async fn metrics(
    _: MetricsKey,
    State(app): State<App>,
    _: NoParams,
    headers: HeaderMap,
) -> Result<Response> {
    let readings = app.service.readings().await;
    if headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("application/json"))
    {
        return Ok(Json(readings).into_response());
    }
    let text =
        readings.to_prometheus(&app.service.metrics).map_err(|error| Error::new("internal", error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process is alive
///
/// It answers 503 once a background task has died, which calls for a restart.
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()), responses((status = OK, description = "It is", body = Health)))]
pub(super) async fn healthz(State(app): State<App>) -> Result<Json<Health>> {
    match app.service.dead_task() {
        Some(task) => Err(Error::new("unavailable", format!("the {task} task has died: restart this replica"))),
        None => Ok(Json(Health { status: "ok" })),
    }
}

/// Whether to send this replica requests
///
/// It stays ready while the database is down, since reads go on.
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()), responses((status = OK, description = "It can answer", body = Health)))]
pub(super) async fn readyz(State(app): State<App>) -> Result<Json<Health>> {
    match (app.draining.is_cancelled(), app.server.role) {
        (true, _) => Err(Error::new("unavailable", "this replica is shutting down")),
        (_, Role::Train) => Err(Error::new("unavailable", "this replica only trains")),
        _ => healthz(State(app)).await,
    }
}
