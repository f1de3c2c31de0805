//! Splits, replay and scores. Everything is computed through the engine, so what is measured is what is served.

mod lists;
mod ratings;
mod split;

pub use lists::{ListScores, RELEVANT, score_lists, top_ten};
pub use ratings::{Accuracy, inputs_for, replay};
pub use split::{Split, pair_fraction, time_cut};
