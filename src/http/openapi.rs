//! The parts of the OpenAPI document that all routes share.

use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};

use super::error::ErrorBody;
use crate::{
    models::ModelName,
    recommend::{Likeness, RankBy},
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Tastemaker", description = "Lists and predicted ratings from your ratings, trust edges and attributes.\n\n\
        Examples that read use ids from this store, after Authorize if it has keys. Examples that write use made-up ids, and do store them."),
    components(schemas(ErrorBody, ModelName, RankBy, Likeness)),
    security(("bearer" = []), ()),
    tags(
        (name = "lists", description = "What to show someone"),
        (name = "predictions", description = "What they would rate an item"),
        (name = "data", description = "Ratings, interactions, trust, items and users"),
        (name = "steering", description = "The parameters for each place on a site"),
        (name = "outcomes", description = "Impressions, their totals, and experiments"),
        (name = "operations", description = "Training, versions and health"),
    )
)]
pub struct Document;

/// Adds how callers prove who they are, and the errors that every route may give.
pub fn completed(mut spec: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = HttpBuilder::new()
        .scheme(HttpAuthScheme::Bearer)
        .description(Some("A key or a user token. A server with no key set needs neither."));
    spec.components.get_or_insert_default().add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
    for path in spec.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            for (status, meaning) in [
                ("4XX", "The request was refused, and nothing was stored"),
                ("5XX", "The request is safe to repeat after Retry-After"),
            ] {
                let response = ResponseBuilder::new()
                    .description(meaning)
                    .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorBody"))));
                operation.responses.responses.insert(status.into(), response.build().into());
            }
        }
    }
    spec
}
