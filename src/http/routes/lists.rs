//! The routes that give lists.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{list_items::List, listing::Listing};
use crate::{
    domain::{AttributeMap, Attributes, Id, Invalid, Kind, Kinds, Limits, Patch, WireId, WireTime},
    engine::Engine,
    http::{
        App, Error, Result,
        access::{ReadKey, Reader},
        extract::{Body, Bounded, Ids, NoParams, Params},
    },
    math::Top,
    recommend::Likeness,
    state::{Visitor, VisitorEvent},
    steering::{Parameters, each, length, with_parameters},
};

/// A user's top items
///
/// An unknown user gets a fallback, and `basis` says so.
#[utoipa::path(get, path = "/recommend/{user}", tag = "lists", params(("user" = String, Path, example = "some-user"), Parameters),
    responses((status = OK, description = "The list", body = List)))]
pub(super) async fn recommend(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Params(parameters): Params<Parameters>,
) -> Result<List> {
    Listing { parameters, user: Some(user), ..Listing::default() }.answer_and_count(&app, &caller).await
}

with_parameters!(
    /// The parameters of a list, and whom it is for.
    #[schema(example = json!({"n": 5, "interactions": [{"item": "some-item"}]}))]
    RecommendRequest {
        /// Left out for a visitor.
        user: Option<WireId>,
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
        #[param(value_type = Option<Object>)]
        user_attributes: Option<AttributeMap>,
    }
);

impl Bounded for Parameters {
    fn most_values(limits: &Limits) -> usize {
        // Enough for three full lists of ids and one of ratings. The other lists share it.
        limits.candidates.saturating_mul(6).saturating_add(limits.filters)
    }
}

impl Bounded for RecommendRequest {
    fn most_values(limits: &Limits) -> usize {
        Parameters::most_values(limits).saturating_add(limits.attribute_values.saturating_mul(3))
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

/// A list for a user or a visitor, from a body
///
/// The visitor's rows are not stored.
#[utoipa::path(post, path = "/recommend", tag = "lists", request_body = RecommendRequest, responses((status = OK, description = "The list", body = List)))]
pub(super) async fn recommend_from_body(
    Reader(caller): Reader,
    State(app): State<App>,
    _: NoParams,
    Body(mut request): Body<RecommendRequest>,
) -> Result<List> {
    let (limits, scale) = (app.limits(), app.service.read().engine.state.scale);
    let (kinds, parameters) = (app.service.read().engine.state.kinds.clone(), request.laid_over(Parameters::default()));
    caller.check_sees(&app.access, request.user_attributes.iter().flat_map(|map| map.keys()).map(String::as_str))?;
    let attributes = request.user_attributes.map(|map| Attributes::default().merged(&Patch::new(map, limits)?, limits));
    let visitor = Visitor {
        ratings: each(limits, "ratings", &request.ratings, |given| {
            Ok((given.item.check(limits)?, scale.check(given.rating)?))
        })?,
        seeds: each(limits, "seed_items", &request.seed_items, |id| id.check(limits))?,
        events: each(limits, "interactions", &request.interactions, |event| event.check(limits, &kinds))?,
        attributes: attributes.transpose()?,
    };
    let user = request.user.map(|user| user.check(limits)).transpose()?;
    Listing { parameters, user, visitor, ..Listing::default() }.answer_and_count(&app, &caller).await
}

with_parameters!(ViewerParams {
    /// Who will see the list. What they have rated, bought or dismissed is left out.
    user: Option<String>,
    /// Only for similar items.
    method: Option<Likeness>,
});

impl ViewerParams {
    fn listing(mut self, app: &App, like: Option<(Id, Likeness)>) -> Result<Listing> {
        if self.method.is_some() {
            return Err(Error::new("invalid_parameter", "method is a parameter of /items/{item}/similar alone"));
        }
        let user = self.user.as_ref().map(|user| Id::new(user, app.limits())).transpose()?;
        Ok(Listing {
            parameters: self.laid_over(Parameters::default()),
            user,
            is_popular: like.is_none(),
            like,
            ..Listing::default()
        })
    }
}

/// What is popular now
///
/// With `window=7d&kind=purchase` it is this week's bestsellers, and with `rising=true` what is catching on. With
/// `max_per=NAME:1` it is a varied list to ask a newcomer about.
#[utoipa::path(get, path = "/popular", tag = "lists", params(ViewerParams), responses((status = OK, description = "The list", body = List)))]
pub(super) async fn popular(
    Reader(caller): Reader,
    State(app): State<App>,
    Params(params): Params<ViewerParams>,
) -> Result<List> {
    params.listing(&app, None)?.answer(&app, &caller).await
}

/// Items like this one
#[utoipa::path(get, path = "/items/{item}/similar", tag = "lists", params(("item" = String, Path, example = "some-item"), ViewerParams),
    responses((status = OK, description = "The list", body = List)))]
pub(super) async fn similar_items(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([item]): Ids<1>,
    Params(mut params): Params<ViewerParams>,
) -> Result<List> {
    let like = Some((item, params.method.take().unwrap_or_default()));
    params.listing(&app, like)?.answer_and_count(&app, &caller).await
}

/// What is bought together with this item
///
/// It goes by baskets and sessions, corrected for popularity. Similar items follow where those run out.
#[utoipa::path(get, path = "/items/{item}/together", tag = "lists", params(("item" = String, Path, example = "some-item"), ViewerParams),
    responses((status = OK, description = "The list", body = List)))]
pub(super) async fn together(
    Reader(caller): Reader,
    State(app): State<App>,
    Ids([item]): Ids<1>,
    Params(params): Params<ViewerParams>,
) -> Result<List> {
    params.listing(&app, Some((item, Likeness::Together)))?.answer_and_count(&app, &caller).await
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
#[utoipa::path(get, path = "/users/{user}/similar", tag = "lists", params(("user" = String, Path, example = "some-user"), Paging),
    responses((status = OK, description = "The users", body = SimilarUsers)))]
pub(super) async fn similar_users(
    _: ReadKey,
    State(app): State<App>,
    Ids([id]): Ids<1>,
    Params(paging): Params<Paging>,
) -> Result<Json<SimilarUsers>> {
    let (n, offset) = (length(app.limits(), paging.n, 10)?, paging.offset.unwrap_or(0));
    let search = || {
        let (mut nearest, mut next, mut model_version) = (Top::new(n.saturating_add(offset), Id::cmp), Some(0), None);
        while let Some(first) = next {
            (next, model_version) = app.service.read_at_length(|live| {
                let Engine { state, ratings, .. } = &live.engine;
                let user = state.find_owner(&id).ok_or_else(|| Error::not_found("user", &id))?;
                Ok::<_, Error>((ratings.offer_similar_users(state, user, first, &mut nearest), live.ratings_version))
            })?;
        }
        let page = nearest.finish().into_iter().skip(offset);
        let users = page.map(|(score, user)| SimilarUser { user: user.to_string(), score }).collect();
        Ok(Json(SimilarUsers { user: id.to_string(), model_version, users }))
    };
    app.at_length(search).await
}
