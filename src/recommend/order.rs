//! An order of the whole catalogue, of which only the start is ever worked out.

use super::{
    Eligible, Lists, Placement,
    boosts::Factors,
    search::{Best, Bounds, Scoring, search},
    sums::Sums,
};
use crate::{
    dataset::ItemIx,
    domain::Time,
    math::Top,
    predict::{Predictor, Ratings},
    state::{Person, State},
};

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

    /// With a score that lets it follow the `list`, whose scores never rise.
    pub fn after(self, list: &[Self]) -> Self {
        Self { score: list.last().map_or(self.score, |last| self.score.min(last.score)), ..self }
    }
}

/// Gives the best so many of the eligible items, best first.
pub(super) type Order<'a> = Box<dyn Fn(&Eligible, usize) -> Vec<Scored> + 'a>;

/// Offers `best` the eligible items by their `score`s, which boosts may have raised above their `bounds`.
pub(super) fn search_boosted(
    Subject { lists, factors, .. }: Subject,
    bounds: &(impl Bounds + ?Sized),
    eligible: &Eligible,
    score: &dyn Fn(ItemIx, f32) -> f32,
    best: &mut Best,
) {
    let Some(raised) = &factors.raised else {
        return search(lists, bounds, eligible, Scoring { score: Some(score), slack: 1.0 }, best);
    };
    // Apart, or a large boost of a few items would leave every bound too loose to pass anything over.
    let (mut boosted, mut others) = (eligible.clone(), eligible.clone());
    boosted.keep(raised);
    others.remove_set(raised);
    search(lists, bounds, &others, Scoring { score: Some(score), slack: 1.0 }, best);
    search(lists, bounds, &boosted, Scoring { score: Some(score), slack: factors.most }, best);
}

/// The first `count` of the eligible items once they are boosted, best first. No `score` exceeds its bound.
pub(super) fn first(
    subject @ Subject { state, factors, .. }: Subject,
    bounds: &(impl Bounds + ?Sized),
    eligible: &Eligible,
    score: impl Fn(ItemIx, f32) -> f32,
    count: usize,
) -> Vec<Scored> {
    let by_id = state.by_id();
    let mut best: Best = Top::new(count, &by_id);
    search_boosted(subject, bounds, eligible, &|item, bound| factors.of(item) * score(item, bound), &mut best);
    best.finish().into_iter().map(|(score, item)| Scored::new(item, score)).collect()
}

/// The same of a few items that have their scores.
pub(super) fn first_among(
    Subject { state, factors, .. }: Subject,
    scored: &[Scored],
    eligible: &Eligible,
    count: usize,
) -> Vec<Scored> {
    let boosted = scored.iter().map(|scored| Scored::new(scored.item, factors.of(scored.item) * scored.score));
    first_as_scored(state, boosted, eligible, count)
}

/// The same where those scores hold their boosts already.
pub(super) fn first_as_scored(
    state: &State,
    scored: impl Iterator<Item = Scored>,
    eligible: &Eligible,
    count: usize,
) -> Vec<Scored> {
    let mut top = Top::new(count, state.by_id());
    scored.filter(|scored| eligible.has(scored.item)).for_each(|scored| top.offer(scored.score, scored.item));
    top.finish().into_iter().map(|(score, item)| Scored::new(item, score)).collect()
}

/// The items of `leaders` once they are boosted, and then the `rest`, whose scores are scaled to stay below theirs.
pub(super) fn led_by<'a>(subject: Subject<'a>, leaders: &'a [Scored], rest: Order<'a>) -> Order<'a> {
    Box::new(move |eligible, count| {
        let mut list = first_among(subject, leaders, eligible, count);
        if list.len() < count {
            let tail = rest(&without(eligible, leaders), count - list.len());
            let scale =
                list.last().zip(tail.first()).map_or(1.0, |(last, next)| 0.5 * last.score / next.score.max(1e-20));
            list.extend(tail.into_iter().map(|scored| Scored { score: scale * scored.score, ..scored }));
        }
        list
    })
}

pub(super) fn without(eligible: &Eligible, taken: &[Scored]) -> Eligible {
    let mut left = eligible.clone();
    left.remove(taken.iter().map(|scored| scored.item));
    left
}

/// Recent bestsellers. Where rows have no times, or few are recent, it goes by all of them.
pub(super) fn by_popularity(subject @ Subject { lists, .. }: Subject) -> Order {
    let scores = Sums::default().with_popularity(lists.popularity.now(&lists.ranker).mixed(0.01, 1.0));
    Box::new(move |eligible, count| first(subject, &scores.alone(), eligible, |_, users| users, count))
}
