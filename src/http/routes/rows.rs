//! The routes that page through one user's rows, or delete one row.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::entities::delete;
use crate::{
    domain::{Edge, Edit, Id, Interaction, Rating, Time, quoted},
    http::{
        App, Error, Result,
        access::{Caller, Reader, Writer},
        extract::{Ids, NoParams, Params},
    },
    steering::length,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// How many, 100 unless given.
    #[param(minimum = 1)]
    n: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl Page {
    /// Whose rows to read, the key to start after, and the page's length. A token's own user always exists for it.
    fn open(&self, app: &App, caller: &Caller, named: &Id) -> Result<(Id, String, usize)> {
        let state = &app.service.read().engine.state;
        let user = caller.reading(state, named)?;
        if matches!(caller, Caller::Key(_)) && state.find_user(&user).is_none() {
            return Err(Error::not_found("user", named));
        }
        let cursor = self.cursor.as_deref().unwrap_or_default();
        let bytes: Option<Vec<u8>> =
            (0..cursor.len()).step_by(2).map(|at| u8::from_str_radix(cursor.get(at..at + 2)?, 16).ok()).collect();
        let after = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|id| !id.contains('\0'));
        Ok((user, after.ok_or_else(|| self.bad_cursor())?, length(app.limits(), self.n, 100)?))
    }

    fn bad_cursor(&self) -> Error {
        let cursor = quoted(self.cursor.as_deref().unwrap_or_default());
        Error::new("invalid_parameter", format!("cursor {cursor} is no next_cursor"))
    }
}

/// Cuts `n + 1` rows down to `n`, and gives the cursor if that left one out.
/// It is the last row's key in hexadecimal, which needs no escaping in a URL.
fn cut<T>(rows: &mut Vec<T>, n: usize, key: impl Fn(&T) -> String) -> Option<String> {
    let cursor = (n < rows.len()).then(|| key(&rows[n - 1]).bytes().map(|byte| format!("{byte:02x}")).collect());
    rows.truncate(n);
    cursor
}

/// No id or kind holds a line end.
fn event_key(event: &Interaction) -> String {
    format!("{}\n{}\n{}", event.item, event.kind, event.time.map(|time| time.0.to_string()).unwrap_or_default())
}

fn event_of(user: &Id, key: &str) -> Option<Interaction> {
    let [item, kind, time] = Vec::from_iter(key.split('\n'))[..] else { return None };
    let time = if time.is_empty() { None } else { Some(Time(time.parse().ok()?)) };
    Some(Interaction::new(user.clone(), Id::trusted(item), kind.into(), time))
}

fn stamp(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

#[derive(Serialize, ToSchema)]
pub struct RatingPage {
    user: String,
    ratings: Vec<StoredRating>,
    /// Null on the last page.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct StoredRating {
    item: String,
    rating: f64,
    /// RFC 3339. Null for an imported rating that had no time.
    #[schema(required)]
    timestamp: Option<String>,
}

impl From<Rating> for StoredRating {
    fn from(row: Rating) -> Self {
        Self { item: row.item.to_string(), rating: row.value, timestamp: stamp(row.time) }
    }
}

/// A user's ratings, by item id
#[utoipa::path(get, path = "/users/{user}/ratings", tag = "data", params(("user" = String, Path, example = "some-user"), Page),
    responses((status = OK, description = "One page", body = RatingPage)))]
pub(super) async fn list_ratings(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(page): Params<Page>,
) -> Result<Json<RatingPage>> {
    let (user, after, n) = page.open(&app, &caller, &user)?;
    let mut rows = app.service.store.ratings_of(&user, &after, n + 1).await?;
    let next_cursor = cut(&mut rows, n, |row| row.item.to_string());
    let ratings = rows.into_iter().map(Into::into).collect();
    Ok(Json(RatingPage { user: user.to_string(), ratings, next_cursor }))
}

#[derive(Serialize, ToSchema)]
pub struct InteractionPage {
    user: String,
    interactions: Vec<StoredInteraction>,
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct StoredInteraction {
    item: String,
    kind: String,
    /// RFC 3339. Null for an imported event that had no time.
    #[schema(required)]
    timestamp: Option<String>,
    /// Below zero for a return.
    #[serde(skip_serializing_if = "Option::is_none")]
    quantity: Option<f64>,
    /// The line's revenue.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
}

impl From<Interaction> for StoredInteraction {
    fn from(Interaction { item, kind, time, quantity, value, .. }: Interaction) -> Self {
        Self { item: item.to_string(), kind: kind.into(), timestamp: stamp(time), quantity, value }
    }
}

/// A user's interactions, by item id, kind and time
#[utoipa::path(get, path = "/users/{user}/interactions", tag = "data", params(("user" = String, Path, example = "some-user"), Page),
    responses((status = OK, description = "One page", body = InteractionPage)))]
