//! The routes that take impressions, and give what came of them.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::uploads::Stored;
use crate::{
    domain::{Id, Invalid, Limits, Time, WireId},
    http::{
        App, Result,
        access::{ReadKey, Writer},
        extract::{Bodies, Bounded, Ids, NoParams},
    },
    outcomes::{Impression, Totals},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Impression)]
pub struct Report {
    /// The list's `id`.
    recommendation: String,
    user: WireId,
    /// What was really on the screen, in order.
    items: Vec<WireId>,
}

/// One or many.
#[derive(ToSchema)]
#[serde(untagged)]
#[allow(dead_code)]
enum Impressions {
    One(Report),
    Many(Vec<Report>),
}

impl Bounded for Report {
    fn most_values(limits: &Limits) -> usize {
        limits.batch_rows
    }
}

impl Report {
    fn check(&self, app: &App, user: Id) -> Result<Impression, Invalid> {
        let (list, limits) = (app.list_id(&self.recommendation, &user)?, app.limits());
        Limits::check("items", self.items.len(), "list_length", limits.list_length)?;
        let mut items = self.items.iter().map(|item| item.check(limits)).collect::<Result<Vec<_>, _>>()?;
        let state = &app.service.read().engine.state;
        items.retain(|item| state.find_item(item).is_some());
        Ok(Impression { user, list, time: Time::now(), items })
    }
}

/// Report what was shown
///
/// A list counts once, however often it is reported, and a further report may add items. Unknown items are passed over, and a
/// list older than `outcomes.keep` is ignored.
#[utoipa::path(post, path = "/impressions", tag = "outcomes", request_body = Impressions, responses((status = OK, description = "Committed", body = Stored)))]
pub(super) async fn post_impressions(
    Writer(caller): Writer,
    State(app): State<App>,
    _: NoParams,
    Bodies(reports): Bodies<Report>,
) -> Result<Json<Stored>> {
    caller.user().map_or(Ok(()), |user| app.access.charge(user, reports.len()))?;
    let mut impressions = Vec::new();
    for (report, row) in reports.iter().zip(1..) {
        let at_row = |error: Invalid| error.at(format_args!("row {row}"));
        let user = report.user.check(app.limits()).map_err(at_row)?;
        caller.act_as(&user)?;
        impressions.push(report.check(&app, user).map_err(at_row)?);
    }
    let oldest = Time::now().plus(-app.service.settings.outcomes.keep);
    impressions.retain(|impression| impression.list.issued >= oldest);
    let ignored = reports.len() - impressions.len();
    Ok(Json(Stored { accepted: reports.len(), changed: app.service.recorder.store(impressions).await?, ignored }))
}

#[derive(Serialize, ToSchema)]
pub struct Outcomes {
    #[serde(skip_serializing_if = "Option::is_none")]
    scenario: Option<String>,
    /// Over all days.
    total: Totals,
    /// Oldest first. A click or a conversion counts on the day when its list was shown.
    days: Vec<Day>,
}

#[derive(Serialize, ToSchema)]
struct Day {
    /// In UTC.
    #[schema(example = "2024-06-01")]
    day: String,
    #[serde(flatten)]
    totals: Totals,
}

async fn outcomes(app: &App, scenario: Option<&Id>) -> Result<Outcomes> {
    app.service.settle_outcomes().await?;
    let (stored, mut total, mut days) = (app.service.store.totals(scenario).await?, Totals::default(), Vec::new());
    if let Some(name) = scenario.filter(|_| stored.is_empty()) {
        app.service.read().engine.steering.scenario(name)?;
    }
    for same_day in stored.chunk_by(|a, b| a.day == b.day) {
        let mut totals = Totals::default();
        same_day.iter().for_each(|daily| totals += daily.totals);
        total += totals;
        days.push(Day { day: same_day[0].start().timestamp().strftime("%F").to_string(), totals });
    }
    Ok(Outcomes { scenario: scenario.map(Id::to_string), total, days })
}

/// What came of one scenario's lists, by day
#[utoipa::path(get, path = "/scenarios/{name}/outcomes", tag = "outcomes", params(("name" = String, Path, example = "some-scenario")),
    responses((status = OK, description = "The totals", body = Outcomes)))]
pub(super) async fn scenario_outcomes(
    _: ReadKey,
    State(app): State<App>,
    Ids([name]): Ids<1>,
    _: NoParams,
) -> Result<Json<Outcomes>> {
    outcomes(&app, Some(&name)).await.map(Json)
}

/// What came of all lists, by day
#[utoipa::path(get, path = "/outcomes", tag = "outcomes", responses((status = OK, description = "The totals", body = Outcomes)))]
pub(super) async fn all_outcomes(_: ReadKey, State(app): State<App>, _: NoParams) -> Result<Json<Outcomes>> {
    outcomes(&app, None).await.map(Json)
}
