//! The routes that give lists.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::listing::{List, Listing, filter, ids, length};
use crate::{
    domain::{AttributeMap, Attributes, Id, Invalid, Kind, Kinds, Limits, Patch},
    engine::Engine,
    http::{
        App, Error, Result,
        access::{ReadKey, Reader},
        extract::{Body, Bounded, Ids, NoParams, Params, WireId, WireTime},
    },
    models::ModelName,
    recommend::{Filter, Likeness, RankBy, Repeats, Request},
    service::Live,
    state::{Visitor, VisitorEvent},
};

/// Declares query parameters that start with those of every list. Serde cannot flatten and still refuse unknown ones.
macro_rules! list_params {
    ($name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            /// How many items, 10 unless given. If that many qualify, that many come back.
            #[param(minimum = 1, example = 10)]
            n: Option<usize>,
            /// How many to pass over, for paging.
            offset: Option<usize>,
            /// `name:value` or `name:low..high`. An item needs one of those on each attribute.
            #[serde(default)]
            #[param(required = false, example = json!(["genres:Action", "year:1990..1999"]))]
            with: Vec<String>,
            /// An item must match none of these.
            #[serde(default)]
            #[param(required = false)]
            without: Vec<String>,
            /// `name:count`: the most items that may share a value of the attribute, over all pages.
            #[serde(default)]
            #[param(required = false)]
            max_per: Vec<String>,
            /// Items to leave out.
            #[serde(default)]
            #[param(required = false)]
            exclude: Vec<String>,
            /// Attributes to include with each item, or `true` for all.
            #[serde(default)]
            #[param(required = false)]
            attributes: Vec<String>,
            $($(#[$doc])* $field: $type,)*
        }

        impl $name {
            fn listing(&self, limits: &Limits, request: Request) -> Result<Listing, Invalid> {
                let exclude = ids(limits, "exclude", &self.exclude, |text| Id::new(text, limits))?;
                let filter = filter(limits, [&self.with, &self.without, &self.max_per], exclude)?;
                let request = Request { offset: self.offset.unwrap_or(0), filter, ..request };
                Ok(Listing { request, n: self.n, at: None, attributes: self.attributes.clone() })
            }
        }
    };
}

list_params!(RecommendParams {
    /// Keep what the user has rated, bought or dismissed.
    include_seen: Option<bool>,
    repeats: Option<Repeats>,
    /// The time to answer for: RFC 3339, a date, or Unix seconds or milliseconds. Left out, it is now.
    at: Option<String>,
    /// Give the reasons for each item.
    explain: Option<bool>,
    /// Whose predicted ratings to use.
    model: Option<ModelName>,
    rank_by: Option<RankBy>,
});

list_params!(PopularParams {});

list_params!(SimilarParams {
    /// Leave out what this user has seen.
    user: Option<String>,
    method: Option<Likeness>,
});

/// A user's top items
///
/// An unknown user gets a fallback, and `basis` says so.
#[utoipa::path(get, path = "/recommend/{user}", tag = "lists", params(("user" = String, Path, example = "42"), RecommendParams),
    responses((status = OK, description = "The list", body = List)))]
pub async fn recommend(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(params): Params<RecommendParams>,
) -> Result<Json<List>> {
    let request = Request {
        user: Some(user),
        include_seen: params.include_seen.unwrap_or_default(),
        repeats: params.repeats.unwrap_or_default(),
        explain: params.explain.unwrap_or_default(),
        model: params.model.unwrap_or_default(),
        rank_by: params.rank_by.unwrap_or_default(),
        ..Request::default()
    };
    let at = params.at.as_ref().map(|at| at.parse().map_err(|error: Invalid| error.at("at"))).transpose()?;
    Listing { at, ..params.listing(app.limits(), request)? }.answer_and_count(&app, &caller).await.map(Json)
}

