//! What is asked of a list, and what comes back.

use serde::Deserialize;

use super::Filter;
use crate::{
    dataset::ItemIx,
    domain::{Id, Time},
    models::ModelName,
    predict::Basis,
    state::Visitor,
};

/// The most items that a usual request asks for, or tells of.
const USUAL_SIZE: usize = 100;

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Left out for a visitor, or for what is popular.
    pub user: Option<Id>,
    pub visitor: Visitor,
    /// Makes it a list of this item's neighbours.
    pub like: Option<(Id, Likeness)>,
    pub rank_by: RankBy,
    /// Whose predicted ratings to use.
    pub model: ModelName,
    pub filter: Filter,
    pub include_seen: bool,
    pub repeats: Repeats,
    pub n: usize,
    pub offset: usize,
    pub explain: bool,
    /// The time to answer for.
    pub now: Time,
}

impl Request {
    /// A user's first `n`, with every default.
    pub fn top(n: usize, user: &Id, now: Time) -> Self {
        Self { user: Some(user.clone()), n, now, ..Self::default() }
    }

    /// Whether it may take many times as long as a usual list.
    pub fn is_costly(&self) -> bool {
        self.n.saturating_add(self.offset).max(self.visitor.size()) > USUAL_SIZE
            || self.explain
            || self.rank_by == RankBy::Rating
            || matches!(self.like, Some((_, Likeness::Cooccurrence)))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RankBy {
    /// The chance of choosing the item and liking it.
    #[default]
    Relevance,
    /// The predicted rating alone, which favours niche items.
    Rating,
    /// Recent bestsellers, under the same rules.
    Popularity,
}

/// Whether a list holds what its user has had before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Repeats {
    /// Bought items come back if this store's users often buy again.
    #[default]
    Auto,
    /// Only what they have bought.
    Only,
    /// Nothing that they have rated, bought or looked at.
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Likeness {
    /// The ranker's links and shared attributes, weighted by agreement in taste.
    #[default]
    Blend,
    /// Equation 2 of the MCA-BTD paper: shared raters over the root of the product of the two items' counts.
    Cooccurrence,
}

/// Its indexes hold only until the state next changes.
#[derive(Debug, Clone, PartialEq)]
pub struct List {
    pub basis: Basis,
    pub items: Vec<Listed>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    pub item: ItemIx,
    pub score: f32,
    /// Missing in a store without ratings.
    pub predicted_rating: Option<f64>,
    pub reasons: Option<Reasons>,
}

/// They name no other user, and no other user's rating.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reasons {
    /// The person's items without which the score would be lowest.
    pub items: Vec<OwnItem>,
    /// Names and values that the item shares with the person's history.
    pub attributes: Vec<(String, String)>,
    pub trusted_likes: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OwnItem {
    pub item: ItemIx,
    pub rating: Option<f64>,
    /// The share of the score that is lost without it.
    pub contribution: f32,
}