pub(super) async fn list_interactions(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(page): Params<Page>,
) -> Result<Json<InteractionPage>> {
    let (user, after, n) = page.open(&app, &caller, &user)?;
    let after = (!after.is_empty()).then(|| event_of(&user, &after).ok_or_else(|| page.bad_cursor())).transpose()?;
    let mut rows = app.service.store.interactions_of(&user, after.as_ref(), n + 1).await?;
    let next_cursor = cut(&mut rows, n, event_key);
    let interactions = rows.into_iter().map(Into::into).collect();
    Ok(Json(InteractionPage { user: user.to_string(), interactions, next_cursor }))
}

#[derive(Serialize, ToSchema)]
pub struct TrustPage {
    user: String,
    trust: Vec<StoredEdge>,
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct StoredEdge {
    trustee: String,
    weight: f64,
}

impl From<Edge> for StoredEdge {
    fn from(row: Edge) -> Self {
        Self { trustee: row.trustee.to_string(), weight: row.weight }
    }
}

/// Whom a user trusts, by id
#[utoipa::path(get, path = "/users/{user}/trust", tag = "data", params(("user" = String, Path, example = "some-user"), Page),
    responses((status = OK, description = "One page", body = TrustPage)))]
pub(super) async fn list_trust(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(page): Params<Page>,
) -> Result<Json<TrustPage>> {
    let (user, after, n) = page.open(&app, &caller, &user)?;
    let mut rows = app.service.store.edges_of(&user, &after, n + 1).await?;
    let next_cursor = cut(&mut rows, n, |row| row.trustee.to_string());
    let trust = rows.into_iter().map(Into::into).collect();
    Ok(Json(TrustPage { user: user.to_string(), trust, next_cursor }))
}

#[derive(Serialize, ToSchema)]
pub struct FollowerPage {
    user: String,
    followers: Vec<Follower>,
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Follower {
    truster: String,
    weight: f64,
}

impl From<Edge> for Follower {
    fn from(row: Edge) -> Self {
        Self { truster: row.truster.to_string(), weight: row.weight }
    }
}

/// Who trusts a user, by id
#[utoipa::path(get, path = "/users/{user}/followers", tag = "data", params(("user" = String, Path, example = "some-user"), Page),
    responses((status = OK, description = "One page", body = FollowerPage)))]
pub(super) async fn list_followers(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(page): Params<Page>,
) -> Result<Json<FollowerPage>> {
    let (user, after, n) = page.open(&app, &caller, &user)?;
    let mut rows = app.service.store.followers_of(&user, &after, n + 1).await?;
    let next_cursor = cut(&mut rows, n, |row| row.truster.to_string());
    Ok(Json(FollowerPage {
        user: user.to_string(),
        followers: rows.into_iter().map(Into::into).collect(),
        next_cursor,
    }))
}

/// Delete a rating
#[utoipa::path(delete, path = "/ratings/{user}/{item}", tag = "data", params(("user" = String, Path, example = "example-user"), ("item" = String, Path, example = "example-item")),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub(super) async fn delete_rating(
    Writer(caller): Writer,
    State(app): State<App>,
    Ids([user, item]): Ids<2>,
    _: NoParams,
) -> Result<StatusCode> {
    let missing = Error::not_found("rating by this user of item", &item);
    delete(&app, &caller, Edit::Unrate { user, item }, missing).await
}

/// Delete a user's interactions with an item, of every kind
#[utoipa::path(delete, path = "/interactions/{user}/{item}", tag = "data", params(("user" = String, Path, example = "example-user"), ("item" = String, Path, example = "example-item")),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub(super) async fn delete_interactions(
    Writer(caller): Writer,
    State(app): State<App>,
    Ids([user, item]): Ids<2>,
    _: NoParams,
) -> Result<StatusCode> {
    let missing = Error::not_found("interaction of this user with item", &item);
    delete(&app, &caller, Edit::Uninteract { user, item }, missing).await
}

/// Delete a trust edge
///
/// The token of either user may do it.
#[utoipa::path(delete, path = "/trust/{truster}/{trustee}", tag = "data", params(("truster" = String, Path, example = "example-user"), ("trustee" = String, Path, example = "example-friend")),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub(super) async fn delete_trust(
    Writer(caller): Writer,
    State(app): State<App>,
    Ids([truster, trustee]): Ids<2>,
    _: NoParams,
) -> Result<StatusCode> {
    let missing = Error::not_found("edge from this user to", &trustee);
    delete(&app, &caller, Edit::Untrust { truster, trustee }, missing).await
}
