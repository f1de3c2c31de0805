//! How likely a person is to choose each item, by their whole history and their circle.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Lists,
    history::Past,
    kept::{Leanings, Linked},
    order::Subject,
    sums::{Joined, Scores, Sums, Tail},
};
use crate::{
    dataset::{Link, UserIx},
    math::{Top, approximate::Half, vectorized},
    models::Ranker,
    predict::LIKED,
    state::{Person, State},
};

/// How many of a trusted user's latest items are looked at.
const LATEST_OF_TRUSTED: usize = 300;
/// A history is long if it has a row for this many items of the head.
const LONG_HISTORY: usize = 24;
/// Of the sums that such a history has in the tail, the strongest.
const MOST_IN_TAIL: usize = 896;
/// About how many of an item's links lead into the tail.
const LINKS_INTO_TAIL: usize = 24;

/// What each signal counts for, where the linear links count for 1.
struct Mix {
    /// Of the share of users who have an item: at all, and lately.
    popularity: f32,
    trend: f32,
    trust: f32,
}

const WITH_HISTORY: Mix = Mix { popularity: 0.03, trend: 0.03, trust: 0.1 };
const NEWCOMER: Mix = Mix { popularity: 0.1, trend: 0.2, trust: 1.0 };
pub(super) const TOGETHER: f32 = 0.2;
const CONTENT: f32 = 0.01;
const SEGMENTS: f32 = 0.3;

pub(super) struct Affinity<'a> {
    /// Without the links into the tail.
    scores: Scores<'a>,
    pub leanings: Arc<Leanings>,
    /// The share of the trusted users who liked the item.
    pub trusted: Sums,
}

impl<'a> Affinity<'a> {
    pub fn new(Subject { state, lists, person, .. }: Subject<'a>) -> Self {
        let (ranker, rows) = (&lists.ranker, &person.rows);
        let has_history = rows.size() > 0 && ranker.is_trained();
        let mix = if has_history { WITH_HISTORY } else { NEWCOMER };
        let per_user = 1.0 / state.counts().users.max(1) as f32;
        let popularity = lists.popularity.now(ranker).mixed(mix.popularity * per_user, mix.trend * per_user);
        if !ranker.is_trained() {
            let (leanings, trusted) = Default::default();
            return Self { scores: Sums::default().with_popularity(popularity), leanings, trusted };
        }
        let lean = || lists.lean(state, person);
        let leanings =
            if lists.kept.holds_everyone { person.cached(&lists.kept.leanings, lean) } else { lean().into() };
        let trusted = lists.trusted(state, person, leanings.tail.len());

        // A copy of a table needs no hashing, and the trusted one has room for the rest.
        let mut personal =
            Sums { head: leanings.head.iter().map(|&sum| sum.into()).collect(), tail: trusted.tail.clone() };
        vectorized(
            #[inline(always)]
            || {
                for (personal, share) in personal.head.iter_mut().zip(&trusted.head) {
                    *personal += mix.trust * share;
                }
            },
        );
        personal.tail.values_mut().for_each(|share| *share *= mix.trust);
        leanings.tail.iter().for_each(|(&slot, &sum)| personal.add(slot, sum));
        if rows.size() == 0 {
            let values = ranker.user_vocabulary.places_of(&rows.attributes);
            for link in values.iter().flat_map(|&value| &ranker.segments[value as usize]) {
                personal.add(link.to, SEGMENTS * link.weight / values.len() as f32);
            }
        }
        let popular =
            lists.kept.popular[usize::from(has_history)].get_or_init(|| popularity.first(personal.head.len()));
        Self { scores: personal.with_known_popularity(popularity, popular), leanings, trusted }
    }

    /// Above zero for every slot.
    pub fn total(&self) -> Joined<'_> {
        self.scores.with_links(&self.leanings.linked.together_in_tail, TOGETHER)
    }
}

impl Linked {
    #[inline(always)]
    pub fn together(&self, slot: u32) -> f32 {
        let in_tail = || self.together_in_tail.get(&slot).copied().unwrap_or(0.0);
        self.together.get(slot as usize).map_or_else(in_tail, |&sum| sum.into())
    }
}

fn halved(sums: &[f32]) -> Vec<Half> {
    let mut halves = vec![Half::default(); sums.len()];
    vectorized(
        #[inline(always)]
        || halves.iter_mut().zip(sums).for_each(|(half, &sum)| *half = sum.into()),
    );
    halves
}

