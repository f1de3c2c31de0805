//! An order of the whole catalogue, of which only the start is ever worked out.

use std::cmp::Ordering;

use super::Lists;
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
    pub now: Time,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scored {
    pub item: ItemIx,
    pub score: f32,
}

/// Gives the best so many of the eligible items, best first.
pub(super) type Order<'a> = Box<dyn Fn(&[bool], usize) -> Vec<Scored> + 'a>;

/// Offers `top` the eligible items with their `score`s. Each of `bounds` is a number that the score of the item at that
/// place cannot exceed, so that few items need one.
#[inline(always)]
pub(super) fn best(
    top: &mut Top<ItemIx, impl Fn(&ItemIx, &ItemIx) -> Ordering>,
    bounds: &[f32],
    item_at: impl Fn(u32) -> ItemIx,
    eligible: &[bool],
    score: impl Fn(ItemIx, f32) -> f32,
) {
    vectorized(
        #[inline(always)]
        || {
            for (block, bounds) in bounds.chunks(BLOCK).enumerate() {
                let mut reaching = reaching(bounds, top.floor());
                while reaching != 0 {
                    let place = reaching.trailing_zeros() as usize;
                    reaching &= reaching - 1;
                    let item = item_at((block * BLOCK + place) as u32);
                    if eligible.get(item.get()) == Some(&true) && bounds[place] >= top.floor() {
                        top.offer(score(item, bounds[place]), item);
                    }
                }
            }
        },
    );
}

/// The first `count` of those, best first.
pub(super) fn first(
    state: &State,
    bounds: &[f32],
    item_at: impl Fn(u32) -> ItemIx,
    eligible: &[bool],
    score: impl Fn(ItemIx, f32) -> f32,
    count: usize,
) -> Vec<Scored> {
    let mut top = Top::new(count, state.by_id());
    best(&mut top, bounds, item_at, eligible, score);
    top.finish().into_iter().map(|(score, item)| Scored { item, score }).collect()
}

/// The whole order of those.
pub(super) fn bounded<'a>(
    state: &'a State,
    bounds: Vec<f32>,
    item_at: impl Fn(u32) -> ItemIx + 'a,
    score: impl Fn(ItemIx, f32) -> f32 + 'a,
) -> Order<'a> {
    Box::new(move |eligible, count| first(state, &bounds, &item_at, eligible, &score, count))
}

/// Recent bestsellers. Where rows have no times, or few are recent, it goes by all of them.
pub(super) fn by_popularity(Subject { state, lists, .. }: Subject) -> Order {
    bounded(state, lists.popularity.now(&lists.ranker).mixed(0.01, 1.0), |slot| lists.item(slot), |_, users| users)
}

/// By predicted rating.
pub(super) fn by_rating(Subject { state, ratings, predictor, member, .. }: Subject) -> Order {
    let bounds = (0..state.item_slots() as u32).map(|item| predictor.most_stars(ItemIx(item))).collect();
    let stars = move |item, bound| ratings.model.stars(&predictor.inputs(Some(item)), member).min(bound);
    let in_stars = bounded(state, bounds, ItemIx, stars);
    Box::new(move |eligible, count| {
        let on_the_scale = |scored: Scored| Scored { score: ratings.to_rating(scored.score) as f32, ..scored };
        in_stars(eligible, count).into_iter().map(on_the_scale).collect()
    })
}
