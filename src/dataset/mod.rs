//! Ids as dense indexes, and the rows as sparse matrices.

mod index;
mod matrix;
mod rows;
mod tables;
mod traits;

pub use index::{ItemIx, Register, UserIx};
pub use matrix::{Dataset, Described, Entry, STRONGEST_EDGES, Side, Sides, strongest_first};
pub use rows::Rows;
pub use tables::{EdgeRow, Entities, InteractionRow, RatingRow, Seconds, Tables, UNDATED, seconds};
pub use traits::{Trait, TraitValue, Vocabulary};
