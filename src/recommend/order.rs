//! An order of the whole catalogue, of which only the start is ever worked out.

use std::cmp::Ordering;

use super::{Lists, Placement, boosts::Factors};
use crate::{
    dataset::ItemIx,
    domain::Time,
    math::{Top, reaching, vectorized},
    predict::{Predictor, Ratings},
    state::{Person, State},
};

/// Items that are ruled out at a time.
const BLOCK: usize = 64;

/// Whom a list is for, and what it is made from.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub state: &'a State,
    pub ratings: &'a Ratings,
    pub lists: &'a Lists,
    pub person: &'a Person<'a>,
    pub predictor: &'a Predictor<'a>,
    /// Whose predictions to use, or `None` for the blend.
    pub member: Option<usize>,
    pub factors: &'a Factors,
    pub now: Time,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scored {
    pub item: ItemIx,
    pub score: f32,
    pub placement: Placement,
}

impl Scored {
    pub fn new(item: ItemIx, score: f32) -> Self {
        Self { item, score, placement: Placement::Ranked }
    }
}

/// Gives the best so many of the eligible items, best first.
pub(super) type Order<'a> = Box<dyn Fn(&[bool], usize) -> Vec<Scored> + 'a>;

/// Offers `top` the eligible items with their `score`s. Each of `bounds` is a number that the score of the item at that
/// place cannot exceed by more than the factor `slack`, so that few items need one.
#[inline(always)]
pub(super) fn best(
    top: &mut Top<ItemIx, impl Fn(&ItemIx, &ItemIx) -> Ordering>,
    (bounds, slack): (&[f32], f32),
    item_at: impl Fn(u32) -> ItemIx,
    eligible: &[bool],
    score: impl Fn(ItemIx, f32) -> f32,
) {
    // The margin covers rounding.
    let least = |floor: f32| if slack == 1.0 { floor } else { floor / slack * 0.999 };
    vectorized(
        #[inline(always)]
        || {
            for (block, bounds) in bounds.chunks(BLOCK).enumerate() {
                let mut reaching = reaching(bounds, least(top.floor()));
                while reaching != 0 {
                    let place = reaching.trailing_zeros() as usize;
                    reaching &= reaching - 1;
                    let item = item_at((block * BLOCK + place) as u32);
                    if eligible.get(item.get()) == Some(&true) && bounds[place] >= least(top.floor()) {
                        top.offer(score(item, bounds[place]), item);
                    }
                }
            }
        },
    );
}

/// The first `count` of those once they are boosted, best first.
pub(super) fn first(
    Subject { state, factors, .. }: Subject,
    bounds: &[f32],
    item_at: impl Fn(u32) -> ItemIx,
    eligible: &[bool],
    score: impl Fn(ItemIx, f32) -> f32,
    count: usize,
) -> Vec<Scored> {
    let mut top = Top::new(count, state.by_id());
    best(&mut top, (bounds, factors.most), item_at, eligible, |item, bound| factors.of(item) * score(item, bound));
    top.finish().into_iter().map(|(score, item)| Scored::new(item, score)).collect()
}

/// The whole order of those.
pub(super) fn bounded<'a>(
    subject: Subject<'a>,
    bounds: Vec<f32>,
    item_at: impl Fn(u32) -> ItemIx + 'a,
    score: impl Fn(ItemIx, f32) -> f32 + 'a,
) -> Order<'a> {
    Box::new(move |eligible, count| first(subject, &bounds, &item_at, eligible, &score, count))
}

/// The items of `leaders` once they are boosted, and then the `rest`, whose scores are scaled to stay below theirs.
pub(super) fn led_by<'a>(
    Subject { state, factors, .. }: Subject<'a>,
    leaders: &'a [Scored],
    rest: Order<'a>,
) -> Order<'a> {
    Box::new(move |eligible, count| {
        let mut top = Top::new(count, state.by_id());
        for scored in leaders.iter().filter(|scored| eligible[scored.item.get()]) {
            top.offer(factors.of(scored.item) * scored.score, scored.item);
        }
        let mut list: Vec<_> = top.finish().into_iter().map(|(score, item)| Scored::new(item, score)).collect();
        if list.len() < count {
            let tail = rest(&without(eligible, leaders), count - list.len());
            let scale =
                list.last().zip(tail.first()).map_or(1.0, |(last, next)| 0.5 * last.score / next.score.max(1e-20));
            list.extend(tail.into_iter().map(|scored| Scored { score: scale * scored.score, ..scored }));
        }
        list
    })
}

pub(super) fn without(eligible: &[bool], taken: &[Scored]) -> Vec<bool> {
    let mut left = eligible.to_vec();
    taken.iter().for_each(|scored| left[scored.item.get()] = false);
    left
}

/// Recent bestsellers. Where rows have no times, or few are recent, it goes by all of them.
pub(super) fn by_popularity(subject @ Subject { lists, .. }: Subject) -> Order {
    bounded(subject, lists.popularity.now(&lists.ranker).mixed(0.01, 1.0), |slot| lists.item(slot), |_, users| users)
}

/// By predicted rating.
pub(super) fn by_rating(subject @ Subject { state, ratings, predictor, member, .. }: Subject) -> Order {
    let bounds = (0..state.item_slots() as u32).map(|item| predictor.most_stars(ItemIx(item))).collect();
    let stars = move |item, bound| ratings.model.stars(&predictor.inputs(Some(item)), member).min(bound);
    let in_stars = bounded(subject, bounds, ItemIx, stars);
    Box::new(move |eligible, count| {
        let on_the_scale = |scored: Scored| Scored { score: ratings.to_rating(scored.score) as f32, ..scored };
        in_stars(eligible, count).into_iter().map(on_the_scale).collect()
    })
}
