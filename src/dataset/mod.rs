//! Ids as dense indexes, and the rows as sparse matrices.

mod index;
mod tables;

pub use index::{ItemIx, Register, UserIx};
pub use tables::{EdgeRow, Entities, InteractionRow, RatingRow, Seconds, Tables, UNDATED, seconds};
