//! Items like an item, and users like a user.

use serde::Deserialize;

use super::{Basis, Engine, Listed, Person, Query};
use crate::{
    dataset::{ItemIx, UserIx},
    math::{MatrixRows, Top, dot},
    models::ranker::Mix,
};

/// Ratings that one co-occurrence request reads. Past that, it samples the item's raters.
const MOST_STEPS: usize = 4_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Likeness {
    /// The ranker's links and shared attributes, weighted by agreement in taste.
    #[default]
    Blend,
    /// Equation 2 of the MCA-BTD paper: shared raters over the root of the product of the two items' counts.
    Cooccurrence,
}

/// Of the factors, leaving the biases out.
fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let product = |a: &[f32], b: &[f32]| dot(a, b) - a[0] * b[0];
    (product(a, b) / (product(a, a) * product(b, b)).max(1e-12).sqrt()).clamp(-1.0, 1.0)
}

impl Engine {
    /// Leaves out what `person` has seen.
    pub fn similar_items(&self, item: ItemIx, likeness: Likeness, person: &Person, query: &Query) -> Vec<Listed> {
        let mut query = query.clone();
        query.filter.exclude.push(self.item_id(item).clone());
        if likeness == Likeness::Cooccurrence {
            return self.list(person, &query, |scores| self.cooccurrence(item, scores), |_, score| score);
        }
        let closeness = |scores: &mut Vec<f32>| {
            self.start_with_popularity(person, &Mix { popularity: 0.01, ..Mix::default() }, scores);
            let links = self.model.ranker.links.of(item.0).filter(|link| link.1 > 0.0);
            let strongest = links.clone().map(|link| link.1).fold(1e-9, f32::max);
            links.for_each(|link| scores[link.0 as usize] += 0.8 * link.1 / strongest);
            let profile = self.profile([(item.0, 1.0)].into_iter());
            let total: f32 = profile.iter().map(|each| each.1).sum();
            for (held, strength) in profile {
                self.catalogue.holders[held as usize]
                    .iter()
                    .for_each(|&other| scores[other as usize] += 0.19 * strength / total);
            }
        };
        let vector = |item| self.catalogue.vector(&self.model, 0, item);
        self.list(person, &query, closeness, |other, closeness| {
            closeness * (0.6 + 0.4 * cosine(vector(item.0), vector(other)))
        })
    }

    /// What an item's neighbours rest on.
    pub fn item_basis(&self, item: ItemIx) -> Basis {
        match (self.model.ranker.links.of(item.0).next().is_none(), self.item(item)) {
            (false, item) if item.raters.is_empty() => Basis::Interactions,
            (false, _) => Basis::Ratings,
            (true, item) if item.traits.is_empty() => Basis::Popularity,
            (true, _) => Basis::Attributes,
        }
    }

    fn cooccurrence(&self, item: ItemIx, scores: &mut Vec<f32>) {
        scores.clear();
        scores.resize(self.catalogue.items.len(), 0.0);
        let raters = self.item(item).raters.iter().map(|rater| &self.users[rater.0 as usize]);
        let stride = 1 + raters.clone().map(|user| user.ratings.len()).sum::<usize>() / MOST_STEPS;
        for user in raters.filter(|user| (user.digest.0 as usize).is_multiple_of(stride)) {
            user.ratings.iter().for_each(|entry| scores[entry.other as usize] += stride as f32);
        }
        let count = self.item(item).raters.len() as f32;
        for (score, other) in scores.iter_mut().zip(&self.catalogue.items).filter(|(score, _)| **score > 0.0) {
            *score = (*score / (count * other.raters.len() as f32).sqrt()).min(1.0);
        }
    }

    /// The users that MCA-BTD adds to those whom this one trusts, nearest first.
    pub fn similar_in_circle(&self, user: UserIx) -> Vec<UserIx> {
        let tensor = self.model.members.iter().find_map(|member| member.1.tensor.as_ref());
        let mut similar =
            tensor.zip(self.trained(user.0)).map_or(Vec::new(), |(tensor, row)| tensor.context.similar[row].to_vec());
        similar.sort_by(|a, b| b.1.total_cmp(&a.1));
        similar.into_iter().filter(|other| self.trained(other.0).is_some()).map(|other| UserIx(other.0)).collect()
    }

    /// The user's row in the model, if their ratings are the ones that it was trained on.
    fn unchanged(&self, user: UserIx) -> Option<usize> {
        self.trained(user.0).filter(|&row| self.model.checksums.get(row) == Some(&self.user(user).checksum))
    }

    /// Works out the vectors that [`Self::similar_users`] needs, for a few users from `first` on, and returns where to
    /// go on. All at once could hold the engine's lock for long.
    pub fn prepare_users(&self, first: usize) -> Option<usize> {
        let next = self.users.len().min(first + 256);
        let stale = (first as u32..next as u32)
            .map(UserIx)
            .filter(|&user| !self.user(user).ratings.is_empty() && self.unchanged(user).is_none());
        stale.for_each(|user| self.prepare(&self.person_at(user)));
        (next < self.users.len()).then_some(next)
    }

    /// The users with ratings whose tastes point most nearly the same way, by cosine.
    pub fn similar_users(&self, user: UserIx, count: usize) -> Vec<(UserIx, f32)> {
        let person = self.person_at(user);
        let own = &self.taste(&person).vectors[0];
        let mut top = Top::new(count, |a: &UserIx, b: &UserIx| self.user_id(*a).cmp(self.user_id(*b)));
        for other in self.users().filter(|&other| other != user && !self.user(other).ratings.is_empty()) {
            let score = match self.unchanged(other) {
                Some(row) => cosine(own, self.model.lead().users.at(row)),
                None => cosine(own, &self.taste(&self.person_at(other)).vectors[0]),
            };
            top.offer(score, other);
        }
        top.finish().into_iter().map(|(score, other)| (other, score)).collect()
    }
}
