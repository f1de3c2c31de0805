//! What all lists of items share: checking what is asked for, and putting the answer into words.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    dataset::ItemIx,
    domain::{AttributeMap, Id, Invalid, Limits, TITLE, Time},
    http::{App, Result, access::Caller},
    predict::Basis,
    recommend::{self, Filter, Listed, Reasons, Request},
    service::Live,
};

const USUAL_LENGTH: usize = 10;

/// A request for a list, from whichever route, with what is to be shown of its items.
#[derive(Default)]
pub struct Listing {
    /// Its `n` and its time are filled in.
    pub request: Request,
    pub n: Option<usize>,
    pub at: Option<Time>,
    /// Names, or `true` for all.
    pub attributes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"user": "42", "model_version": 7, "basis": "ratings",
    "items": [{"item": "318", "title": "The Silent Orchard", "score": 0.41, "predicted_rating": 4.6}]}))]
pub struct List {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub attributes: Option<AttributeMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
}

/// The terms that raised the item's score. It names no other user, and no other user's rating.
#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// The user's own items without which its score would be lower.
    pub because_of: Vec<OwnItem>,
    /// What it has in common with the user's items.
    pub shared_attributes: Vec<SharedAttribute>,
    /// How many trusted users liked it. Left out below three, which would give a person away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_likes: Option<usize>,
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

/// Checks the texts of a request's filter.
pub fn filter(limits: &Limits, [with, without, max_per]: [&[String]; 3], exclude: Vec<Id>) -> Result<Filter, Invalid> {
    fn parsed<T: std::str::FromStr<Err = Invalid>>(parameter: &str, texts: &[String]) -> Result<Vec<T>, Invalid> {
        texts.iter().map(|text| text.parse().map_err(|error: Invalid| error.at(parameter))).collect()
    }
    Limits::check("filters", with.len() + without.len() + max_per.len(), "filters", limits.filters)?;
    Ok(Filter {
        with: parsed("with", with)?,
        without: parsed("without", without)?,
        caps: parsed("max_per", max_per)?,
        exclude,
        candidates: None,
    })
}

/// Checks a request's list of ids.
pub fn ids<T, Checked>(
    limits: &Limits,
    parameter: &str,
    given: &[T],
    check: impl Fn(&T) -> Result<Checked, Invalid>,
) -> Result<Vec<Checked>, Invalid> {
    Limits::check(&format!("ids in {parameter}"), given.len(), "candidates", limits.candidates)?;
    given.iter().map(|id| check(id).map_err(|error| error.at(parameter))).collect()
}

pub fn length(limits: &Limits, n: Option<usize>, usual: usize) -> Result<usize, Invalid> {
    let n = n.unwrap_or(usual.min(limits.list_length));
    if n == 0 {
        return Err(Invalid::new("invalid_parameter", "n must be at least 1"));
    }
    Limits::check("entries (n)", n, "list_length", limits.list_length).map(|()| n)
}

impl Listing {
    pub async fn answer(mut self, app: &App, caller: &Caller) -> Result<List> {
        self.request.user.iter().try_for_each(|user| caller.act_as(user))?;
        self.attributes.retain(|name| name != "false");
        let shown = self.attributes.iter().map(String::as_str).filter(|name| *name != "true");
        caller.check_sees(&app.access, self.request.filter.names().chain(shown))?;
        (self.request.n, self.request.now) =
            (length(app.limits(), self.n, USUAL_LENGTH)?, self.at.unwrap_or_else(Time::now));
        app.scan(self.request.is_costly(), |live| self.compute(live, &|name| caller.may_see(&app.access, name))).await
    }

    /// The same for a list that is meant to be personal, where a fallback is worth counting.
    pub async fn answer_and_count(self, app: &App, caller: &Caller) -> Result<List> {
        self.answer(app, caller).await.inspect(|list| app.service.metrics.count_answer(list.basis))
    }

    fn compute(&self, live: &Live, visible: &dyn Fn(&str) -> bool) -> Result<List> {
        let (state, list) = (&live.engine.state, live.engine.list(&self.request)?);
        let title = |item: ItemIx| state.item(item).title.clone().filter(|_| visible(TITLE));
        let explanation = |reasons: Reasons| {
            let own = |own: recommend::OwnItem| OwnItem {
                item: state.item_id(own.item).to_string(),
                title: title(own.item).map(String::from),
                rating: own.rating,
                contribution: own.contribution,
            };
            let shared = reasons.attributes.into_iter().filter(|(name, _)| visible(name));
            Explanation {
                because_of: reasons.items.into_iter().map(own).collect(),
                shared_attributes: shared.map(|(name, value)| SharedAttribute { name, value }).collect(),
                trusted_likes: reasons.trusted_likes,
            }
        };
        let attributes = |item: ItemIx| {
            let mut all = state.item(item).attributes.to_map();
            all.retain(|name, _| {
                visible(name) && self.attributes.iter().any(|wanted| wanted == name || wanted == "true")
            });
            all
        };
        let entry = |Listed { item, score, predicted_rating, reasons }| ListItem {
            item: state.item_id(item).clone(),
            title: title(item),
            score,
            predicted_rating,
            attributes: (!self.attributes.is_empty()).then(|| attributes(item)),
            explanation: reasons.map(explanation),
        };
        Ok(List {
            user: self.request.user.as_ref().map(Id::to_string),
            item: self.request.like.as_ref().map(|(item, _)| item.to_string()),
            model_version: live.version,
            basis: list.basis,
            items: list.items.into_iter().map(entry).collect(),
        })
    }
}
