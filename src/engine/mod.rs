//! The live state: a trained model and the store's current rows, from which every answer is computed.
//!
//! Answers are a function of those two alone, never of the order in which rows came. So replicas, restarts and
//! rollbacks agree, and a deletion needs no special case.

mod affinity;
mod apply;
mod catalogue;
pub mod drift;
mod explain;
mod filter;
mod load;
mod person;
mod predict;
mod profile;
mod raters;
mod recommend;
mod search;
mod similar;
mod sitting;
mod user;

use foldhash::HashMap;
use serde::Serialize;

pub use catalogue::Item;
pub use explain::Reasons;
pub use filter::{Cap, Condition, Filter};
pub use person::{Basis, Person, Visitor};
pub use predict::{Prediction, Predictor};
pub use recommend::{Listed, Query, RankBy};
pub use similar::Likeness;
pub use user::User;

use crate::{
    dataset::{ItemIx, Register, UserIx},
    domain::{Digest, Id, Kinds, Scale, Time},
    models::Model,
};

/// The model's users and items keep their indexes, and newer ones follow.
pub struct Engine {
    /// Training changes the blend and the ranker's links and mix in place, the last two before any list is served.
    pub model: Model,
    pub scale: Scale,
    kinds: Kinds,
    user_ids: Register,
    users: Vec<User>,
    /// Stands in for anyone unknown.
    nobody: User,
    catalogue: catalogue::Catalogue,
    erasures: HashMap<Digest, Time>,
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

impl Engine {
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub fn find_user(&self, id: &Id) -> Option<UserIx> {
        self.user_ids.find(id).map(UserIx).filter(|user| self.users[user.get()].present)
    }

    pub fn find_item(&self, id: &Id) -> Option<ItemIx> {
        self.catalogue.ids.find(id).map(ItemIx).filter(|item| self.item(*item).present)
    }

    /// Every user, in no particular order.
    pub fn users(&self) -> impl Iterator<Item = UserIx> {
        (0..self.users.len() as u32).map(UserIx).filter(|user| self.user(*user).present)
    }

    pub fn user(&self, user: UserIx) -> &User {
        &self.users[user.get()]
    }

    pub fn item(&self, item: ItemIx) -> &Item {
        &self.catalogue.items[item.get()]
    }

    pub fn user_id(&self, user: UserIx) -> &Id {
        &self.user_ids[user.get()]
    }

    pub fn item_id(&self, item: ItemIx) -> &Id {
        &self.catalogue.ids[item.get()]
    }

    pub fn is_available(&self, item: ItemIx) -> bool {
        self.catalogue.available[item.get()]
    }

    pub fn has_rated(&self, user: &Id, item: &Id) -> bool {
        let pair = self.find_user(user).zip(self.find_item(item));
        pair.is_some_and(|(user, item)| self.item(item).raters.place(user.0).is_some())
    }

    /// When the user was last deleted, if ever.
    pub fn erased_at(&self, user: &Id) -> Option<Time> {
        (!self.erasures.is_empty()).then(|| self.erasures.get(&user.digest()).copied()).flatten()
    }
}
