//! The routes that start, read and stop experiments.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    domain::{Id, Limits},
    http::{
        App, Result,
        access::{AdminKey, ReadKey},
        extract::{Body, Bounded, Ids, NoParams, OptionalBody},
    },
    outcomes::Progress,
    steering::{Design, Experiment, Parameters},
};

impl Bounded for Design {
    fn most_values(limits: &Limits) -> usize {
        Parameters::most_values(limits)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExperimentState {
    Running,
    Stopped,
}

#[derive(Serialize, ToSchema)]
pub struct Results {
    pub name: String,
    pub scenario: String,
    pub goal: String,
    pub state: ExperimentState,
    pub started_at: String,
    pub stopped_at: Option<String>,
    /// The first is the control.
    pub variants: Vec<VariantResults>,
    /// Null until an interval excludes zero. It is the control once every other variant is surely worse.
    #[schema(required)]
    pub winner: Option<String>,
    pub adopted: Option<String>,
    /// Given if the users are surely not split by the shares that were asked for.
    pub warning: Option<String>,
    #[serde(skip)]
    pub progress: Progress,
}

#[derive(Serialize, ToSchema)]
pub struct VariantResults {
    pub name: String,
    pub share: f64,
    pub parameters: Parameters,
    /// Those who have had an impression.
    pub users: u64,
    /// Those of them who reached the goal after their first.
    pub converted: u64,
    /// The revenue of that goal, less returns.
    pub value_per_user: Option<f64>,
    /// Relative, on the share that converted. Null for the control, and until someone in the control has converted.
    pub lift: Option<f64>,
    /// It holds the true lift at all times in 19 experiments of 20. Its upper end is null while there is none.
    #[schema(value_type = Option<Vec<Option<f64>>>)]
    pub lift_interval: Option<(f64, Option<f64>)>,
}

impl App {
    pub(in crate::http) async fn results(&self, name: &Id) -> Result<Results> {
        let experiment = self.service.read().engine.steering.experiment(name)?.clone();
        let progress = self.service.progress(&experiment).await?;
        let (Experiment { design, started, ending, .. }, latest) = (experiment, progress.latest());
        let variants = design.variants.iter().zip(design.shares()).zip(&latest.arms).enumerate();
        let variants = variants.map(|(place, ((variant, share), arm))| VariantResults {
            name: variant.name.clone(),
            share,
            parameters: variant.parameters.clone(),
            users: arm.users,
            converted: arm.converted,
            value_per_user: (arm.users > 0).then(|| arm.value / arm.users as f64),
            lift: latest.lift(place).and_then(|lift| lift.estimate),
            lift_interval: latest.lift(place).map(|lift| (lift.low, lift.high)),
        });
        let warning = "the users are not split by the shares that were asked for, so the result cannot be trusted: \
                       check that every variant reports its impressions";
        Ok(Results {
            name: name.to_string(),
            scenario: design.scenario.to_string(),
            goal: design.goal.clone(),
            state: if ending.is_some() { ExperimentState::Stopped } else { ExperimentState::Running },
            started_at: started.to_string(),
            stopped_at: ending.as_ref().map(|_| latest.time.to_string()),
            variants: variants.collect(),
            winner: latest.winner().map(|place| design.variants[place].name.clone()),
            adopted: ending.and_then(|ending| ending.adopted),
            warning: latest.is_split_off(design.shares()).then(|| warning.into()),
            progress,
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Experiments {
    experiments: Vec<ExperimentSummary>,
}

#[derive(Serialize, ToSchema)]
struct ExperimentSummary {
    name: String,
    scenario: String,
    state: ExperimentState,
}

/// All experiments, by name
#[utoipa::path(get, path = "/experiments", tag = "outcomes", responses((status = OK, description = "The experiments", body = Experiments)))]
pub(super) async fn list_experiments(_: ReadKey, State(app): State<App>, _: NoParams) -> Json<Experiments> {
    let summary = |(name, experiment): (&Id, &Experiment)| ExperimentSummary {
        name: name.to_string(),
        scenario: experiment.design.scenario.to_string(),
        state: if experiment.ending.is_some() { ExperimentState::Stopped } else { ExperimentState::Running },
    };
    Json(Experiments { experiments: app.service.read().engine.steering.experiments.iter().map(summary).collect() })
}

/// How an experiment stands
///
/// Look as often as you like: the intervals allow for it.
#[utoipa::path(get, path = "/experiments/{name}", tag = "outcomes", params(("name" = String, Path, example = "some-experiment")),
    responses((status = OK, description = "Its results so far", body = Results)))]
pub(super) async fn get_experiment(
    _: ReadKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
) -> Result<Json<Results>> {
    app.results(&name).await.map(Json)
}

/// Start an experiment
///
/// A scenario has one at a time, and a started one cannot be changed.
#[utoipa::path(put, path = "/experiments/{name}", tag = "outcomes", params(("name" = String, Path, example = "example-experiment")), request_body = Design,
    responses((status = OK, description = "It has started", body = Results)))]
pub(super) async fn put_experiment(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
    Body(design): Body<Design>,
) -> Result<Json<Results>> {
    app.service.start_experiment(&name, design).await?;
    app.results(&name).await.map(Json)
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    /// The variant whose parameters go into the scenario.
    adopt: Option<String>,
}

impl Bounded for Stop {
    fn most_values(_: &Limits) -> usize {
        1
    }
}

/// Stop an experiment, and perhaps adopt a variant
///
/// Its results then stay as they are.
#[utoipa::path(post, path = "/experiments/{name}/stop", tag = "outcomes", params(("name" = String, Path, example = "example-experiment")), request_body = Option<Stop>,
    responses((status = OK, description = "Its final results", body = Results)))]
pub(super) async fn stop_experiment(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
    OptionalBody(stop): OptionalBody<Stop>,
) -> Result<Json<Results>> {
    app.service.stop_experiment(&name, stop.adopt.as_deref()).await?;
    app.results(&name).await.map(Json)
}

/// Delete an experiment with its results
#[utoipa::path(delete, path = "/experiments/{name}", tag = "outcomes", params(("name" = String, Path, example = "example-experiment")),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub(super) async fn delete_experiment(
    _: AdminKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
) -> Result<StatusCode> {
    app.service.steer(|steering| steering.delete_experiment(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