/// The fields that are also parameters of `GET /recommend/{user}` mean the same here.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"n": 5, "ratings": [{"item": "1", "rating": 5}], "with": ["genres:Action"]}))]
pub struct RecommendRequest {
    /// Left out for a visitor.
    user: Option<WireId>,
    /// Rank only these.
    candidates: Option<Vec<WireId>>,
    /// Ratings to take into account for this list alone.
    #[serde(default)]
    ratings: Vec<VisitorRating>,
    /// What the visitor has just done, oldest first.
    #[serde(default)]
    interactions: Vec<VisitorInteraction>,
    /// Items that the visitor is interested in.
    #[serde(default)]
    seed_items: Vec<WireId>,
    #[schema(value_type = Option<Object>)]
    user_attributes: Option<AttributeMap>,
    #[schema(minimum = 1)]
    n: Option<usize>,
    offset: Option<usize>,
    #[serde(default)]
    with: Vec<String>,
    #[serde(default)]
    without: Vec<String>,
    #[serde(default)]
    max_per: Vec<String>,
    #[serde(default)]
    exclude: Vec<WireId>,
    attributes: Option<Wanted>,
    #[serde(default)]
    include_seen: bool,
    repeats: Option<Repeats>,
    at: Option<WireTime>,
    #[serde(default)]
    explain: bool,
    model: Option<ModelName>,
    rank_by: Option<RankBy>,
}

