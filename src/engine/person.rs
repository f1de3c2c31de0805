//! Whom an answer is for: a stored user or a visitor, and the taste that follows from their rows.

use std::borrow::Cow;

use serde::Serialize;

use super::{Engine, User, user::Touch};
use crate::{
    dataset::{Entry, ItemIx, UNDATED, UserIx},
    domain::{Attributes, Id, Kind},
    models::Evidence,
};

const HEAVY: usize = 5000;

#[derive(Clone)]
pub(super) struct Taste {
    /// One for each member of the model.
    pub vectors: Vec<Vec<f32>>,
    /// The mean and the variance of the user's ratings, and the variance of their residuals, all shrunk.
    pub mean: f32,
    pub variance: f32,
    pub noise: f32,
    /// The share of ratings at the top of the scale, shrunk.
    pub top_share: f32,
    /// The mean residual on each item trait.
    pub by_trait: Vec<(u32, f32)>,
}

/// What an answer rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Ratings,
    Interactions,
    Trust,
    Attributes,
    Popularity,
}

impl Basis {
    pub const ALL: [Self; 5] = [Self::Ratings, Self::Interactions, Self::Trust, Self::Attributes, Self::Popularity];

    pub fn name(self) -> &'static str {
        ["ratings", "interactions", "trust", "attributes", "popularity"][self as usize]
    }
}

/// What a request says of someone, beyond what is stored.
#[derive(Default)]
pub struct Visitor {
    /// On the store's scale.
    pub ratings: Vec<(Id, f64)>,
    pub seeds: Vec<Id>,
    pub attributes: Option<Attributes>,
}

/// Whom an answer is for.
pub struct Person<'a> {
    pub(super) user: Cow<'a, User>,
    /// Their row in the model, if it has one.
    pub(super) trained: Option<usize>,
}

impl Person<'_> {
    /// The items that stay out of their lists.
    pub fn seen(&self) -> impl Iterator<Item = ItemIx> {
        let hidden = self.user.touches.iter().filter(|touch| touch.kind.hides).map(|touch| touch.item);
        self.user.ratings.iter().map(|entry| entry.other).chain(hidden).map(ItemIx)
    }

    /// Working out a taste costs as much as its history, so a very long one affords that only once in this many ratings.
    pub fn ratings_per_taste(&self) -> usize {
        if self.user.ratings.len() < HEAVY { 1 } else { self.user.ratings.len() / 100 }
    }
}

impl Engine {
    /// A stored user, or else nobody in particular.
    pub fn person(&self, id: Option<&Id>) -> Person<'_> {
        match id.and_then(|id| self.find_user(id)) {
            Some(user) => self.person_at(user),
            None => Person { user: Cow::Borrowed(&self.nobody), trained: None },
        }
    }

    pub(super) fn person_at(&self, user: UserIx) -> Person<'_> {
        Person { user: Cow::Borrowed(self.user(user)), trained: self.trained(user.0) }
    }

    /// The same with what a request adds. Unknown items say nothing about taste, and are passed over.
    pub fn visiting(&self, id: Option<&Id>, visitor: &Visitor) -> Person<'_> {
        let mut person = self.person(id);
        if visitor.ratings.is_empty() && visitor.seeds.is_empty() && visitor.attributes.is_none() {
            return person;
        }
        let user = person.user.to_mut();
        user.changed();
        let rated = visitor
            .ratings
            .iter()
            .filter_map(|(item, rating)| Some((self.find_item(item)?.0, self.scale.to_stars(*rating))));
        let rated: std::collections::BTreeMap<u32, f32> = rated.collect();
        user.ratings.retain(|entry| !rated.contains_key(&entry.other));
        user.ratings.splice(..0, rated.into_iter().map(|(other, stars)| Entry { other, stars, time: UNDATED }));
        let seed = |item: ItemIx| Touch {
            item: item.0,
            name: "seed".into(),
            kind: Kind { weight: 1.0, hides: true },
            time: UNDATED,
        };
        user.touches.extend(visitor.seeds.iter().filter_map(|item| self.find_item(item)).map(seed));
        if let Some(attributes) = &visitor.attributes {
            user.traits = self.user_traits(attributes);
        }
        person
    }

    pub(super) fn trained(&self, user: u32) -> Option<usize> {
        (self.model.users.count(user) > 0 && !self.users[user as usize].forgotten).then_some(user as usize)
    }

    pub(super) fn user_traits(&self, attributes: &Attributes) -> Vec<u32> {
        let vocabulary = &self.model.users.described.vocabulary;
        let mut traits: Vec<_> =
            vocabulary.traits(&attributes.to_map()).iter().filter_map(|held| vocabulary.shared.find(held)).collect();
        traits.sort_unstable();
        traits
    }

    /// What a list for this person rests on. Interactions do not inform a predicted rating.
    pub fn basis(&self, person: &Person, for_list: bool) -> Basis {
        let user = &person.user;
        match () {
            () if !self.model.is_trained() => Basis::Popularity,
            () if !user.ratings.is_empty() => Basis::Ratings,
            () if for_list && !user.touches.is_empty() => Basis::Interactions,
            () if user.trusted().iter().any(|edge| self.users[edge.0 as usize].size() > 0) => Basis::Trust,
            () if !user.traits.is_empty() => Basis::Attributes,
            () => Basis::Popularity,
        }
    }

    /// Works out now what the next read for this person would have to.
    pub fn prepare(&self, person: &Person) {
        self.taste(person);
    }

    pub(super) fn taste<'a>(&self, person: &'a Person) -> &'a Taste {
        let user = &*person.user;
        user.taste.get_or_init(|| {
            let trusted: Vec<_> =
                user.trusted().iter().copied().filter(|edge| self.trained(edge.0).is_some()).collect();
            let evidence = Evidence { ratings: &user.ratings, traits: &user.traits, trusted: &trusted };
            let vectors: Vec<_> =
                self.model.members.iter().map(|member| member.1.user_now(person.trained, evidence)).collect();
            let lead = self.model.lead();
            let shrunk = |prior: f32, sum: f32| (sum + 5.0 * prior) / (user.ratings.len() as f32 + 5.0);
            let stars = user.ratings.iter().map(|entry| entry.stars);
            let mean = shrunk(lead.mean, stars.clone().sum());
            let residual = |entry: &Entry| entry.stars - lead.product(&vectors[0], lead.item(entry.other));
            let residuals: Vec<_> = user.ratings.iter().map(|entry| (entry.other, residual(entry))).collect();
            Taste {
                mean,
                variance: shrunk(1.0, stars.clone().map(|stars| (stars - mean).powi(2)).sum()),
                noise: shrunk(1.0 / lead.learned.noise_precision, residuals.iter().map(|each| each.1 * each.1).sum()),
                top_share: shrunk(0.25, stars.filter(|&stars| stars >= 5.0).count() as f32),
                by_trait: self.means_by_trait(&residuals),
                vectors,
            }
        })
    }
}
