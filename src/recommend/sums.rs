//! Scores for a whole catalogue that cost no more than the links that lead into it.
//!
//! The most used items, which most links lead to, are the head and have an array. Of the tail, only the items that a link
//! reaches have a sum. The others have just their popularity, which has an index.

use foldhash::HashMap;

use super::{
    popularity::Mixture,
    search::{Bounds, Search},
};
use crate::math::vectorized;

/// By slot.
pub(super) type Tail = HashMap<u32, f32>;

#[derive(Default)]
pub(super) struct Sums {
    pub head: Vec<f32>,
    pub tail: Tail,
}

impl Sums {
    pub fn new(head: usize) -> Self {
        Self { head: vec![0.0; head], tail: Tail::default() }
    }

    #[inline(always)]
    pub fn add(&mut self, slot: u32, amount: f32) {
        *self.head.get_mut(slot as usize).unwrap_or_else(|| self.tail.entry(slot).or_default()) += amount;
    }

    #[inline(always)]
    pub fn get(&self, slot: u32) -> f32 {
        self.head.get(slot as usize).or_else(|| self.tail.get(&slot)).copied().unwrap_or(0.0)
    }

    pub fn with_popularity(self, popularity: Mixture) -> Scores {
        let popular = popularity.first(self.head.len());
        self.with_known_popularity(popularity, &popular)
    }

    /// `popular` is its values for the head.
    pub fn with_known_popularity<'a>(mut self, popularity: Mixture<'a>, popular: &[f32]) -> Scores<'a> {
        vectorized(
            #[inline(always)]
            || self.head.iter_mut().zip(popular).for_each(|(sum, &popular)| *sum = combined(popular, *sum)),
        );
        Scores { head: self.head, tail: self.tail, popularity }
    }
}

/// What speaks against an item shrinks its popularity, but never to nothing.
#[inline(always)]
fn combined(popularity: f32, sum: f32) -> f32 {
    popularity * (popularity / (popularity - sum.min(0.0)).max(f32::MIN_POSITIVE)) + sum.max(0.0)
}

/// Sums together with popularity.
pub(super) struct Scores<'a> {
    /// These include it already.
    head: Vec<f32>,
    tail: Tail,
    pub popularity: Mixture<'a>,
}

/// Scores with further sums in their tail, which are kept elsewhere and count for a weight.
#[derive(Clone, Copy)]
pub(super) struct Joined<'a> {
    scores: &'a Scores<'a>,
    links: Option<(&'a Tail, f32)>,
}

impl<'a> Scores<'a> {
    pub fn alone(&'a self) -> Joined<'a> {
        Joined { scores: self, links: None }
    }

    pub fn with_links(&'a self, links: &'a Tail, weight: f32) -> Joined<'a> {
        Joined { scores: self, links: Some((links, weight)) }
    }
}

impl Joined<'_> {
    #[inline(always)]
    fn link(&self, slot: u32) -> Option<f32> {
        self.links.and_then(|(links, weight)| Some(weight * links.get(&slot)?))
    }

    /// Of the scores that popularity does not decide alone.
    pub fn highest(&self) -> f32 {
        let linked = self.links.iter().flat_map(|(links, _)| links.keys());
        let tail = linked.chain(self.scores.tail.keys()).map(|&slot| self.at(slot));
        tail.chain(self.scores.head.iter().copied()).fold(0.0, f32::max)
    }
}

impl Bounds for Joined<'_> {
    #[inline(always)]
    fn at(&self, slot: u32) -> f32 {
        let Scores { head, tail, popularity } = self.scores;
        let sum = || self.link(slot).unwrap_or(0.0) + tail.get(&slot).unwrap_or(&0.0);
        head.get(slot as usize).copied().unwrap_or_else(|| combined(popularity.of(slot), sum()))
    }

    fn offer(&self, search: &mut Search) {
        /// So that rounding never makes a bound too tight.
        const MARGIN: f32 = 1.001;
        let Scores { head, tail, popularity } = self.scores;
        head.offer(search);
        let rest = head.len()..popularity.slots();
        if rest.is_empty() {
            return;
        }
        // Few sums come near the floor, and only those are worth looking up their popularity.
        let most_popular = popularity.most_from(rest.start);
        let could_reach = |search: &Search, sum: f32| MARGIN * (most_popular + sum.max(0.0)) >= search.floor();
        // A slot has up to two sums, and one of them must go half of the way. That spares most of them a look-up of the other.
        let halfway = Some((search.floor() / (MARGIN * MARGIN) - most_popular) / 2.0)
            .filter(|&half| half > 0.0)
            .unwrap_or(f32::MIN);
        if let Some((links, weight)) = self.links {
            for (&slot, &link) in links {
                if weight * link >= halfway && could_reach(search, weight * link + tail.get(&slot).unwrap_or(&0.0)) {
                    search.offer(slot, || self.at(slot));
                }
            }
        }
        for (&slot, &sum) in tail.iter().filter(|&(_, &sum)| sum >= halfway) {
            let link = self.link(slot);
            if link.is_none_or(|link| link < halfway) && could_reach(search, sum + link.unwrap_or(0.0)) {
                search.offer(slot, || self.at(slot));
            }
        }
        let has_sum = |slot| tail.contains_key(&slot) || self.link(slot).is_some();
        search.descend(rest, &|level, first, bounds| popularity.fill(level, first, bounds), &has_sum);
    }
}
