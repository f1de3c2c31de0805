//! The models: how each is fitted, and what it holds once trained. All work in stars, from 1 to 5.

mod auto;
mod biases;
mod blend;
pub mod factorization;
mod factors;
mod model;
mod neighbours;
pub mod offsets;
mod placement;
mod progress;
pub mod ranker;
pub mod tensor;

pub use auto::Auto;
pub use biases::Biases;
pub use blend::{Blend, CUES, Inputs};
pub use factors::{Evidence, Factors};
pub use model::{Known, Model, ModelName, RESIDUAL_UNIT, Undecodable};
pub use neighbours::{Links, Tally, strongest};
pub use placement::Placement;
pub use progress::{Progress, Stopped};
pub use ranker::Ranker;
pub use tensor::Tensor;

/// The users' and the items' vectors to start fitting from.
pub type Start = [crate::math::Matrix; 2];

#[cfg(test)]
pub(crate) mod fixtures;
