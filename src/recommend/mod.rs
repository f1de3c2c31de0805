//! Lists. One request goes through these stages: filter, candidates, features, score, rules, page, reasons.

mod affinity;
mod binding;
mod content;
mod features;
mod filter;
mod history;
mod order;
mod popularity;
mod reasons;
mod relevance;
mod repeats;
mod request;
mod rules;
mod signals;
mod similar;

pub use binding::Lists;
pub use filter::{Cap, Condition, Filter};
pub use history::SESSION;
pub use request::{Likeness, List, Listed, OwnItem, RankBy, Reasons, Repeats, Request};
pub use signals::Horizon;

use crate::{
    dataset::ItemIx,
    domain::{Invalid, quoted},
    models::ranker::network::Lesson,
    predict::{Basis, Ratings},
    state::State,
};
use order::Subject;
use relevance::Relevance;
use signals::Signals;

/// What lists are made from.
#[derive(Clone, Copy)]
pub struct Recommender<'a> {
    pub state: &'a State,
    pub ratings: &'a Ratings,
    pub lists: &'a Lists,
}

impl Recommender<'_> {
    pub fn list(self, request: &Request) -> Result<List, Invalid> {
        self.filtered(request, |subject, eligible| rank(subject, request, eligible))?
    }

    /// The same list as far as its features, marked with the items that were `wanted` of it.
    pub fn lesson(self, request: &Request, horizon: Horizon, wanted: &[ItemIx]) -> Option<Lesson> {
        self.filtered(request, |subject, mut eligible| {
            Signals::new(subject, Some(horizon)).lesson(&mut eligible, wanted)
        })
        .ok()?
    }

    /// For each item, whether the list may hold it.
    pub fn eligible(self, request: &Request) -> Result<Vec<bool>, Invalid> {
        self.filtered(request, |_, eligible| eligible)
    }

    fn filtered<T>(self, request: &Request, then: impl FnOnce(Subject, Vec<bool>) -> T) -> Result<T, Invalid> {
        let (Self { state, ratings, lists }, now) = (self, request.now);
        let member = ratings.model.member(request.model)?;
        let person = state.visiting(request.user.as_ref(), &request.visitor, now);
        let predictor = ratings.predictor(state, &person, None, now);
        let subject = Subject { state, ratings, lists, person: &person, predictor: &predictor, member, now };
        let mut eligible = request.filter.eligible(state);
        repeats::apply(subject, request, &mut eligible)?;
        Ok(then(subject, eligible))
    }
}

fn rank(subject: Subject, request: &Request, mut eligible: Vec<bool>) -> Result<List, Invalid> {
    let Subject { state, ratings, person, predictor, member, .. } = subject;
    let (signals, mut relevance) = (std::cell::LazyCell::new(|| Signals::new(subject, None)), None);
    let (order, basis) = match (&request.like, request.rank_by) {
        (Some((id, likeness)), _) => {
            let unknown = || Invalid::new("not_found", format!("there is no item {}", quoted(id.as_str())));
            let item = state.find_item(id).ok_or_else(unknown)?;
            eligible[item.get()] = false;
            (similar::order(subject, item, *likeness), similar::basis(subject, item))
        }
        (None, RankBy::Rating) if state.counts().ratings == 0 => {
            return Err(Invalid::new("no_ratings", "rank_by=rating needs ratings, and the store has none"));
        }
        (None, RankBy::Rating) => (order::by_rating(subject), ratings.basis(state, person)),
        (None, RankBy::Popularity) => (order::by_popularity(subject), Basis::Popularity),
        (None, RankBy::Relevance) => (relevance.insert(Relevance::new(&signals, &eligible)).order(), basis(subject)),
    };

    let wanted = request.offset.saturating_add(request.n).min(eligible.len());
    let ranked = rules::within_caps(state, &request.filter.caps, eligible, wanted, &order);
    drop(order);

    let page = ranked.get(request.offset..).unwrap_or_default();
    let explained = || match &relevance {
        Some(relevance) => reasons::of(&signals, &relevance.head, page),
        None => vec![Reasons::default(); page.len()],
    };
    let mut reasons = request.explain.then(|| explained().into_iter());
    let items = page.iter().map(|scored| Listed {
        item: scored.item,
        score: scored.score,
        predicted_rating: predictor.predict(Some(scored.item), member).map(|predicted| predicted.rating),
        reasons: reasons.as_mut().and_then(Iterator::next),
    });
    Ok(List { basis, items: items.collect() })
}

fn basis(Subject { state, ratings, lists, person, .. }: Subject) -> Basis {
    match ratings.basis(state, person) {
        Basis::Ratings => Basis::Ratings,
        _ if lists.ranker.is_trained() && !person.rows.events.is_empty() => Basis::Interactions,
        other => other,
    }
}
