//! What is asked of a list, and what comes back.

use serde::Deserialize;

use super::{Filter, Reasons};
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
    pub n: usize,
    pub offset: usize,
    pub explain: bool,
    pub now: Time,
}

impl Request {
    /// A user's first `n`, with every default.
    pub fn top(n: usize, user: &Id, now: Time) -> Self {
        Self { user: Some(user.clone()), n, now, ..Self::default() }
    }

    /// Whether it may take many times as long as a usual list.
    pub fn is_costly(&self) -> bool {
        let per_item = if self.explain { 5 } else { 1 };
        let given = self.visitor.ratings.len() + self.visitor.seeds.len();
        self.n.saturating_add(self.offset).saturating_mul(per_item).max(given) > USUAL_SIZE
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
