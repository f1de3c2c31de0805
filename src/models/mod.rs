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
pub use neighbours::{Links, Tally};
pub use placement::Placement;
pub use progress::{Progress, Stopped};
pub use ranker::Ranker;
pub use tensor::Tensor;

/// The users' and the items' vectors to start fitting from.
pub type Start = [crate::math::Matrix; 2];

pub fn knob(name: &str, default: f32) -> f32 {
    static KNOBS: std::sync::LazyLock<Vec<(String, f32)>> = std::sync::LazyLock::new(|| {
        std::env::vars().filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?))).collect()
    });
    KNOBS.iter().find(|k| k.0 == name).map_or(default, |k| k.1)
}

#[cfg(test)]
pub(crate) mod fixtures;
