//! Splits, replay and scores. Everything is computed through the engine, so what is measured is what is served.

mod lists;
mod ratings;
mod split;
mod steps;

pub use lists::{ListScores, Marked};
pub use ratings::{Accuracy, inputs_for, replay};
pub use split::{Split, newest_rows, pair_fraction};
pub use steps::{Pace, Step, replay_steps};
