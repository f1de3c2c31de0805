//! What follows from a person's ratings, attributes and edges: their vectors, and how they use the scale.

use std::sync::Arc;

use serde::Serialize;

use super::Ratings;
use crate::{
    cache::Size,
    dataset::{Entry, Link, UserIx},
    math::prefetch,
    models::{Evidence, Tally, strongest},
    state::{Person, State},
};

/// A history this long is costly to work out a taste from.
const HEAVY: usize = 5000;
/// A person's statistics are shrunk as if they also had this many typical ratings.
const TYPICAL_RATINGS: f32 = 5.0;
const TYPICAL_TOP_SHARE: f32 = 0.25;
/// A taste keeps these means, and a history of items with many attributes has thousands of values.
const MOST_MEANS: usize = 128;
const MEAN_BELIEF: f32 = 10.0;

pub(super) struct Taste {
    /// One for each member of the model.
    pub vectors: Vec<Vec<f32>>,
    /// MCA-BTD apart from time and trust, as a constant and weights for an item's vector.
    pub lasting: (f32, Vec<f32>),
    /// The mean and the variance of the person's ratings, and the variance of their residuals, all shrunk.
    pub mean: f32,
    pub variance: f32,
    pub noise: f32,
    /// By how much their share of ratings at the top of the scale is above the typical one.
    pub top_excess: f32,
    /// Their mean residual on each value of an item's attribute.
    pub by_value: Vec<Link>,
}

impl Taste {
    /// Starts loading it into the cache, while a list does other work.
    pub fn prefetch(&self) {
        self.vectors.iter().chain([&self.lasting.1]).for_each(|vector| prefetch(vector));
        prefetch(&self.by_value);
    }
}

impl Size for Taste {
    fn heap_bytes(&self) -> usize {
        let vectors = self.vectors.iter().chain([&self.lasting.1]).map(Size::heap_bytes).sum::<usize>();
        vectors + self.vectors.heap_bytes() + self.by_value.heap_bytes()
    }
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

/// Working out a taste costs as much as its history, so a very long one affords that only once in this many ratings.
pub fn ratings_per_taste(person: &Person) -> usize {
    let ratings = person.rows.ratings.len();
    if ratings < HEAVY { 1 } else { ratings / 100 }
}

impl Ratings {
    /// What a predicted rating for this person rests on. Interactions do not inform one.
    pub fn basis(&self, state: &State, person: &Person) -> Basis {
        let rows = &person.rows;
        match () {
            () if !self.model.is_trained() => Basis::Popularity,
            () if !rows.ratings.is_empty() => Basis::Ratings,
            () if rows.trusted().iter().any(|edge| state.user(UserIx(edge.to)).size() > 0) => Basis::Trust,
            () if !self.model.users.described.vocabulary.places_of(&rows.attributes).is_empty() => Basis::Attributes,
            () => Basis::Popularity,
        }
    }

    /// Works out now what the next read for this person would have to.
    pub fn prepare(&self, person: &Person) {
        self.taste(person);
    }

    pub(super) fn taste(&self, person: &Person) -> Arc<Taste> {
        person.cached(&self.tastes, || self.work_out_taste(person))
    }

    fn work_out_taste(&self, person: &Person) -> Taste {
        let (rows, lead) = (&person.rows, self.model.lead());
        let ratings: Vec<Entry> = rows.ratings.iter().map(|entry| self.read(entry)).collect();
        let in_model = |edge: &Link| Some(Link { to: self.trained(UserIx(edge.to))? as u32, ..*edge });
        let trusted: Vec<Link> = rows.trusted().iter().filter_map(in_model).collect();
        let values = self.model.users.described.vocabulary.places_of(&rows.attributes);
        let evidence = Evidence { ratings: &ratings, values: &values, trusted: &trusted };
        let trained = person.index.and_then(|user| self.trained(user));
        let vectors: Vec<_> = self.model.members.iter().map(|member| member.user_now(trained, evidence)).collect();

        let residual = |entry: &Entry| entry.stars - lead.product(&vectors[0], &lead.item(entry.other));
        let residuals: Vec<f32> = ratings.iter().map(residual).collect();
        let shrunk = |prior: f32, sum: f32| (sum + TYPICAL_RATINGS * prior) / (ratings.len() as f32 + TYPICAL_RATINGS);
        let stars = ratings.iter().map(|entry| entry.stars);
        let mean = shrunk(lead.mean, stars.clone().sum());
        let lasting = self
            .model
            .tensor()
            .map(|(member, tensor)| tensor.for_user(&vectors[member], tensor.context.cell(self.model.newest, 0)));
        Taste {
            lasting: lasting.unwrap_or_default(),
            mean,
            variance: shrunk(1.0, stars.clone().map(|stars| (stars - mean).powi(2)).sum()),
            noise: shrunk(1.0 / lead.learned.noise_precision, residuals.iter().map(|each| each * each).sum()),
            top_excess: shrunk(TYPICAL_TOP_SHARE, stars.filter(|&stars| stars >= 5.0).count() as f32)
                - TYPICAL_TOP_SHARE,
            by_value: self.means_by_value(&ratings, &residuals),
            vectors,
        }
    }

    /// The shrunk mean residual on each value that the rated items had at training: the largest few, in order of value.
    fn means_by_value(&self, ratings: &[Entry], residuals: &[f32]) -> Vec<Link> {
        let described = &self.model.items.described;
        // Each value's count lies beside its sum.
        Tally::lend(2 * described.vocabulary.shared.len(), |sums| {
            for (entry, &residual) in ratings.iter().zip(residuals) {
                let values = described.values[entry.other as usize].iter();
                sums.add(values.flat_map(|value| [Link::new(2 * value, residual), Link::new(2 * value + 1, 1.0)]));
            }
            let sums: Vec<_> = sums.drain().collect();
            let mean = |[sum, count]: &[Link; 2]| Link::new(sum.to / 2, sum.weight / (count.weight + MEAN_BELIEF));
            strongest(MOST_MEANS, sums.as_chunks().0.iter().map(mean))
        })
    }
}
