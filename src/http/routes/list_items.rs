//! A list as it goes over the wire.

use axum::{
    body::Body,
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    dataset::{ItemIx, UserIx},
    domain::{AttributeMap, Id, TITLE},
    predict::Basis,
    recommend::{self, Listed, Placement, Reasons},
    state::State,
};

const USUAL_ITEM_BYTES: usize = 128;

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"id": "gq2Yx9vX", "user": "42", "model_version": 7, "basis": "ratings",
    "items": [{"item": "318", "title": "The Silent Orchard", "score": 0.41, "predicted_rating": 4.6}]}))]
pub struct List {
    /// For reporting what was shown, and what came of it.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    /// Given in an experiment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// Why the list is empty, or was not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    /// Whom the list is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The item that the others are similar to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// Null before the first training.
    #[schema(required)]
    pub model_version: Option<i64>,
    pub basis: Basis,
    pub items: Vec<ListItem>,
    #[serde(skip)]
    pub is_meant_to_be_personal: bool,
}

/// As `Json` would, but with room for all of it from the start.
impl IntoResponse for List {
    fn into_response(self) -> Response {
        let mut body = Vec::with_capacity(USUAL_ITEM_BYTES * (self.items.len() + 2));
        serde_json::to_writer(&mut body, &self).expect("its keys are text");
        ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], Body::from(body)).into_response()
    }
}

#[derive(Serialize, ToSchema)]
pub struct ListItem {
    #[schema(value_type = String)]
    pub item: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub title: Option<smol_str::SmolStr>,
    /// Orders the list. It is not comparable between lists.
    pub score: f32,
    /// For the list's user, or else for the average one. Null in a store without ratings.
    #[schema(required)]
    pub predicted_rating: Option<f64>,
    /// True if a pin gave it its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub pinned: bool,
    /// True if `explore` did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub explored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub attributes: Option<AttributeMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

/// The terms that raised the item's score. It tells no other user's rating.
#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// The user's own items, or those of the basket, without which its score would be lower.
    pub because_of: Vec<OwnItem>,
    /// What it has in common with the user's items.
    pub shared_attributes: Vec<SharedAttribute>,
    /// How many trusted users liked it. Left out below three, which would give a person away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_likes: Option<usize>,
    /// Trusted users who liked or bought it, of those who share their likes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub friends: Vec<Friend>,
    /// What boosts multiplied its score by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boost: Option<f32>,
    /// With `window`, `kind` or `rising`: how many users had it in the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct Friend {
    pub user: String,
    /// Their attribute `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct OwnItem {
    pub item: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Left out for an interaction or a seed item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rating: Option<f64>,
    /// The share of the score that is lost without it.
    pub contribution: f32,
}

#[derive(Serialize, ToSchema)]
pub struct SharedAttribute {
    pub name: String,
    pub value: String,
}

/// Puts items into words, for one caller.
pub struct Wording<'a> {
    pub state: &'a State,
    /// Names, where `true` stands for all.
    pub attributes: Vec<&'a str>,
    pub is_visible: &'a dyn Fn(&str) -> bool,
}

impl Wording<'_> {
    pub fn item(&self, Listed { item, score, predicted_rating, placement, reasons }: Listed) -> ListItem {
        let attributes = || {
            let mut all = self.state.item(item).attributes.to_map();
            all.retain(|name, _| {
                (self.is_visible)(name) && self.attributes.iter().any(|wanted| [name, "true"].contains(wanted))
            });
            all
        };
        ListItem {
            item: self.state.item_id(item).clone(),
            title: self.title(item),
            score,
            predicted_rating,
            pinned: placement == Placement::Pinned,
            explored: placement == Placement::Explored,
            attributes: (!self.attributes.is_empty()).then(attributes),
            explanation: reasons.map(|reasons| self.explanation(reasons)),
        }
    }

    fn title(&self, item: ItemIx) -> Option<smol_str::SmolStr> {
        self.state.title(item).filter(|_| (self.is_visible)(TITLE)).cloned()
    }

    fn explanation(&self, reasons: Reasons) -> Explanation {
        let own = |own: recommend::OwnItem| OwnItem {
            item: self.state.item_id(own.item).to_string(),
            title: self.title(own.item).map(String::from),
            rating: own.rating,
            contribution: own.contribution,
        };
        let friend = |user: UserIx| Friend {
            user: self.state.user_id(user).to_string(),
            name: self
                .state
                .user(user)
                .attributes
                .to_map()
                .get("name")
                .and_then(|name| name.as_str())
                .map(String::from),
        };
        let shared = reasons.attributes.into_iter().filter(|(name, _)| (self.is_visible)(name));
        Explanation {
            because_of: reasons.items.into_iter().map(own).collect(),
            shared_attributes: shared.map(|(name, value)| SharedAttribute { name, value }).collect(),
            trusted_likes: reasons.trusted_likes,
            friends: reasons.friends.into_iter().map(friend).collect(),
            boost: reasons.boost,
            users: reasons.users,
        }
    }
}