impl Lists {
    fn lean(&self, state: &State, person: &Person) -> Leanings {
        let (Self { ranker, content, kept, .. }, rows) = (self, &person.rows);
        let items = std::cell::LazyCell::new(|| self.weighted_items(rows));
        let is_long = rows.size() * LONG_HISTORY > self.trained_head();
        let link = || self.link(&items, is_long);
        let linked = if is_long || kept.holds_everyone { person.cached(&kept.linked, link) } else { link().into() };
        let profile = match content.index.places() {
            0 => Arc::default(),
            _ => person.cached(&kept.profiles, || content.profile(&items, state.counts().items)),
        };
        let mut sums = Sums::new(self.head(state));
        vectorized(
            #[inline(always)]
            || {
                for (linked, weight) in [(&linked.linear, 1.0), (&linked.together, TOGETHER)] {
                    sums.head.iter_mut().zip(linked).for_each(|(sum, &linked)| *sum += weight * f32::from(linked));
                }
            },
        );
        let score = |slot| sums.head.get(slot as usize).copied().unwrap_or_else(|| TOGETHER * linked.together(slot));
        let inherited = content.inherited(&profile, ranker, score);
        content.spread(&profile, CONTENT, &inherited, ranker, &mut sums);
        Leanings { head: halved(&sums.head), tail: sums.tail, linked, profile }
    }

    fn link(&self, items: &[Link], is_long: bool) -> Linked {
        let (ranker, head) = (&self.ranker, self.trained_head());
        let expected = if ranker.together.reach() > head { LINKS_INTO_TAIL * items.len() } else { 0 };
        let mut beyond = Vec::with_capacity(expected);
        let [linear, together] = [&ranker.linear, &ranker.together].map(|links| {
            let mut sums = vec![0.0; links.reach().min(head)];
            links.add_to(&mut sums, items, |link| beyond.push(link));
            halved(&sums)
        });
        // A table that had to grow would hash them all again.
        let mut tail = Tail::with_capacity_and_hasher(beyond.len(), Default::default());
        beyond.iter().for_each(|link| *tail.entry(link.to).or_default() += link.weight);
        if is_long {
            let mut strongest = Top::new(MOST_IN_TAIL, |one: &(u32, f32), other| one.0.cmp(&other.0));
            tail.into_iter().for_each(|(slot, sum)| strongest.offer(sum.abs(), (slot, sum)));
            tail = strongest.unordered().into_iter().map(|(_, entry)| entry).collect();
        }
        Linked { linear, together, together_in_tail: tail }
    }

    /// Its tail has `room` for that many more.
    fn trusted(&self, state: &State, person: &Person, room: usize) -> Sums {
        let edges = person.rows.trusted();
        let mut shares = Sums::new(if edges.is_empty() { 0 } else { self.head(state) });
        let likes = Vec::from_iter(edges.iter().map(|edge| self.lately_liked(state, UserIx(edge.to))));
        if shares.head.len() < self.slots.in_state().len() {
            shares.tail.reserve(room + likes.iter().map(|liked| liked.len()).sum::<usize>());
        }
        for (edge, liked) in edges.iter().zip(likes) {
            let share = edge.weight / (edges.len() as f32 + 3.0);
            liked.iter().for_each(|&slot| shares.add(slot, share));
        }
        shares
    }

    /// What a trusted user has liked or bought, of their latest items. Each counts once and alike, so that a score does
    /// not give a rating away.
    pub(super) fn lately_liked(&self, state: &State, user: UserIx) -> Arc<Vec<u32>> {
        self.kept.liked.get_or(user, || {
            let mut latest = self.latest_verdicts(state.user(user), LATEST_OF_TRUSTED);
            if latest.len() > LATEST_OF_TRUSTED {
                let age = |past: &Past| (Reverse(past.moment), state.item_id(self.item(past.slot)));
                latest.select_nth_unstable_by_key(LATEST_OF_TRUSTED, age);
            }
            let is_like = |past: &Past| past.weight > Ranker::weight(LIKED) / self.ranker.typical_weight;
            latest.iter().take(LATEST_OF_TRUSTED).filter(|past| is_like(past)).map(|past| past.slot).collect()
        })
    }
}
