//! Numerical building blocks, which know nothing of ratings.

// Iterator adaptors are not reliably inlined into code for a wider instruction set, and index loops are.
#![allow(clippy::needless_range_loop)]

pub mod approximate;
mod bytes;
mod cholesky;
pub mod dense;
mod errors;
mod layer;
mod least_squares;
mod link;
mod peaks;
mod random;
mod tally;
mod top;
mod vector;

pub use bytes::{add_bytes, multiply_bytes, to_bytes};
pub use errors::Errors;
pub use layer::Layer;
pub use least_squares::{LeastSquares, MAX_WIDTH};
pub use link::Link;
pub use peaks::{FAN, PeakedCounts, TOP_LEVEL};
pub use random::{Random, Seed};
pub use tally::Tally;
pub use top::Top;
pub use vector::{
    Block, LANES, Matrix, MatrixRows, add_product, add_scaled, blocks, dot, instructions, one_block_at_a_time, padded,
    prefetch, prefetch_at, reaching, sum, vectorized,
};
