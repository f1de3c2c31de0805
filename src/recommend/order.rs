//! An order of the whole catalogue, of which only the start is ever worked out.

use super::Lists;
use crate::{
    dataset::ItemIx,
    math::{Top, any_reaches, vectorized},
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
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scored {
    pub item: ItemIx,
    pub score: f32,
}

/// Gives the best so many of the eligible items, best first.
pub(super) type Order<'a> = Box<dyn Fn(&[bool], usize) -> Vec<Scored> + 'a>;

/// The order that `score` gives. Each of `bounds` is a number that the score of the item at that `place` cannot
/// exceed, so that few items need one.
pub(super) fn bounded<'a>(
    state: &'a State,
    bounds: Vec<f32>,
    item_at: impl Fn(usize) -> ItemIx + 'a,
    score: impl Fn(ItemIx, f32) -> f32 + 'a,
) -> Order<'a> {
    Box::new(move |eligible, count| {
        let mut top = Top::new(count, |a: &ItemIx, b: &ItemIx| state.item_id(*a).cmp(state.item_id(*b)));
        vectorized(
            #[inline(always)]
            || {
                for (block, bounds) in bounds.chunks(BLOCK).enumerate() {
                    if !any_reaches(bounds, top.floor()) {
                        continue;
                    }
                    for (place, &bound) in (block * BLOCK..).zip(bounds) {
                        let item = item_at(place);
                        if eligible.get(item.get()) == Some(&true) && bound >= top.floor() {
                            top.offer(score(item, bound), item);
                        }
                    }
                }
            },
        );
        top.finish().into_iter().map(|(score, item)| Scored { item, score }).collect()
    })
}

/// By predicted rating.
pub(super) fn by_rating(Subject { state, ratings, predictor, member, .. }: Subject) -> Order {
    let bounds = (0..state.item_slots() as u32).map(|item| predictor.most_stars(ItemIx(item))).collect();
    let stars = move |item, bound| ratings.model.stars(&predictor.inputs(Some(item)), member).min(bound);
    let in_stars = bounded(state, bounds, |place| ItemIx(place as u32), stars);
    Box::new(move |eligible, count| {
        let on_the_scale = |scored: Scored| Scored { score: ratings.to_rating(scored.score) as f32, ..scored };
        in_stars(eligible, count).into_iter().map(on_the_scale).collect()
    })
}
