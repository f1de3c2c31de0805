//! MCA-BTD, from "Matrix factorization completed multicontext data for tensor-enhanced recommendation".
//!
//! A user x item x time x trust tensor is partly filled by matrix factorization, then decomposed into block terms.

mod als;
mod blocks;
mod context;
mod fill;
mod fit;

use serde::Deserialize;

pub use blocks::{Blocks, Shape};
pub use context::{Context, Deviations, Found, Opinion};
pub use fill::Source;
pub use fit::{Plan, fit};

use super::Auto;
use crate::math::Matrix;

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub blocks: usize,
    pub rank: usize,
    pub time_rank: usize,
    pub trust_rank: usize,
    pub time_bins: usize,
    pub trust_axis: bool,
    pub similar_users: usize,
    pub fill: Auto<f32>,
    pub fill_from: Source,
    pub penalty: Auto<f32>,
    pub core_penalty: f64,
}

impl Settings {
    pub fn shape(&self) -> Shape {
        Shape { blocks: self.blocks, rank: self.rank, time_rank: self.time_rank, trust_rank: self.trust_rank }
    }
}

/// Completed cells per rating, and the penalty on A and B.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Choice {
    pub fill: f32,
    pub penalty: f32,
}

/// What MCA-BTD holds besides A and B.
#[derive(Debug, Clone)]
pub struct Tensor {
    pub context: Context,
    pub choice: Choice,
    pub(super) blocks: Blocks,
    /// The blocks collapsed for each (t, k), and its offset.
    slices: Vec<Matrix>,
    pub(super) offsets: Vec<f32>,
}

impl Tensor {
    pub(super) fn new(context: Context, choice: Choice, blocks: Blocks, offsets: Vec<f32>) -> Self {
        Self { context, choice, slices: blocks.slices(), blocks, offsets }
    }

    /// Fills in what a user's vector is multiplied by in a cell, and returns the cell's offset.
    #[inline(always)]
    pub fn design(&self, item: &[f32], cell: usize, row: &mut [f32]) -> f32 {
        als::through(&self.slices[cell], item, row);
        self.offsets[cell]
    }

    /// The prediction in a cell, less the mean.
    #[inline(always)]
    pub fn product(&self, user: &[f32], item: &[f32], cell: usize) -> f32 {
        self.offsets[cell] + als::product(&self.slices[cell], user, item)
    }

    /// The same as a linear function of the item's vector: its constant and its weights.
    pub fn for_user(&self, user: &[f32], cell: usize) -> (f32, Vec<f32>) {
        let weight = |line: usize| f32::from(line == 0) + self.slices[cell].row(line).dot(&ndarray::aview1(user));
        (self.offsets[cell] + user[0], (0..user.len()).map(weight).collect())
    }

    pub(super) fn is_finite(&self) -> bool {
        self.slices.iter().flatten().chain(&self.offsets).all(|number| number.is_finite())
    }

    pub(super) fn is_sound(&self, width: usize) -> bool {
        self.context.is_sound()
            && [self.slices.len(), self.offsets.len()] == [self.context.time_bins() * self.context.levels; 2]
            && self.slices.iter().all(|slice| slice.dim() == (width, width))
    }
}
