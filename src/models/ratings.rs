//! The rating models of one training run, with the users and items that they knew.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Blend, Factors, Inputs, ModelName, Start, Tensor, Vectors};
use crate::{
    dataset::{Dataset, Described, Entry, NO_INDEX, Register, Seconds, Tables},
    domain::{Invalid, Scale},
    math::{Matrix, MatrixRows, prefetch},
};

/// Residuals are summed as whole numbers of this size, so that the order of adding and removing cannot matter.
pub const RESIDUAL_UNIT: f32 = 1.0 / 65_536.0;

/// The users or the items that a model knew.
#[derive(Debug, Clone, Default)]
pub struct Known {
    pub ids: Arc<Register>,
    pub described: Described,
    /// Ratings at training, as far as the last entity that had any.
    pub counts: Vec<u32>,
}

impl Known {
    pub fn count(&self, index: u32) -> u32 {
        self.counts.get(index as usize).copied().unwrap_or(0)
    }

    /// Whether an entity that has `count` ratings now had nearly all of them at training.
    pub fn had_most_of(&self, index: usize, count: usize) -> bool {
        self.counts.get(index).is_some_and(|&then| 20 * then as usize >= 19 * count)
    }
}

#[derive(Debug, Clone)]
pub struct RatingModel {
    /// Its stars mean ratings on this, whatever the store's scale has become since.
    pub scale: Scale,
    /// The log position of the rows that it was trained on.
    pub position: i64,
    /// The time of its newest rating.
    pub newest: Seconds,
    pub users: Known,
    pub items: Known,
    /// The first is gAB or TG. It leads: time offsets, items' live biases and the chance of liking rest on it.
    pub members: Vec<Factors>,
    pub blend: Blend,
    /// Each item's sum of [`Self::frozen_residual`] at training.
    pub residual_sums: Vec<i64>,
    /// Each user's sum of [`Entry::checksum`] at training.
    pub checksums: Vec<u32>,
}

impl RatingModel {
    /// What answers before the first training.
    pub fn untrained(scale: Scale) -> Self {
        Self {
            scale,
            position: 0,
            newest: 0,
            users: Known::default(),
            items: Known::default(),
            members: vec![Factors::untrained()],
            blend: Blend::even(1),
            checksums: Vec::new(),
            residual_sums: Vec::new(),
        }
    }

    pub fn new(tables: &Tables, data: &Dataset, members: Vec<Factors>) -> Self {
        let known = |ids: &Register, described: &Described, side: &crate::dataset::Side| Known {
            ids: ids.clone().into(),
            described: described.clone(),
            counts: side.rows.iter().map(|row| row.len() as u32).collect(),
        };
        let mut model = Self {
            scale: tables.scale,
            position: tables.position,
            newest: tables.ratings.iter().map(|row| row.time).max().unwrap_or(0),
            users: known(&tables.users.ids, data.users, &data.ratings.users),
            items: known(&tables.items.ids, data.items, &data.ratings.items),
            blend: Blend::even(members.len()),
            members,
            checksums: data
                .ratings
                .users
                .rows
                .iter()
                .map(|row| row.iter().map(Entry::checksum).fold(0, u32::wrapping_add))
                .collect(),
            residual_sums: Vec::new(),
        };
        let rows = &data.ratings.items.rows;
        let sum = |item: usize| {
            rows[item]
                .iter()
                .map(|entry| model.frozen_residual(Some(entry.other as usize), item as u32, entry.stars))
                .sum()
        };
        model.residual_sums = (0..rows.len()).into_par_iter().map(sum).collect();
        model
    }

    pub fn is_trained(&self) -> bool {
        !self.items.ids.is_empty()
    }

    pub fn has_ratings(&self) -> bool {
        !self.items.counts.is_empty()
    }

    pub fn lead(&self) -> &Factors {
        &self.members[0]
    }

    /// MCA-BTD's place in `members`, with its tensor.
    pub fn tensor(&self) -> Option<(usize, &Tensor)> {
        self.members.iter().enumerate().find_map(|(place, member)| Some((place, member.tensor.as_ref()?)))
    }

    /// The member's place in `members`, or `None` for the blend. Before training, every name gives the fallback.
    pub fn member(&self, name: ModelName) -> Result<Option<usize>, Invalid> {
        match self.members.iter().position(|member| member.name == name) {
            None if name != ModelName::Blend && self.is_trained() => {
                Err(Invalid::new("model_not_trained", format!("model {name} is not among training.members")))
            }
            place => Ok(place),
        }
    }

    /// The blend, then the members.
    pub fn names(&self) -> impl Iterator<Item = ModelName> {
        [ModelName::Blend].into_iter().chain(self.members.iter().map(|member| member.name))
    }

    /// Starts loading what a prediction reads of an item into the cache, but for its vectors.
    #[inline(always)]
    pub fn prefetch_item(&self, item: u32) {
        self.members.iter().for_each(|member| prefetch(&member.item_offsets[item as usize]));
        prefetch(&self.items.described.values[item as usize]);
    }

    /// A rating's residual against the model as it was trained, in [`RESIDUAL_UNIT`]s.
    pub fn frozen_residual(&self, user: Option<usize>, item: u32, stars: f32) -> i64 {
        let lead = self.lead();
        let user = &lead.user(user.map_or(NO_INDEX, |user| user as u32));
        ((stars - lead.product(user, &lead.item(item))).clamp(-8.0, 8.0) / RESIDUAL_UNIT) as i64
    }

    /// A member's vectors in the order of newer tables, to start training from. Newcomers are placed at the centre.
    pub fn start(&self, factors: &Factors, tables: &Tables, data: &Dataset) -> Start {
        let aligned = |known: &Known, ids: &Register, count: usize, vectors: &Vectors, centre: &[f32]| {
            let mut start = Matrix::zeros((count, factors.width()));
            for (index, id) in ids[..count].iter().enumerate() {
                let old = known.ids.find(id).filter(|&old| known.count(old) > 0);
                start.at_mut(index).copy_from_slice(old.and_then(|old| vectors.get(old)).as_deref().unwrap_or(centre));
            }
            start
        };
        [
            aligned(
                &self.users,
                &tables.users.ids,
                data.ratings.users.rows.len(),
                &factors.users,
                &factors.user_placement.centre,
            ),
            aligned(
                &self.items,
                &tables.items.ids,
                data.ratings.items.rows.len(),
                &factors.items,
                &factors.item_placement.centre,
            ),
        ]
    }

    /// The stars that `member` gives, or the blend for `None`.
    pub fn stars(&self, inputs: &Inputs, member: Option<usize>) -> f32 {
        member.map_or_else(|| self.blend.predict(inputs), |member| inputs.members[member].clamp(1.0, 5.0))
    }

    pub fn is_finite(&self) -> bool {
        self.members.iter().all(Factors::is_finite) && self.blend.is_finite()
    }

    /// Whether serving it cannot index out of bounds.
    pub(super) fn is_sound(&self) -> bool {
        (1..=3).contains(&self.members.len())
            && [&self.users, &self.items].iter().all(|known| known.counts.len() <= known.ids.len())
            && self.members.iter().all(|member| member.is_sound(self.users.counts.len(), self.items.counts.len()))
            && self.is_finite()
    }
}
