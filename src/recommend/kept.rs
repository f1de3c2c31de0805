//! What lists keep from one request to the next. Each is worked out at the first read after a change, so that writes stay
//! cheap. No list is kept, nor its candidates.

use std::sync::{Arc, OnceLock};

use super::{binding::trained_head, sums::Tail};
use crate::{
    cache::{Cache, Size},
    dataset::{ItemIx, Link, UserIx},
    math::approximate::Half,
    models::Ranker,
};

/// A store keeps the sums of every history if they fit the first of these, and else those of long ones, within the second.
const ALL_SUMS_BYTES: usize = 128 << 20;
const LONG_SUMS_BYTES: usize = 16 << 20;
const OTHER_BYTES: usize = 8 << 20;

pub(super) struct Kept {
    pub linked: Cache<UserIx, Linked>,
    pub holds_everyone: bool,
    /// Used only if it `holds_everyone`.
    pub leanings: Cache<UserIx, Leanings>,
    /// The slots that those who trust the user are shown.
    pub liked: Cache<UserIx, Vec<u32>>,
    /// The attribute values that mark the user's history out.
    pub profiles: Cache<UserIx, Vec<Link>>,
    /// The new items that resemble an older one.
    pub lookalikes: Cache<ItemIx, Vec<Link>>,
    /// What popularity adds to the affinity of each slot of the head: for newcomers, and for those with a history.
    pub popular: [OnceLock<Vec<f32>>; 2],
}

/// The sums of a history's links. They go by slot, as far as links of each kind reach into the head.
#[derive(Default)]
pub(super) struct Linked {
    pub linear: Vec<Half>,
    pub together: Vec<Half>,
    pub together_in_tail: Tail,
}

/// What a history says of each item by itself: by its links, and by the attribute values that mark it out.
#[derive(Default)]
pub(super) struct Leanings {
    pub linked: Arc<Linked>,
    pub profile: Arc<Vec<Link>>,
    /// The sum of both.
    pub head: Vec<Half>,
    /// Without the links.
    pub tail: Tail,
}

/// What it shares is counted where that is kept.
impl Size for Leanings {
    fn heap_bytes(&self) -> usize {
        self.head.heap_bytes() + self.tail.heap_bytes()
    }
}

impl Size for Tail {
    fn heap_bytes(&self) -> usize {
        self.capacity() * 10
    }
}

impl Size for Linked {
    fn heap_bytes(&self) -> usize {
        self.linear.heap_bytes() + self.together.heap_bytes() + self.together_in_tail.heap_bytes()
    }
}

impl Kept {
    pub fn new(ranker: &Ranker, users: usize) -> Self {
        let holds_everyone =
            users * (ranker.linear.reach() + trained_head(ranker)) * size_of::<Half>() < ALL_SUMS_BYTES;
        Self {
            linked: Cache::new(if holds_everyone { ALL_SUMS_BYTES } else { LONG_SUMS_BYTES }),
            holds_everyone,
            leanings: Cache::new(ALL_SUMS_BYTES / 2),
            liked: Cache::new(OTHER_BYTES),
            profiles: Cache::new(OTHER_BYTES),
            lookalikes: Cache::new(OTHER_BYTES),
            popular: Default::default(),
        }
    }

    /// After a change to who counts as a user. Whatever forgets a user or the catalogue forgets this too.
    pub fn forget_popularity(&mut self) {
        self.popular.iter_mut().for_each(|popular| _ = popular.take());
    }

    /// After a change to their rows.
    pub fn forget_user(&mut self, user: UserIx) {
        self.linked.remove(&user);
        self.leanings.remove(&user);
        self.liked.remove(&user);
        self.profiles.remove(&user);
        self.forget_popularity();
    }

    /// After a change to any item, since that changes how rare its values and words are.
    pub fn forget_catalogue(&mut self) {
        self.leanings.clear();
        self.profiles.clear();
        self.lookalikes.clear();
        self.forget_popularity();
    }
}
