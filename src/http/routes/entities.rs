//! The routes for one item or one user.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    domain::{AttributeMap, Edit, Entity, Id, Limits, Patch},
    http::{
        App, Error, Result,
        access::{Caller, ReadKey, WriteKey},
        extract::{Body, Bounded, Ids, NoParams},
    },
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"attributes": {"title": "The Paper Comet", "genres": ["Sci-Fi"], "year": 1999}}))]
pub struct Description {
    /// Names with text, numbers, booleans or lists of those.
    #[schema(value_type = std::collections::BTreeMap<String, serde_json::Value>)]
    attributes: AttributeMap,
}

impl Bounded for Description {
    fn most_values(limits: &Limits) -> usize {
        // A patch may remove as many as it adds, and each may be a list.
        limits.attribute_values.saturating_mul(3)
    }
}

/// An item or a user. Only the one id is present.
#[derive(Serialize, ToSchema)]
#[schema(example = json!({"item": "900", "attributes": {"title": "The Paper Comet"}, "ratings": 12}))]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[schema(value_type = std::collections::BTreeMap<String, serde_json::Value>)]
    attributes: AttributeMap,
    /// How many it has.
    ratings: usize,
}

fn record(app: &App, entity: Entity, id: &Id) -> Result<Json<Record>> {
    let state = &app.service.read().engine.state;
    let found = match entity {
        Entity::Item => {
            state.find_item(id).map(|item| state.item(item)).map(|item| (&item.attributes, item.raters.len()))
        }
        Entity::User => {
            state.find_owner(id).map(|user| state.user(user)).map(|user| (&user.attributes, user.ratings.len()))
        }
    };
    let (attributes, ratings) = found.ok_or_else(|| Error::not_found(entity.name(), id))?;
    let named = |kind| (entity == kind).then(|| id.to_string());
    Ok(Json(Record { item: named(Entity::Item), user: named(Entity::User), attributes: attributes.to_map(), ratings }))
}

async fn describe(
    app: &App,
    caller: &Caller,
    (entity, id): (Entity, Id),
    description: Description,
    replace: bool,
) -> Result<Json<Record>> {
    let patch = Patch::new(description.attributes, app.limits())?;
    if !replace {
        _ = record(app, entity, &id)?;
    }
    app.write(caller, vec![Edit::Describe { entity, id: id.clone(), patch, replace }]).await?;
    record(app, entity, &id)
}

/// Answers 204, or 404 if the edit found nothing to delete.
pub(super) async fn delete(app: &App, caller: &Caller, edit: Edit, missing: Error) -> Result<StatusCode> {
    if app.write(caller, vec![edit]).await?.changed > 0 { Ok(StatusCode::NO_CONTENT) } else { Err(missing) }
}

/// Declares the four routes of one kind of entity.
macro_rules! routes_of {
    ($entity:ident, $path:literal, $id:literal, $found:literal, $made_up:literal, [$get:ident, $put:ident, $patch:ident, $delete:ident], $(#[doc = $deleting:literal])*) => {
        /// Read one, with its attributes
        #[utoipa::path(get, path = $path, tag = "data", params(($id = String, Path, example = $found)), responses((status = OK, description = "As it is stored", body = Record)))]
        pub(super) async fn $get(_: ReadKey, State(app): State<App>, Ids([id]): Ids<1>, _: NoParams) -> Result<Json<Record>> {
            record(&app, Entity::$entity, &id)
        }

        /// Create one, or replace all its attributes
        #[utoipa::path(put, path = $path, tag = "data", params(($id = String, Path, example = $made_up)), request_body = Description,
            responses((status = OK, description = "As it is now stored", body = Record)))]
        pub(super) async fn $put(WriteKey(caller): WriteKey, State(app): State<App>, Ids([id]): Ids<1>, _: NoParams, Body(body): Body<Description>) -> Result<Json<Record>> {
            describe(&app, &caller, (Entity::$entity, id), body, true).await
        }

        /// Merge attributes into one that exists
        ///
        /// Null removes an attribute.
        #[utoipa::path(patch, path = $path, tag = "data", params(($id = String, Path, example = $made_up)), request_body = Description,
            responses((status = OK, description = "As it is now stored", body = Record)))]
        pub(super) async fn $patch(WriteKey(caller): WriteKey, State(app): State<App>, Ids([id]): Ids<1>, _: NoParams, Body(body): Body<Description>) -> Result<Json<Record>> {
            describe(&app, &caller, (Entity::$entity, id), body, false).await
        }

        $(#[doc = $deleting])*
        #[utoipa::path(delete, path = $path, tag = "data", params(($id = String, Path, example = $made_up)), responses((status = NO_CONTENT, description = "Deleted")))]
        pub(super) async fn $delete(WriteKey(caller): WriteKey, State(app): State<App>, Ids([id]): Ids<1>, _: NoParams) -> Result<StatusCode> {
            let missing = Error::not_found($id, &id);
            delete(&app, &caller, Edit::Delete { entity: Entity::$entity, id }, missing).await
        }
    };
}

routes_of!(
    Item, "/items/{item}", "item", "some-item", "example-item", [get_item, put_item, patch_item, delete_item],
    /// Delete an item with its ratings and interactions
    ///
    /// To take it out of lists and keep learning from its ratings, set `available` to false instead.
);

routes_of!(
    User, "/users/{user}", "user", "some-user", "example-user", [get_user, put_user, patch_user, delete_user],
    /// Delete a user with their ratings, interactions and edges
    ///
    /// A rollback, a late retry or an earlier token does not bring them back.
);
