//! Whom an answer is for: a stored user, a visitor, or both.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{Event, State, User};
use crate::{
    cache::{Cache, Size},
    dataset::{Entry, ItemIx, UNDATED, UserIx},
    domain::{Attributes, Hides, Id, Kind, Time},
};

/// What a request says of someone, beyond what is stored.
#[derive(Debug, Clone, Default)]
pub struct Visitor {
    /// On the store's scale.
    pub ratings: Vec<(Id, f64)>,
    pub seeds: Vec<Id>,
    /// Oldest first.
    pub events: Vec<VisitorEvent>,
    pub attributes: Option<Attributes>,
}

#[derive(Debug, Clone)]
pub struct VisitorEvent {
    pub item: Id,
    pub kind: Kind,
    /// Left out, it came just before the next one.
    pub time: Option<Time>,
}

impl Visitor {
    /// How many rows it tells of.
    pub fn size(&self) -> usize {
        self.ratings.len() + self.seeds.len() + self.events.len()
    }
}

pub struct Person<'a> {
    pub index: Option<UserIx>,
    pub rows: Cow<'a, User>,
}

impl Person<'_> {
    /// The same person, had they never rated or met the item.
    pub fn without(&self, item: ItemIx) -> Self {
        let mut rows = User::clone(&self.rows);
        rows.ratings.retain(|entry| entry.other != item.0);
        rows.events.retain(|event| event.item != item);
        Self { index: self.index, rows: Cow::Owned(rows) }
    }

    /// What `work_out` gives. For a stored user to whom the request adds nothing, it is kept in `cache`.
    pub fn cached<T: Size>(&self, cache: &Cache<UserIx, T>, work_out: impl FnOnce() -> T) -> Arc<T> {
        match (self.index, &self.rows) {
            (Some(user), Cow::Borrowed(_)) => cache.get_or(user, work_out),
            _ => Arc::new(work_out()),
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
    pub fn visiting(&self, id: Option<&Id>, visitor: &Visitor, now: Time) -> Person<'_> {
        let mut person = self.person(id);
        if visitor.size() == 0 && visitor.attributes.is_none() {
            return person;
        }
        let rows = person.rows.to_mut();
        let stars = |(item, rating): &(Id, f64)| Some((self.find_item(item)?.0, self.scale.to_stars(*rating)));
        let rated: BTreeMap<u32, f32> = visitor.ratings.iter().filter_map(stars).collect();
        rows.ratings.retain(|entry| !rated.contains_key(&entry.other));
        rows.ratings.splice(..0, rated.into_iter().map(|(other, stars)| Entry { other, stars, time: UNDATED }));
        let seed = |item| Event::unstored(item, Kind { weight: 1.0, hides: Hides::Always }, None);
        rows.events.splice(..0, visitor.seeds.iter().filter_map(|item| self.find_item(item)).map(seed));
        let mut next = now;
        for event in visitor.events.iter().rev() {
            next = event.time.unwrap_or(Time(next.0.saturating_sub(1)));
            rows.events.extend(self.find_item(&event.item).map(|item| Event::unstored(item, event.kind, Some(next))));
        }
        rows.events.sort_by_key(Event::moment);
        if let Some(attributes) = &visitor.attributes {
            rows.attributes = attributes.clone();
        }
        person
    }
}
