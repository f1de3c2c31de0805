//! The order by predicted rating. A large catalogue is read in tiers, and only as far as the page needs.

use std::iter;

use super::{
    Eligible,
    order::{Order, Scored, Subject, without},
    search::{Best, Scoring, search},
    sums::Sums,
};
use crate::{dataset::ItemIx, math::Top};

/// This many items are compared at a time. With no more eligible ones, the order is exact.
const TIER: usize = 16_384;
/// The shortlist is the best so many of the first tier, by a rough prediction.
const SHORTLIST: usize = 1024;
const LATELY_USED: usize = 1024;

/// Items with the most stars that each can get once it is boosted, highest first.
type Hopefuls = Vec<(f32, ItemIx)>;

/// The shortlist and the tiers depend on the filter, but not on the page, so that paging gives each item once.
pub(super) fn by_rating<'a>(subject: Subject<'a>, eligible: &Eligible) -> Order<'a> {
    let all = eligible.counted();
    let first = first_tier(subject, &all);
    let shortlist = if all.most() > TIER { hopefuls(subject, first.iter().copied(), SHORTLIST) } else { Vec::new() };
    Box::new(move |eligible, count| {
        let mut list = best(subject, shortlist.iter().filter(|(_, item)| eligible.has(*item)), count);
        let later = iter::once(&all).filter(|all| first.len() < all.most()).flat_map(|all| later_tiers(subject, all));
        let (mut tiers, mut left) = (iter::once_with(|| first.clone()).chain(later), without(eligible, &list));
        while list.len() < count
            && let Some(tier) = tiers.next()
        {
            let hopefuls = hopefuls(subject, tier.into_iter().filter(|&item| left.take(item)), usize::MAX);
            for next in best(subject, hopefuls.iter(), count - list.len()) {
                list.push(next.after(&list));
            }
        }
        list
    })
}

/// The items that promised most at the training, those of the boosted ones, and the ones with the most users since.
fn first_tier(Subject { state, ratings, lists, factors, .. }: Subject, eligible: &Eligible) -> Vec<ItemIx> {
    let promising = |among: &Eligible| match among.most() {
        // Going down the order would pass over more than these.
        few if few <= 4 * TIER => Vec::from_iter(among.iter()),
        _ => ratings.most_promising().filter(|&item| among.has(item)).take(TIER).collect(),
    };
    let mut items = promising(eligible);
    if items.len() == eligible.most() {
        return items;
    }
    let (mut left, by_id) = (eligible.clone(), state.by_id());
    left.remove(items.iter().copied());
    if let Some(raised) = &factors.raised {
        let mut boosted = left.clone();
        boosted.keep(raised);
        items.extend(promising(&boosted).into_iter().filter(|&item| left.take(item)));
    }
    let users = Sums::default().with_popularity(lists.popularity.now(&lists.ranker).only_since_training());
    let mut lately_used = Best::new(LATELY_USED, &by_id).positive();
    search(lists, &users.alone(), &left, Scoring::BOUNDS, &mut lately_used);
    items.extend(lately_used.unordered().into_iter().map(|(_, item)| item));
    items
}

/// They repeat earlier items. The last has them all, for those that had no ratings at the training.
fn later_tiers(Subject { ratings, .. }: Subject, eligible: &Eligible) -> impl Iterator<Item = Vec<ItemIx>> {
    let mut by_promise = ratings.most_promising().filter(|&item| eligible.has(item));
    iter::repeat_with(move || Vec::from_iter(by_promise.by_ref().take(TIER)))
        .take_while(|tier| !tier.is_empty())
        .chain(iter::once_with(|| eligible.iter().collect()))
}

fn hopefuls(
    Subject { state, predictor, factors, .. }: Subject,
    items: impl Iterator<Item = ItemIx>,
    count: usize,
) -> Hopefuls {
    let mut top = Top::new(count, state.by_id());
    items.for_each(|item| top.offer(factors.of(item) * predictor.most_stars(item), item));
    top.finish()
}

/// It stops predicting once no later one can make the list.
fn best<'a>(subject: Subject, hopefuls: impl Iterator<Item = &'a (f32, ItemIx)>, count: usize) -> Vec<Scored> {
    let Subject { state, ratings, predictor, member, factors, .. } = subject;
    let mut top = Top::new(count, state.by_id());
    for &(most, item) in hopefuls {
        if most < top.floor() {
            break;
        }
        top.offer(most.min(factors.of(item) * ratings.model.stars(&predictor.inputs(Some(item)), member)), item);
    }
    top.finish().into_iter().map(|(stars, item)| Scored::new(item, ratings.to_rating(stars) as f32)).collect()
}
