//! Whom an answer is for: a stored user, a visitor, or both.

use std::{borrow::Cow, collections::BTreeMap, sync::OnceLock};

use super::{Event, State, User};
use crate::{
    dataset::{Entry, ItemIx, UNDATED, UserIx},
    domain::{Attributes, Hides, Id, Kind},
};

/// What a request says of someone, beyond what is stored.
#[derive(Debug, Clone, Default)]
pub struct Visitor {
    /// On the store's scale.
    pub ratings: Vec<(Id, f64)>,
    pub seeds: Vec<Id>,
    pub attributes: Option<Attributes>,
}

pub struct Person<'a> {
    pub index: Option<UserIx>,
    pub rows: Cow<'a, User>,
}

impl Person<'_> {
    /// The items that stay out of their lists.
    pub fn seen(&self) -> impl Iterator<Item = ItemIx> {
        let hidden = self.rows.events.iter().filter(|event| event.kind.hides != Hides::Never).map(|event| event.item);
        self.rows.ratings.iter().map(|entry| ItemIx(entry.other)).chain(hidden)
    }

    /// What `work_out` gives. For a stored user to whom the request adds nothing, it is kept in their place in `cache`.
    pub fn cached<'c, T: Clone>(&self, cache: &'c [OnceLock<Box<T>>], work_out: impl FnOnce() -> T) -> Cow<'c, T> {
        match (self.index, &self.rows) {
            (Some(user), Cow::Borrowed(_)) => Cow::Borrowed(cache[user.get()].get_or_init(|| Box::new(work_out()))),
            _ => Cow::Owned(work_out()),
        }
    }
}

impl State {
    /// A stored user, or else nobody in particular.
    pub fn person(&self, id: Option<&Id>) -> Person<'_> {
        self.person_at(id.and_then(|id| self.find_user(id)))
    }

    pub fn person_at(&self, index: Option<UserIx>) -> Person<'_> {
        Person { index, rows: Cow::Borrowed(index.map_or(&self.nobody, |user| self.user(user))) }
    }

    /// The same with what a request adds. Unknown items say nothing about taste, and are passed over.
    pub fn visiting(&self, id: Option<&Id>, visitor: &Visitor) -> Person<'_> {
        let mut person = self.person(id);
        if visitor.ratings.is_empty() && visitor.seeds.is_empty() && visitor.attributes.is_none() {
            return person;
        }
        let rows = person.rows.to_mut();
        let stars = |(item, rating): &(Id, f64)| Some((self.find_item(item)?.0, self.scale.to_stars(*rating)));
        let rated: BTreeMap<u32, f32> = visitor.ratings.iter().filter_map(stars).collect();
        rows.ratings.retain(|entry| !rated.contains_key(&entry.other));
        rows.ratings.splice(..0, rated.into_iter().map(|(other, stars)| Entry { other, stars, time: UNDATED }));
        let seed = |item| Event::unstored(item, Kind { weight: 1.0, hides: Hides::Always }, UNDATED);
        rows.events.splice(..0, visitor.seeds.iter().filter_map(|item| self.find_item(item)).map(seed));
        if let Some(attributes) = &visitor.attributes {
            rows.attributes = attributes.clone();
        }
        person
    }
}
