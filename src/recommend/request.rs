//! What is asked of a list, and what comes back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Boost, Exposure, Filter, ITEM, Sales, check_name};
use crate::{
    dataset::{ItemIx, UserIx},
    domain::{AVAILABLE, Id, Invalid, Time},
    models::ModelName,
    predict::Basis,
    state::{State, Visitor},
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
    /// What goes with these leads, and they are left out.
    pub basket: Vec<Id>,
    pub rank_by: RankBy,
    /// Makes it a list of bestsellers, whatever else is asked.
    pub sales: Option<Sales>,
    pub boosts: Vec<Boost>,
    pub pins: Vec<Id>,
    /// The share of places for items on trial.
    pub explore: f64,
    /// Left out, nothing has been shown to anyone.
    pub exposure: Option<Arc<Exposure>>,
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
    pub fn is_costly(&self, state: &State) -> bool {
        let mut periods = self.sales.iter().flat_map(|sales| sales.periods(self.now));
        periods.any(|period| state.counted_sales(&period).is_none())
            || self.n.saturating_add(self.offset).max(self.visitor.size()) > USUAL_SIZE
            || self.explain
            || self.rank_by == RankBy::Rating
            || matches!(self.like, Some((_, Likeness::Cooccurrence)))
            || (state.has_many_embeddings() && (self.like.is_some() || !self.basket.is_empty()))
    }

    /// Whether what the user keeps ignoring gives way. It does not where the scores are facts about the items.
    pub(super) fn rotates(&self) -> bool {
        self.sales.is_none() && self.like.is_none() && self.rank_by != RankBy::Rating
    }

    fn conditions(&self) -> impl Iterator<Item = &super::Condition> {
        let Filter { with, also_with, without, .. } = &self.filter;
        with.iter().chain(also_with).chain(without).chain(self.boosts.iter().map(|boost| &boost.condition))
    }

    /// The attributes that it looks at.
    pub fn attribute_names(&self) -> impl Iterator<Item = &str> {
        let names = self.conditions().map(|condition| condition.name.as_str());
        names.chain(self.filter.caps.iter().map(|cap| cap.name.as_str()))
    }

    /// Refuses a term that cannot apply. It suggests only names that are `visible`.
    pub fn check_terms(&self, state: &State, visible: impl Fn(&str) -> bool) -> Result<(), Invalid> {
        let known = state.attribute_names();
        for name in self.attribute_names().filter(|name| !known.contains(*name) && ![AVAILABLE, ITEM].contains(name)) {
            check_name(name, "item", known.iter().map(|known| known.as_str()).filter(|known| visible(known)))?;
        }
        self.conditions().try_for_each(|condition| condition.check_type(state))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Likeness {
    /// The ranker's links and shared attributes, weighted by agreement in taste.
    #[default]
    Blend,
    /// Equation 2 of the MCA-BTD paper: shared users over the root of the product of the two items' counts.
    Cooccurrence,
    /// In one basket or session.
    #[serde(skip)]
    Together,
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
    pub placement: Placement,
    pub reasons: Option<Reasons>,
}

/// What gave an item its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Ranked,
    Pinned,
    Explored,
}

/// They tell no other user's rating, and name only those who share their likes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reasons {
    /// The person's items without which the score would be lowest.
    pub items: Vec<OwnItem>,
    /// Names and values that the item shares with the person's history.
    pub attributes: Vec<(String, String)>,
    pub trusted_likes: Option<usize>,
    /// Trusted users who liked or bought it.
    pub friends: Vec<UserIx>,
    /// What boosts multiplied its score by, unless that is 1.
    pub boost: Option<f32>,
    /// In a list of bestsellers: its users in the window.
    pub users: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OwnItem {
    pub item: ItemIx,
    pub rating: Option<f64>,
    /// The share of the score that is lost without it.
    pub contribution: f32,
}
