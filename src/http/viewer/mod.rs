//! Serves the OpenAPI document with examples that work on this store, and the page that shows it.
//!
//! Examples that read name `some-user` and the like, which stand for real ids. Those that write name `example-user`,
//! so that trying one harms no real row.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, header},
    response::Html,
    routing::get,
};
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use utoipa_swagger_ui::SwaggerUi;

use super::{
    App, Result,
    access::{ReadKey, Role},
    dashboard::{self, asset},
};
use crate::{dataset::ItemIx, domain::Id, service::Live};

/// Items in which to look for one that has rows. Those with the most come first after a load.
const ITEMS_TRIED: usize = 1000;

pub fn router(spec: OpenApi) -> Router<App> {
    let spec = Arc::new(json!(spec));
    let document = async move |State(app): State<App>, headers: HeaderMap, key: Result<ReadKey>| {
        let may_read = key.is_ok() || dashboard::session_role(&app, &headers) >= Some(Role::Read);
        let text = with_examples(&spec, may_read.then(|| app.service.read()).as_deref());
        ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], text)
    };
    let page = get(async || Html(include_str!("page.html")));
    Router::from(SwaggerUi::new("/docs/swagger"))
        .route("/openapi.json", get(document))
        .route("/docs", page.clone())
        .route("/docs/", page)
        .route("/docs/viewer.js", asset("text/javascript", include_str!("viewer.js")))
        .route("/docs/viewer.css", asset("text/css", include_str!("viewer.css")))
}

/// `live` is missing for someone who may not know the store's ids.
fn with_examples(spec: &Value, live: Option<&Live>) -> String {
    let mut spec = spec.clone();
    if let Some(Live { engine, version, .. }) = live {
        let highest = engine.state.scale.high();
        for (pointer, example) in [
            ("/paths/~1versions~1{version}/get/parameters/0/example", json!(version.unwrap_or(1))),
            ("/components/schemas/RatingRow/example/rating", json!(highest)),
            (
                "/paths/~1ratings/post/requestBody/content/text~1csv/example",
                json!(format!("user,item,rating\nexample-user,example-item,{highest}\n")),
            ),
        ] {
            spec.pointer_mut(pointer).map(|place| std::mem::replace(place, example));
        }
    }
    let ids = live.map(real_ids).unwrap_or_default();
    ["user", "item", "scenario", "experiment"].into_iter().zip(ids).fold(spec.to_string(), |text, (thing, id)| {
        let id = id.map_or_else(|| format!("example-{thing}"), Id::to_string);
        text.replace(&format!("\"some-{thing}\""), &json!(id).to_string())
    })
}

fn real_ids(Live { engine, .. }: &Live) -> [Option<&Id>; 4] {
    let (state, steering) = (&engine.state, &engine.steering);
    let items = (0..state.item_slots() as u32).map(ItemIx).filter(|item| state.available()[item.get()]);
    let item = items.take(ITEMS_TRIED).max_by_key(|&item| state.item(item).users());
    [
        state.users().next().map(|user| state.user_id(user)),
        item.map(|item| state.item_id(item)),
        steering.scenarios.keys().next(),
        steering.experiments.keys().next(),
    ]
}
