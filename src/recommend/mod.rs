//! Lists. One request goes through these stages: filter, score, rules, page, reasons.

mod affinity;
mod binding;
mod filter;
mod order;
mod reasons;
mod request;
mod rules;
mod similar;

pub use binding::Lists;
pub use filter::{Cap, Condition, Filter};
pub use reasons::{OwnItem, Reasons};
pub use request::{Likeness, List, Listed, RankBy, Request};

use crate::{
    domain::{Invalid, quoted},
    predict::{Basis, Ratings},
    state::State,
};
use order::Subject;

pub fn list(state: &State, ratings: &Ratings, lists: &Lists, request: &Request) -> Result<List, Invalid> {
    let member = ratings.model.member(request.model)?;
    let person = state.visiting(request.user.as_ref(), &request.visitor);
    let predictor = ratings.predictor(state, &person, None, request.now);
    let subject = Subject { state, ratings, lists, person: &person, predictor: &predictor, member };

    let mut eligible = request.filter.eligible(state);
    person.seen().filter(|_| !request.include_seen).for_each(|item| eligible[item.get()] = false);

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
        (None, RankBy::Rating) => (order::by_rating(subject), ratings.basis(state, &person)),
        (None, RankBy::Relevance) => (affinity::order(subject), basis(subject)),
    };

    let wanted = request.offset.saturating_add(request.n).min(eligible.len());
    let ranked = rules::within_caps(state, &request.filter.caps, eligible, wanted, &order);

    let page = ranked.get(request.offset..).unwrap_or_default();
    let mut reasons = request.explain.then(|| reasons::of(subject, page).into_iter());
    let items = page.iter().map(|scored| Listed {
        item: scored.item,
        score: scored.score,
        predicted_rating: predictor.predict(Some(scored.item), member).map(|predicted| predicted.rating),
        reasons: reasons.as_mut().and_then(Iterator::next),
    });
    Ok(List { basis, items: items.collect() })
}

fn basis(Subject { state, ratings, person, .. }: Subject) -> Basis {
    match ratings.basis(state, person) {
        Basis::Ratings => Basis::Ratings,
        _ if ratings.model.is_trained() && !person.rows.events.is_empty() => Basis::Interactions,
        other => other,
    }
}
