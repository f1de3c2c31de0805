//! The routes that take rows: one object, an array, JSON Lines or CSV.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{Edit, Id, Interaction, Invalid, Rating, SHARES_LIKES, Time, WireId, WireTime, quoted},
    formats::{Content, Rules, Table, read_upload},
    http::{
        App, Error, Result,
        access::{Caller, WriteKey, Writer},
        extract::{NoParams, Upload},
    },
    outcomes::ListId,
    service::Receipt,
};

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"accepted": 2, "changed": 1, "ignored": 0}))]
pub struct Stored {
    /// The rows in the request.
    pub accepted: usize,
    /// Those that were new or different. A repeat or an older rating changes nothing.
    pub changed: usize,
    /// Those left out because they would undo the deletion of their row, their item or their user.
    pub ignored: usize,
}

impl App {
    /// Stores edits on behalf of a caller.
    pub(in crate::http) async fn write(&self, caller: &Caller, mut edits: Vec<Edit>) -> Result<Receipt> {
        if let Caller::User(token) = caller {
            self.access.charge(&token.user, edits.len())?;
            edits.iter().zip(1..).try_for_each(|(edit, row)| self.check_token_may(caller, edit, row))?;
            let adds_rows = edits.iter().any(|edit| matches!(edit, Edit::Rate(_) | Edit::Interact(_) | Edit::Trust(_)));
            edits.splice(..0, adds_rows.then(|| self.readmission(caller)).flatten());
        }
        for (edit, row) in edits.iter().zip(1..) {
            if let Edit::Interact(Interaction { user, recommendation: Some(id), .. }) = edit {
                self.list_id(id, user).map_err(|error| error.at(format_args!("row {row}")))?;
            }
        }
        Ok(self.service.write(edits).await?)
    }

    /// A token from after its user's deletion proves that its write is no late retry.
    pub(super) fn readmission(&self, caller: &Caller) -> Option<Edit> {
        let Caller::User(token) = caller else { return None };
        self.service.read().engine.state.erased_at(&token.user)?;
        Some(Edit::Readmit { user: token.user.clone(), issued: token.issued? })
    }

    /// Refuses an id that was not issued to this user, under any of their ids.
    pub(super) fn list_id(&self, text: &str, user: &Id) -> Result<ListId, Invalid> {
        let engine = &self.service.read().engine;
        engine.signer.check(text, engine.state.ids_of(engine.state.owner(user)))
    }

    /// A token may change only its own rows, on items that it could be shown and users who share their likes.
    fn check_token_may(&self, caller: &Caller, edit: &Edit, row: usize) -> Result<()> {
        let state = &self.service.read().engine.state;
        let forbidden = |rule: String| Error::new("forbidden", format!("row {row}: a token may {rule}"));
        let is_merged = caller.user().is_some_and(|user| state.owner(user) != user);
        match edit {
            Edit::Rate(Rating { user, item, .. }) | Edit::Interact(Interaction { user, item, .. }) => {
                caller.act_as(user)?;
                let is_available = state.find_item(item).is_some_and(|item| state.available()[item.get()]);
                is_available.ok_or_else(|| {
                    forbidden(format!("use only available items, and {} is not one", quoted(item.as_str())))
                })
            }
            Edit::Trust(edge) => {
                caller.act_as(&edge.truster)?;
                // The refusal is the same for everyone, so that it does not tell who exists.
                let shares =
                    state.find_user(&edge.trustee).is_some_and(|user| state.user(user).attributes.shares_likes());
                shares.ok_or_else(|| forbidden(format!("trust only users whose {SHARES_LIKES} is true")))
            }
            Edit::Unrate { .. } | Edit::Uninteract { .. } | Edit::Untrust { .. } if is_merged => {
                Err(forbidden("delete nothing once its id has been merged into another user".into()))
            }
            Edit::Unrate { user, .. } | Edit::Uninteract { user, .. } => caller.act_as(user),
            Edit::Untrust { truster, trustee } => caller.act_as(truster).or_else(|_| caller.act_as(trustee)),
            _ => Err(Error::new("forbidden", "this needs at least the write key")),
        }
    }
}