impl Bounded for RecommendRequest {
    fn most_values(limits: &Limits) -> usize {
        // Enough for three full lists of ids and one of ratings. Interactions share it.
        let lists = limits.candidates.saturating_mul(6).saturating_add(limits.filters);
        lists.saturating_add(limits.attribute_values.saturating_mul(3))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct VisitorRating {
    item: WireId,
    rating: f64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct VisitorInteraction {
    item: WireId,
    /// `view` unless given.
    kind: Option<String>,
    /// Left out, it came just before the next one.
    timestamp: Option<WireTime>,
    /// Below zero for a return.
    quantity: Option<f64>,
    /// Accepted, so that an event can be sent as it would be posted.
    #[expect(dead_code)]
    value: Option<f64>,
}

impl VisitorInteraction {
    fn check(&self, limits: &Limits, kinds: &Kinds) -> Result<VisitorEvent, Invalid> {
        let kind = kinds.get(&kinds.check(self.kind.as_deref().unwrap_or("view"))?).unwrap_or(Kind::VIEW);
        Ok(VisitorEvent {
            item: self.item.check(limits)?,
            kind: if self.quantity.is_some_and(|quantity| quantity < 0.0) { kind.returned() } else { kind },
            time: self.timestamp.as_ref().map(WireTime::check).transpose()?,
        })
    }
}

/// All attributes, or those named.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "true, false or a list of names")]
enum Wanted {
    All(bool),
    Named(Vec<String>),
}

/// A list for a user or a visitor, from a body
///
/// It stores nothing.
#[utoipa::path(post, path = "/recommend", tag = "lists", request_body = RecommendRequest, responses((status = OK, description = "The list", body = List)))]
pub async fn recommend_from_body(
    Reader(caller): Reader,
    State(app): State<App>,
    _: NoParams,
    Body(request): Body<RecommendRequest>,
) -> Result<Json<List>> {
    let (limits, scale) = (app.limits(), app.service.read().engine.state.scale);
    let kinds = app.service.read().engine.state.kinds.clone();
    let checked = |parameter, given: &[WireId]| ids(limits, parameter, given, |id| id.check(limits));
    let rated = ids(limits, "ratings", &request.ratings, |rating| rating.item.check(limits))?;
    let values = request.ratings.iter().map(|rating| scale.check(rating.rating).map_err(|error| error.at("ratings")));
    caller.check_sees(&app.access, request.user_attributes.iter().flat_map(|map| map.keys()).map(String::as_str))?;
    let attributes = request.user_attributes.map(|map| Attributes::default().merged(&Patch::new(map, limits)?, limits));
    let asked = Request {
        user: request.user.map(|user| user.check(limits)).transpose()?,
        visitor: Visitor {
            ratings: rated.into_iter().zip(values.collect::<Result<Vec<_>, _>>()?).collect(),
            seeds: checked("seed_items", &request.seed_items)?,
            events: ids(limits, "interactions", &request.interactions, |event| event.check(limits, &kinds))?,
            attributes: attributes.transpose()?,
        },
        offset: request.offset.unwrap_or(0),
        filter: Filter {
            candidates: request.candidates.map(|given| checked("candidates", &given)).transpose()?,
            ..filter(
                limits,
                [&request.with, &request.without, &request.max_per],
                checked("exclude", &request.exclude)?,
            )?
        },
        include_seen: request.include_seen,
        repeats: request.repeats.unwrap_or_default(),
        explain: request.explain,
        model: request.model.unwrap_or_default(),
        rank_by: request.rank_by.unwrap_or_default(),
        ..Request::default()
    };
    let attributes = match request.attributes.unwrap_or(Wanted::All(false)) {
        Wanted::All(all) => vec![all.to_string()],
        Wanted::Named(names) => names,
    };
    let at = request.at.map(|at| at.check().map_err(|error| error.at("at"))).transpose()?;
    Listing { request: asked, n: request.n, at, attributes }.answer_and_count(&app, &caller).await.map(Json)
}

/// What is popular now
///
/// With `max_per=genres:1` it is a varied list to ask a newcomer about.
#[utoipa::path(get, path = "/popular", tag = "lists", params(PopularParams), responses((status = OK, description = "The list", body = List)))]
pub async fn popular(
    Reader(caller): Reader,
    State(app): State<App>,
    Params(params): Params<PopularParams>,
) -> Result<Json<List>> {
    params.listing(app.limits(), Request::default())?.answer(&app, &caller).await.map(Json)
}

/// Items like this one
#[utoipa::path(get, path = "/items/{item}/similar", tag = "lists", params(("item" = String, Path, example = "1"), SimilarParams),
    responses((status = OK, description = "The list", body = List)))]
pub async fn similar_items(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([item]): Ids<1>,
    Params(params): Params<SimilarParams>,
) -> Result<Json<List>> {
    let user = params.user.as_ref().map(|user| Id::new(user, app.limits())).transpose()?;
    let request = Request { user, like: Some((item, params.method.unwrap_or_default())), ..Request::default() };
    params.listing(app.limits(), request)?.answer_and_count(&app, &caller).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many users, 10 unless given.
    #[param(minimum = 1)]
    n: Option<usize>,
    offset: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct SimilarUsers {
    user: String,
    #[schema(required)]
    model_version: Option<i64>,
    users: Vec<SimilarUser>,
}

#[derive(Serialize, ToSchema)]
struct SimilarUser {
    user: String,
    /// The cosine of the two tastes.
    score: f32,
}

/// Users with a taste like this one's
#[utoipa::path(get, path = "/users/{user}/similar", tag = "lists", params(("user" = String, Path, example = "42"), Paging),
    responses((status = OK, description = "The users", body = SimilarUsers)))]
pub async fn similar_users(
    _: ReadKey,
    State(app): State<App>,
    Ids([id]): Ids<1>,
    Params(paging): Params<Paging>,
) -> Result<Json<SimilarUsers>> {
    let (n, offset) = (length(app.limits(), paging.n, 10)?, paging.offset.unwrap_or(0));
    let prepare = |&first: &usize| {
        app.service.read_at_length(|live| live.engine.ratings.prepare_users(&live.engine.state, first))
    };
    let nearest = |live: &Live| {
        let Engine { state, ratings, .. } = &live.engine;
        let user = state.find_user(&id).ok_or_else(|| Error::not_found("user", &id))?;
        let nearest = ratings.nearest_users(state, user, n.saturating_add(offset)).into_iter().skip(offset);
        let users =
            nearest.map(|(other, score)| SimilarUser { user: state.user_id(other).to_string(), score }).collect();
        Ok(Json(SimilarUsers { user: id.to_string(), model_version: live.ratings_version, users }))
    };
    app.at_length(|| {
        std::iter::successors(Some(0), prepare).for_each(drop);
        app.service.read_at_length(nearest)
    })
    .await
}
