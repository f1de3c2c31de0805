//! The live rows, indexed for reading. They outlive models, and know nothing of them.

mod accounts;
mod apply;
mod attributes;
mod binding;
mod catalogue;
mod embeddings;
mod load;
mod person;
mod raters;
mod resemblance;
mod sales;
mod search;
mod user;
mod words;

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::Serialize;

pub use attributes::{AttributeIndex, Axis, Census};
pub use binding::{Binder, Binding, IndexMap, Update};
pub use catalogue::Item;
pub use person::{Person, Visitor, VisitorEvent};
pub use raters::Rater;
pub use sales::Period;
pub use user::{Event, Pair, User};

use crate::{
    dataset::{ItemIx, Register, UserIx},
    domain::{Digest, Erasure, Id, Kinds, Scale, Time},
    math::prefetch_at,
};

/// Indexes go by arrival, and a deleted one is used again, so no answer may depend on their order.
pub struct State {
    pub scale: Scale,
    pub kinds: Kinds,
    kind_names: Register<smol_str::SmolStr>,
    user_ids: Register,
    users: Vec<User>,
    /// The log names an erased user only by this.
    by_digest: HashMap<Digest, UserIx>,
    erasures: HashMap<Digest, Erasure>,
    /// Stands in for anyone unknown.
    nobody: User,
    accounts: accounts::Accounts,
    sales: sales::Sales,
    catalogue: catalogue::Catalogue,
    counts: Counts,
}

/// How many rows the store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Counts {
    pub users: usize,
    pub items: usize,
    pub ratings: usize,
    pub interactions: usize,
    pub edges: usize,
}

impl State {
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn find_user(&self, id: &Id) -> Option<UserIx> {
        self.user_ids.find(id).map(UserIx)
    }

    /// The same for an id that may have been merged into an account.
    pub fn find_owner(&self, id: &Id) -> Option<UserIx> {
        self.find_user(self.owner(id))
    }

    pub fn find_item(&self, id: &Id) -> Option<ItemIx> {
        self.catalogue.ids.find(id).map(ItemIx)
    }

    /// One more than the highest index in use.
    pub fn user_slots(&self) -> usize {
        self.users.len()
    }

    pub fn item_slots(&self) -> usize {
        self.catalogue.items.len()
    }

    /// Every user. Those who had the most ratings at the last load come first.
    pub fn users(&self) -> impl Iterator<Item = UserIx> {
        (0..self.users.len() as u32).map(UserIx).filter(|user| self.user(*user).exists)
    }

    pub fn user(&self, user: UserIx) -> &User {
        &self.users[user.get()]
    }

    pub fn item(&self, item: ItemIx) -> &Item {
        &self.catalogue.items[item.get()]
    }

    /// False for an index that is free.
    pub fn has_item(&self, item: ItemIx) -> bool {
        self.catalogue.in_use.contains(item.get())
    }

    pub fn title(&self, item: ItemIx) -> Option<&smol_str::SmolStr> {
        self.catalogue.titles.get(item.get())?.as_ref()
    }

    /// Starts loading an item's id and title into the cache.
    pub fn prefetch_names(&self, item: ItemIx) {
        prefetch_at(&self.catalogue.ids, item.get());
        prefetch_at(&self.catalogue.titles, item.get());
    }

    /// Whether it has so many embeddings that a search of them takes milliseconds.
    pub fn has_many_embeddings(&self) -> bool {
        self.catalogue.embeddings.are_many()
    }

    pub fn user_id(&self, user: UserIx) -> &Id {
        &self.user_ids[user.get()]
    }

    pub fn item_id(&self, item: ItemIx) -> &Id {
        &self.catalogue.ids[item.get()]
    }

    /// Of a stored event.
    pub fn kind_name(&self, event: &Event) -> &str {
        &self.kind_names[event.name as usize]
    }

    /// An order of items that is the same in every process.
    pub fn by_id(&self) -> impl Fn(&ItemIx, &ItemIx) -> std::cmp::Ordering + Copy {
        |a, b| self.item_id(*a).cmp(self.item_id(*b))
    }

    /// For each item, whether lists may hold it.
    pub fn available(&self) -> &std::sync::Arc<fixedbitset::FixedBitSet> {
        &self.catalogue.available
    }

    pub fn attribute_index(&self) -> &AttributeIndex {
        &self.catalogue.index
    }

    /// Of every attribute that an item has ever had, in order.
    pub fn attribute_names(&self) -> &BTreeSet<smol_str::SmolStr> {
        &self.catalogue.attribute_names
    }

    pub fn has_rated(&self, user: &Id, item: &Id) -> bool {
        let pair = self.find_user(user).zip(self.find_item(item));
        pair.is_some_and(|(user, item)| self.item(item).raters.has(user))
    }

    /// When the user was last deleted, if ever.
    pub fn erased_at(&self, user: &Id) -> Option<Time> {
        (!self.erasures.is_empty()).then(|| Some(self.erasures.get(&user.digest())?.time)).flatten()
    }

    /// Whether the user's id has been erased after this position of the log, so that it then stood for someone else.
    pub fn erased_since(&self, user: UserIx, position: i64) -> bool {
        self.erasures.get(&self.user(user).digest).is_some_and(|erasure| erasure.position > position)
    }
}
