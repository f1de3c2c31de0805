//! Takes the eligible items through the rest of the stages: an order, the rules, the page and its reasons.

use std::cell::LazyCell;

use super::{
    Eligible, Exposure, Likeness, List, Listed, Placement, RankBy, Reasons, Request,
    basket::Companions,
    order::{self, Order, Scored, Subject},
    ratings::by_rating,
    reasons,
    relevance::Relevance,
    rules,
    signals::Signals,
    similar::Neighbours,
};
use crate::{
    dataset::{ItemIx, seconds},
    domain::{Id, Invalid, quoted},
    math::Seed,
    models::offsets::DAY,
    predict::Basis,
};

pub(super) fn list(subject: Subject, request: &Request, eligible: &Eligible) -> Result<List, Invalid> {
    let state = subject.state;
    let unknown = |id: &Id| Invalid::new("not_found", format!("there is no item {}", quoted(id.as_str())));
    let like = request
        .like
        .as_ref()
        .map(|(id, likeness)| state.find_item(id).map(|item| (item, *likeness)).ok_or_else(|| unknown(id)));
    let (like, stages) = (like.transpose()?, Stages { subject, request, eligible });
    let unexplained = |page: &[Scored]| vec![Reasons::default(); page.len()];
    if let Some(sales) = &request.sales {
        let counted = |page: &[Scored]| {
            let users = state.sales(&sales.periods(subject.now)[0]);
            page.iter()
                .map(|listed| Reasons { users: Some(users.get(listed.item.get()) as u32), ..Reasons::default() })
                .collect()
        };
        return Ok(stages.finish(sales.order(subject), Basis::Popularity, counted));
    }
    match request.rank_by {
        RankBy::Rating => {
            Ok(stages.finish(by_rating(subject, eligible), subject.ratings.basis(state, subject.person), unexplained))
        }
        RankBy::Popularity => Ok(stages.finish(order::by_popularity(subject), Basis::Popularity, unexplained)),
        RankBy::Relevance => Ok(stages.by_relevance(like)),
    }
}

#[derive(Clone, Copy)]
struct Stages<'a> {
    subject: Subject<'a>,
    request: &'a Request,
    eligible: &'a Eligible,
}

impl Stages<'_> {
    /// What goes with a basket leads, and the item's neighbours or the person's own list follow.
    fn by_relevance(self, like: Option<(ItemIx, Likeness)>) -> List {
        let Self { subject, request, eligible } = self;
        let mut basket: Vec<ItemIx> = Vec::new();
        let together = like.filter(|(_, likeness)| *likeness == Likeness::Together).map(|(item, _)| item);
        let mut seen = foldhash::HashSet::default();
        basket.extend(
            request
                .basket
                .iter()
                .filter_map(|id| subject.state.find_item(id))
                .chain(together)
                .filter(|&item| seen.insert(item)),
        );

        // Behind a basket, these are seldom needed.
        let signals = LazyCell::new(|| Signals::new(subject, None));
        let relevance = LazyCell::new(|| Relevance::new(&signals, eligible));
        let neighbours = like
            .map(|(item, likeness)| (item, LazyCell::new(move || Neighbours::of(subject, item, likeness, eligible))));
        let usual: Order = Box::new(|eligible, count| match &neighbours {
            Some((_, neighbours)) => neighbours.first(eligible, count),
            None => relevance.first(eligible, count),
        });
        let companions = (!basket.is_empty()).then(|| Companions::of(subject, &basket, eligible));
        match (companions, &neighbours) {
            (Some(Companions { scores, basis: Some(basis) }), _) => {
                self.finish(order::led_by(subject, &scores, usual), basis, |page| {
                    reasons::with_basket(subject, &basket, eligible, page)
                })
            }
            (_, Some((item, neighbours))) => {
                self.finish(usual, neighbours.basis, |page| reasons::as_neighbours(subject, neighbours, *item, page))
            }
            _ => self.finish(usual, personal_basis(&relevance), |page| reasons::personal(&relevance, page)),
        }
    }

    fn finish(self, order: Order, basis: Basis, explain: impl FnOnce(&[Scored]) -> Vec<Reasons>) -> List {
        let (Self { subject, request, eligible }, state) = (self, self.subject.state);
        let (mut order, nothing_shown): (Order, _) = (order, Exposure::default());
        if request.explore > 0.0 {
            // A user's draw holds for a day, so that their pages fit together.
            let day = Seed::new((seconds(Some(request.now)) / DAY).into());
            let seed = request.user.as_ref().map_or(day, |user| day.named(user.as_str()));
            let trials = request.exposure.as_deref().unwrap_or(&nothing_shown).trials(subject, eligible, seed);
            order = rules::exploring(request.explore, seed.fraction(), trials, order);
        }
        if !request.pins.is_empty() {
            order = rules::pinned(request.pins.iter().filter_map(|id| state.find_item(id)).collect(), order);
        }
        let wanted = request.offset.saturating_add(request.n).min(eligible.most());
        let ranked = rules::within_caps(state, &request.filter.caps, eligible, wanted, &order);
        let page = ranked.get(request.offset..).unwrap_or_default();

        page.iter().for_each(|listed| state.prefetch_names(listed.item));
        let mut reasons = request.explain.then(|| explain(page).into_iter());
        let listed = Vec::from_iter(page.iter().map(|listed| Some(listed.item)));
        let mut predictions = subject.predictor.rate_each(&listed, subject.member).into_iter();
        let items = page.iter().map(|&Scored { item, score, placement }| Listed {
            item,
            score,
            predicted_rating: predictions.next(),
            placement,
            reasons: reasons.as_mut().and_then(Iterator::next).map(|reasons| match placement {
                Placement::Ranked => {
                    Reasons { boost: Some(subject.factors.boost(item)).filter(|&boost| boost != 1.0), ..reasons }
                }
                _ => Reasons::default(),
            }),
        });
        List { basis, items: items.collect() }
    }
}

fn personal_basis(relevance: &Relevance) -> Basis {
    let Subject { state, ratings, lists, person, .. } = relevance.signals.subject;
    match ratings.basis(state, person) {
        Basis::Ratings => Basis::Ratings,
        _ if lists.ranker.is_trained() && !person.rows.events.is_empty() => Basis::Interactions,
        Basis::Popularity if !relevance.head.is_empty() => Basis::Attributes,
        other => other,
    }
}
