//! Ids as dense indexes, and the rows as sparse matrices.

mod index;
mod matrix;
mod rows;
mod tables;
mod vocabulary;

pub use crate::math::Link;
pub use index::{ItemIx, NO_INDEX, Register, UserIx};
pub use matrix::{Dataset, Described, Entry, Links, STRONGEST_EDGES, Side, Sides, strongest_first};
pub use rows::Rows;
pub use tables::{EdgeRow, Entities, InteractionRow, RatingRow, Seconds, Tables, UNDATED, millis, seconds};
pub use vocabulary::{AttributeValue, Scalar, Vocabulary};
