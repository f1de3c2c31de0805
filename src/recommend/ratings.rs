//! The order by predicted rating. In a large catalogue, a shortlist leads it.

use std::cell::OnceCell;

use super::{
    Eligible,
    order::{Order, Scored, Subject},
    search::{Best, Scoring, search},
    sums::Sums,
};
use crate::{dataset::ItemIx, math::Top};

/// With no more eligible items than this, there is no shortlist.
const ALL_COMPARED: usize = 16_384;
/// The shortlist is the best so many, by a rough prediction, of the items that promised most at the training and of those
/// that have had most users since.
const SHORTLIST: usize = 1024;
const PROMISING: usize = 16_384;
const LATELY_USED: usize = 1024;

/// Items with the most stars that each can get once it is boosted, highest first.
type Hopefuls = Vec<(f32, ItemIx)>;

pub(super) fn by_rating<'a>(subject: Subject<'a>, eligible: &Eligible) -> Order<'a> {
    let mut left = eligible.counted();
    let shortlist = if left.most() > ALL_COMPARED { shortlist(subject, &left) } else { Vec::new() };
    left.remove(shortlist.iter().map(|&(_, item)| item));
    // The others, and the score that they must stay within. Only a deep page of a large catalogue has to read them all.
    let rest = OnceCell::new();
    Box::new(move |eligible, count| {
        let open = |(_, item): &&(f32, ItemIx)| eligible.has(*item);
        let mut list = best(subject, shortlist.iter().filter(open), count);
        if list.len() < count {
            let (rest, most) = rest.get_or_init(|| {
                let last = best(subject, shortlist.iter(), shortlist.len()).pop();
                (hopefuls(subject, left.iter(), usize::MAX), last.map_or(f32::MAX, |last| last.score))
            });
            let rest = best(subject, rest.iter().filter(open), count - list.len()).into_iter();
            list.extend(rest.map(|scored| Scored { score: scored.score.min(*most), ..scored }));
        }
        list
    })
}

/// It depends on the filter, but not on the page, so that paging gives each item once.
fn shortlist(subject @ Subject { state, ratings, lists, factors, .. }: Subject, eligible: &Eligible) -> Hopefuls {
    let (mut left, by_id) = (eligible.clone(), state.by_id());
    let promising = |among: &Eligible| match among.most() {
        // Going down the order would pass over more than these.
        few if few <= 4 * PROMISING => Vec::from_iter(among.iter()),
        _ => ratings.most_promising().filter(|&item| among.has(item)).take(PROMISING).collect(),
    };
    let mut items = promising(&left);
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
    hopefuls(subject, items.into_iter(), SHORTLIST)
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