async fn store(app: &App, caller: &Caller, content: Content, upload: Upload) -> Result<Json<Stored>> {
    let size = upload.bytes.len();
    let mut table = app.compute(size, || Table::upload(&upload.bytes, upload.format, content, app.limits())).await?;
    if let Some(entity) = content.entity() {
        table.adopt_types(&app.service.store.attribute_types(entity, &table.untyped_attributes()).await?);
    }
    let products = &if table.needs_products() { app.service.store.products().await? } else { Default::default() };
    let (scale, kinds) = {
        let state = &app.service.read().engine.state;
        (state.scale, state.kinds.clone())
    };
    let rules = Rules { limits: app.limits(), kinds: &kinds, products, scale, now: Time::now() };
    let edits = app.compute(size, || read_upload(&table, &rules)).await?;
    let accepted = edits.len();
    let Receipt { changed, ignored } = app.write(caller, edits).await?;
    Ok(Json(Stored { accepted, changed, ignored }))
}

/// Declares a route with the schema of its rows. `formats` reads the rows, so these types only describe them.
macro_rules! upload {
    ($(#[doc = $doc:literal])* $name:ident, $path:literal, $who:ident, $content:ident, $body:ident, $csv:literal, $(#[$example:meta])* $row:ident { $($fields:tt)* }) => {
        #[derive(ToSchema)]
        #[allow(dead_code)]
        $(#[$example])*
        struct $row { $($fields)* }

        /// One row or many. A batch is stored whole or not at all.
        #[derive(ToSchema)]
        #[serde(untagged)]
        #[allow(dead_code)]
        enum $body {
            One($row),
            Many(Vec<$row>),
        }

        $(#[doc = $doc])*
        #[utoipa::path(post, path = $path, tag = "data",
            request_body(content(($body = "application/json"), (String = "application/x-ndjson"), (String = "text/csv", example = $csv))),
            responses((status = OK, description = "Committed, and reflected in this replica's next answer", body = Stored)))]
        pub(super) async fn $name($who(caller): $who, State(app): State<App>, _: NoParams, upload: Upload) -> Result<Json<Stored>> {
            store(&app, &caller, Content::$content, upload).await
        }
    };
}

upload!(
    /// Store ratings
    ///
    /// There is one rating per user and item, and the later timestamp wins. It creates the users and items that it names.
    post_ratings, "/ratings", Writer, Ratings, RatingRows, "user,item,rating\nexample-user,example-item,4.5\n",
    #[schema(example = json!({"user": "example-user", "item": "example-item", "rating": 4.5}))]
    RatingRow { user: WireId, item: WireId, rating: f64, timestamp: Option<WireTime> }
);

upload!(
    /// Store views, purchases and dismissals
    ///
    /// They shape lists at once, and never count as ratings. Every event is kept: the same user, item, kind and time is the
    /// same event, and an undated one within a minute of an equal one is a retry. A negative `quantity` is a return, and
    /// `value` is the line's revenue. `recommendation` is the id of the list that led to the event.
    post_interactions, "/interactions", Writer, Interactions, InteractionRows, "user,item,kind\nexample-user,example-item,purchase\n",
    #[schema(example = json!({"user": "example-user", "item": "example-item", "kind": "purchase", "quantity": 2, "value": 19.8}))]
    InteractionRow { user: WireId, item: WireId, kind: String, timestamp: Option<WireTime>, quantity: Option<f64>, value: Option<f64>, recommendation: Option<String> }
);

upload!(
    /// Store trust edges
    ///
    /// The weight is above 0 and at most 1, and 1 if left out. A token may trust only users whose `shares_likes` is true.
    post_trust, "/trust", Writer, Trust, EdgeRows, "truster,trustee\nexample-user,example-friend\n",
    #[schema(example = json!({"truster": "example-user", "trustee": "example-friend", "weight": 0.5}))]
    EdgeRow { truster: WireId, trustee: WireId, weight: Option<f64> }
);

upload!(
    /// Create items, or merge attributes into them
    ///
    /// Null removes an attribute. The words of `title` and `description` and the numbers of `embedding` make
    /// items alike, and `available: false` keeps an item out of lists.
    post_items, "/items", WriteKey, Items, ItemRows, "item,title,genres\nexample-item,The Paper Comet,Sci-Fi|Drama\n",
    #[schema(example = json!({"item": "example-item", "attributes": {"title": "The Paper Comet", "genres": ["Sci-Fi"]}}))]
    ItemRow { item: WireId, attributes: Option<std::collections::BTreeMap<String, serde_json::Value>> }
);

upload!(
    /// Create users, or merge attributes into them
    post_users, "/users", WriteKey, Users, UserRows, "user,club\nexample-user,Drama\n",
    #[schema(example = json!({"user": "example-user", "attributes": {"club": "Drama"}}))]
    UserRow { user: WireId, attributes: Option<std::collections::BTreeMap<String, serde_json::Value>> }
);
