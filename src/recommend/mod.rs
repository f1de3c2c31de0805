//! Lists. One request goes through these stages: filter, candidates, features, score, rules, page, reasons.

mod affinity;
mod basket;
mod binding;
mod boosts;
mod condition;
mod content;
mod eligible;
mod exposure;
mod features;
mod filter;
mod history;
mod kept;
mod lookalikes;
mod matches;
mod order;
mod popularity;
mod ratings;
mod reasons;
mod relevance;
mod repeats;
mod request;
mod rules;
mod sales;
mod search;
mod signals;
mod similar;
mod stages;
mod sums;

pub use binding::Lists;
pub use boosts::Boost;
pub use condition::{Condition, ITEM, check_name};
pub use eligible::Eligible;
pub use exposure::Exposure;
pub use filter::{Cap, Filter};
pub use request::{Likeness, List, Listed, OwnItem, Placement, RankBy, Reasons, Repeats, Request};
pub use sales::Sales;
pub use signals::Horizon;

use crate::{
    dataset::ItemIx, domain::Invalid, math::prefetch, models::ranker::network::Lesson, predict::Ratings, state::State,
};
use boosts::Factors;
use order::Subject;
use signals::Signals;

/// Of a person's latest. They arrive from memory while their taste is looked up.
const PREFETCHED_RATINGS: usize = 128;

/// What lists are made from.
#[derive(Clone, Copy)]
pub struct Recommender<'a> {
    pub state: &'a State,
    pub ratings: &'a Ratings,
    pub lists: &'a Lists,
}

impl Recommender<'_> {
    pub fn list(self, request: &Request) -> Result<List, Invalid> {
        self.filtered(request, |subject, eligible| stages::list(subject, request, &eligible))?
    }

    /// The same list as far as its features, marked with the items that were `wanted` of it.
    pub fn lesson(self, request: &Request, horizon: Horizon, wanted: &[ItemIx]) -> Option<Lesson> {
        self.filtered(request, |subject, mut eligible| {
            Signals::new(subject, Some(horizon)).lesson(&mut eligible, wanted)
        })
        .ok()?
    }

    /// The items that the list may hold.
    pub fn eligible(self, request: &Request) -> Result<Eligible, Invalid> {
        self.filtered(request, |_, eligible| eligible)
    }

    /// Refuses what this store or its model cannot answer, without making the list.
    pub fn check(self, request: &Request) -> Result<(), Invalid> {
        self.filtered(request, |_, _| ())
    }

    fn filtered<T>(self, request: &Request, then: impl FnOnce(Subject, Eligible) -> T) -> Result<T, Invalid> {
        let (Self { state, ratings, lists }, now) = (self, request.now);
        let member = ratings.model.member(request.model)?;
        if request.rank_by == RankBy::Rating && state.counts().ratings == 0 {
            return Err(Invalid::new("no_ratings", "rank_by=rating needs ratings, and the store has none"));
        }
        let person = state.visiting(request.user.as_ref(), &request.visitor, now);
        prefetch(&person.rows.ratings[person.rows.ratings.len().saturating_sub(PREFETCHED_RATINGS)..]);
        let predictor = ratings.predictor(state, &person, None, now);
        predictor.prefetch();
        let fadings = request.exposure.as_ref().zip(request.user.as_ref()).filter(|_| request.rotates());
        let fadings = fadings.map(|(exposure, user)| exposure.fadings(state, user, request.offset == 0, now));
        let factors = &Factors::new(state, &lists.matches, &request.boosts, fadings.unwrap_or_default());
        let subject = Subject { state, ratings, lists, person: &person, predictor: &predictor, member, factors, now };
        let mut eligible = request.filter.eligible(state, &lists.matches);
        repeats::apply(subject, request, &mut eligible)?;
        let given = request.basket.iter().chain(request.like.as_ref().map(|(item, _)| item));
        eligible.remove(given.filter_map(|id| state.find_item(id)));
        Ok(then(subject, eligible))
    }
}
