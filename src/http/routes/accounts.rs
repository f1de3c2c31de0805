//! The routes that merge a visitor into their account, and hand a user all that is stored about them.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rows::{Follower, StoredEdge, StoredInteraction, StoredRating};
use crate::{
    domain::{AttributeMap, Edit, Id, Limits, WireId},
    http::{
        App, Error, Result,
        access::{Reader, Writer},
        extract::{Body, Bounded, Ids, NoParams},
    },
    outcomes::Participant,
    store::PersonalData,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"from": "example-visitor"}))]
pub struct MergeRequest {
    /// The id whose rows move.
    from: WireId,
    /// A token of that id. A caller with a token needs it, as proof that both ids are theirs.
    token: Option<String>,
}

impl Bounded for MergeRequest {
    fn most_values(_: &Limits) -> usize {
        2
    }
}

#[derive(Serialize, ToSchema)]
pub struct Merged {
    user: String,
    from: String,
    /// False if it had been done before.
    changed: bool,
}

/// Merge a visitor into this user
///
/// The visitor's rows move here, all or none, and later writes to their id follow. It is safe to repeat, and cannot be undone.
#[utoipa::path(post, path = "/users/{user}/merge", tag = "data", params(("user" = String, Path, example = "example-user")), request_body = MergeRequest,
    responses((status = OK, description = "They are one user", body = Merged)))]
pub(super) async fn merge(
    Writer(caller): Writer,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    _: NoParams,
    Body(body): Body<MergeRequest>,
) -> Result<Json<Merged>> {
    let from = body.from.check(app.limits())?;
    caller.act_as(&user)?;
    if from == user {
        return Err(Error::new("invalid_body", "a user cannot be merged into themselves"));
    }
    if caller.user().is_some() {
        app.access.charge(&user, 1)?;
        let is_proven = app.token(&body.token.unwrap_or_default()).await.is_ok_and(|token| token.user == from);
        let is_account = *app.service.read().engine.state.owner(&user) == user;
        (is_proven && is_account).ok_or_else(|| {
            Error::new(
                "forbidden",
                "a token may merge only into its own account, and only with the other id's token as \"token\"",
            )
        })?;
    }
    // The visitor's last impressions decide which variants the user keeps.
    app.service.recorder.flush().await?;
    let edits = app.readmission(&caller).into_iter().chain([Edit::Merge { from: from.clone(), into: user.clone() }]);
    let receipt = app.service.write(edits.collect()).await?;
    if receipt.ignored > 0 {
        return Err(Error::new(
            "conflict",
            "one of the two was deleted lately: create them anew with PUT /users/{user} first",
        ));
    }
    Ok(Json(Merged { user: user.to_string(), from: from.to_string(), changed: receipt.changed > 0 }))
}

#[derive(Serialize, ToSchema)]
pub struct UserExport {
    user: String,
    #[schema(value_type = Object)]
    attributes: AttributeMap,
    /// The ids that were merged into this one.
    #[schema(value_type = Vec<String>)]
    merged: Vec<Id>,
    ratings: Vec<StoredRating>,
    interactions: Vec<StoredInteraction>,
    trust: Vec<StoredEdge>,
    followers: Vec<Follower>,
    /// What is remembered of deleted rows, so that they do not come back.
    deletions: Vec<Deletion>,
    impressions: Vec<StoredImpression>,
    /// Their clicks and conversions that were credited to a list.
    credits: Vec<StoredCredit>,
    experiments: Vec<Participation>,
}

#[derive(Serialize, ToSchema)]
struct Deletion {
    /// `ratings`, `interactions` or `trust`.
    from: String,
    /// The item, or the trusted user.
    id: String,
    timestamp: String,
}

#[derive(Serialize, ToSchema)]
struct StoredImpression {
    scenario: Option<String>,
    timestamp: String,
    items: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct StoredCredit {
    item: String,
    /// `click` or `conversion`.
    counted_as: &'static str,
    scenario: Option<String>,
    shown_at: String,
}

#[derive(Serialize, ToSchema)]
struct Participation {
    experiment: String,
    variant: String,
    since: String,
}

/// Everything that is stored about a user
#[utoipa::path(get, path = "/users/{user}/export", tag = "data", params(("user" = String, Path, example = "some-user")),
    responses((status = OK, description = "All of it", body = UserExport)))]
pub(super) async fn export(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([named]): Ids<1>,
    _: NoParams,
) -> Result<Json<UserExport>> {
    let user = caller.reading(&app.service.read().engine.state, &named)?;
    app.service.recorder.flush().await?;
    let data = app.service.store.personal_data(&user).await?;
    if data == PersonalData::default() && caller.user().is_none() {
        return Err(Error::not_found("user", &named));
    }
    let (trust, followers): (Vec<_>, Vec<_>) = data.edges.into_iter().partition(|edge| edge.truster == user);
    let steering = &app.service.read().engine.steering;
    let participation = |Participant { assignment, since, .. }| {
        let (name, experiment) =
            steering.experiments.iter().find(|(_, experiment)| experiment.run == assignment.run)?;
        let variant = experiment.design.variants.get(usize::from(assignment.variant))?.name.clone();
        Some(Participation { experiment: name.to_string(), variant, since: since.to_string() })
    };
    let named = |scenario: String| (!scenario.is_empty()).then_some(scenario);
    let impressions = data.impressions.into_iter().map(|(scenario, time, items)| StoredImpression {
        scenario: named(scenario),
        timestamp: time.to_string(),
        items: items.split('\n').map(String::from).collect(),
    });
    let credits = data.credits.into_iter().map(|(item, is_click, scenario, time)| StoredCredit {
        item,
        counted_as: if is_click { "click" } else { "conversion" },
        scenario: named(scenario),
        shown_at: time.to_string(),
    });
    Ok(Json(UserExport {
        user: user.to_string(),
        attributes: data.attributes.unwrap_or_default().to_map(),
        merged: data.merged,
        ratings: data.ratings.into_iter().map(Into::into).collect(),
        interactions: data.interactions.into_iter().map(Into::into).collect(),
        trust: trust.into_iter().map(Into::into).collect(),
        followers: followers.into_iter().map(Into::into).collect(),
        deletions: data
            .removals
            .into_iter()
            .map(|(id, from, time)| Deletion { from, id, timestamp: time.to_string() })
            .collect(),
        impressions: impressions.collect(),
        credits: credits.collect(),
        experiments: data.experiments.into_iter().filter_map(participation).collect(),
    }))
}
