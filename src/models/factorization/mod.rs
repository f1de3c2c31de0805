//! gAB and TG, from "User-item content awareness in matrix factorization based collaborative recommender systems".
//!
//! They are one model with two similarities: each vector is pulled toward the centroid of those with like attributes.

mod centroid;
pub mod paper;
mod prior;
pub mod sampler;

pub use centroid::Similarity;
pub use prior::Precisions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Gab,
    Tg,
}

impl Method {
    /// The factor on the centroid in equations 6 and 10.
    fn pull(self) -> f32 {
        match self {
            Self::Gab => 1.0,
            Self::Tg => 2.0 / 3.0,
        }
    }
}
