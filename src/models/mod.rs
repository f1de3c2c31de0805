//! The models: how each is fitted, and what it holds once trained. All work in stars, from 1 to 5.

mod auto;
mod biases;
mod blend;
mod circles;
pub mod factorization;
mod factors;
mod name;
mod neighbours;
pub mod offsets;
mod packed;
mod placement;
mod progress;
pub mod ranker;
mod ratings;
pub mod saved;
pub mod tensor;
mod vectors;

use std::sync::Arc;

use crate::domain::Scale;
pub use crate::math::Tally;
pub use auto::Auto;
pub use biases::Biases;
pub use blend::{Blend, Features, Inputs, Uncertainty};
pub use circles::Circles;
pub use factors::{Evidence, Factors, Fitted};
pub use name::ModelName;
pub use neighbours::strongest;
pub use packed::Packed;
pub use placement::Placement;
pub use progress::{Progress, Stopped};
pub use ranker::Ranker;
pub use ratings::{Known, RESIDUAL_UNIT, RatingModel};
pub use tensor::Tensor;
pub use vectors::Vectors;

/// What a version serves. Each part has its own ids, so that a server can replace one after the other.
#[derive(Debug, Clone)]
pub struct Model {
    pub ratings: Arc<RatingModel>,
    pub circles: Arc<Circles>,
    pub ranker: Arc<Ranker>,
}

impl Model {
    /// Of freshly fitted parts.
    pub fn new(ratings: impl Into<Arc<RatingModel>>, ranker: Ranker) -> Self {
        let ratings = ratings.into();
        Self { circles: Circles::of(&ratings).into(), ranker: ranker.sharing_ids(&ratings).into(), ratings }
    }

    /// What answers before the first training.
    pub fn untrained(scale: Scale) -> Self {
        Self::new(RatingModel::untrained(scale), Ranker::untrained(scale))
    }
}

/// The users' and the items' vectors to start fitting from.
pub type Start = [crate::math::Matrix; 2];

#[cfg(test)]
pub(crate) mod fixtures;
