//! How likely a person is to choose each item, by their whole history and their circle. It is cheap enough for the whole
//! catalogue.

use std::{borrow::Cow, cmp::Reverse};

use super::{
    Lists,
    binding::{Kept, Linked},
    history::Past,
    order::Subject,
};
use crate::{
    dataset::{Link, UserIx},
    math::{approximate::Half, vectorized},
    models::{Ranker, ranker::Packed},
    predict::LIKED,
    state::{Person, State},
};

/// How many of a trusted user's latest items are looked at.
const LATEST_OF_TRUSTED: usize = 300;
/// A history keeps the sums of its links if it holds one in this many items, so that they take at most 96 bytes a row.
const LONG_HISTORY: usize = 24;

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

/// Its arrays are by slot. All but the total may end early.
pub(super) struct Affinity<'a> {
    /// Above zero.
    pub total: Vec<f32>,
    pub linked: Cow<'a, Linked>,
    /// The share of the trusted users who liked the item.
    pub trusted: Vec<f32>,
    /// The attribute values that mark the history out.
    pub profile: Vec<Link>,
}

impl<'a> Affinity<'a> {
    pub fn new(Subject { state, lists, person, .. }: Subject<'a>) -> Self {
        let (ranker, rows) = (&lists.ranker, &person.rows);
        let mix = if rows.size() > 0 && ranker.is_trained() { WITH_HISTORY } else { NEWCOMER };
        let per_user = 1.0 / state.counts().users.max(1) as f32;
        let mut total = lists.popularity.now(ranker).mixed(mix.popularity * per_user, mix.trend * per_user);
        if !ranker.is_trained() {
            let linked = Cow::Owned(Linked::default());
            return Self { total, linked, trusted: Vec::new(), profile: Vec::new() };
        }
        let items = std::cell::LazyCell::new(|| lists.weighted_items(rows));
        let link = || {
            let sum = |links: &Packed| {
                let mut sums = vec![0.0; links.reach()];
                links.add_to(&mut sums, &items);
                sums.into_iter().map(Half::from).collect()
            };
            Linked { linear: sum(&ranker.linear), together: sum(&ranker.together) }
        };
        let kept = person.cached(&lists.kept, Kept::default);
        let linked = match kept {
            Cow::Borrowed(kept) if rows.size() * LONG_HISTORY > ranker.items.len() => {
                Cow::Borrowed(kept.linked.get_or_init(link))
            }
            _ => Cow::Owned(link()),
        };
        let (profile, trusted) = (lists.profile(state, &kept, || &items), lists.trusted(state, person));

        let mut personal = vec![0.0; total.len()];
        vectorized(
            #[inline(always)]
            || {
                for (sums, weight) in [(&linked.linear, 1.0), (&linked.together, TOGETHER)] {
                    for (personal, &sum) in personal.iter_mut().zip(sums) {
                        *personal += weight * f32::from(sum);
                    }
                }
                for (personal, share) in personal.iter_mut().zip(&trusted) {
                    *personal += mix.trust * share;
                }
            },
        );
        if rows.size() == 0 {
            let values = ranker.user_vocabulary.places_of(&rows.attributes);
            for link in values.iter().flat_map(|&value| &ranker.segments[value as usize]) {
                personal[link.to as usize] += SEGMENTS * link.weight / values.len() as f32;
            }
        }
        lists.content.spread(&profile, CONTENT, ranker.together.reach(), &mut personal);
        vectorized(
            #[inline(always)]
            || {
                // What speaks against an item shrinks its popularity, but never to nothing.
                for (total, &personal) in total.iter_mut().zip(&personal) {
                    *total = *total * (*total / (*total - personal.min(0.0))) + personal.max(0.0);
                }
            },
        );
        Self { total, linked, trusted, profile }
    }
}

impl Lists {
    fn profile<'a>(&self, state: &State, kept: &Kept, items: impl FnOnce() -> &'a [Link]) -> Vec<Link> {
        let edition = self.content.edition;
        if self.content.index.places() == 0 {
            return Vec::new();
        }
        if let Some((_, profile)) =
            kept.profile.lock().ok().and_then(|kept| kept.clone()).filter(|kept| kept.0 == edition)
        {
            return profile;
        }
        let profile = self.content.profile(items(), state.counts().items);
        _ = kept.profile.lock().map(|mut kept| *kept = Some((edition, profile.clone())));
        profile
    }

    fn trusted(&self, state: &State, person: &Person) -> Vec<f32> {
        let edges = person.rows.trusted();
        let mut shares = vec![0.0; if edges.is_empty() { 0 } else { self.slots.in_state().len() }];
        for edge in edges {
            let share = edge.weight / (edges.len() as f32 + 3.0);
            self.lately_liked(state, UserIx(edge.to)).iter().for_each(|&slot| shares[slot as usize] += share);
        }
        shares
    }

    /// What a trusted user has liked or bought, of their latest items. Each counts once and alike, so that a score does
    /// not give a rating away.
    pub(super) fn lately_liked(&self, state: &State, user: UserIx) -> &[u32] {
        self.kept[user.get()].get_or_init(Box::default).liked.get_or_init(|| {
            let mut latest = self.verdicts(state.user(user));
            if latest.len() > LATEST_OF_TRUSTED {
                let age = |past: &Past| (Reverse(past.moment), state.item_id(self.item(past.slot)));
                latest.select_nth_unstable_by_key(LATEST_OF_TRUSTED, age);
            }
            let is_like = |past: &Past| past.weight > Ranker::weight(LIKED) / self.ranker.typical_weight;
            latest.into_iter().take(LATEST_OF_TRUSTED).filter(is_like).map(|past| past.slot).collect()
        })
    }
}
