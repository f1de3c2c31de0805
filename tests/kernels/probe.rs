//! The hot kernels by themselves, so that `.ci/kernels` can read their machine code without a whole release build.

#![allow(dead_code, unused_imports)]

#[path = "../../src/math/mod.rs"]
mod math;

#[path = "../../src/models"]
mod models {
    pub mod packed;
    pub mod ranker {
        pub mod network;
        pub mod sequence;
        pub use tastemaker::models::ranker::Steps;
    }
    pub use tastemaker::models::{Progress, Stopped};
}

use std::hint::black_box;

use math::{LeastSquares, Matrix, MatrixRows};
use models::{
    packed::Packed,
    ranker::{
        network::Network,
        sequence::{SequenceFit, SequenceModel},
    },
};
use tastemaker::dataset;

/// Makes the compiler emit each of them.
pub fn kernels() {
    black_box([
        Network::logits as *const (),
        Network::fit as _,
        SequenceModel::forecast as _,
        SequenceFit::learn as _,
        LeastSquares::solve as _,
        observe as _,
        add_links as _,
    ]);
}

fn observe(system: &mut LeastSquares, rows: &Matrix) {
    system.add(rows.nrows(), |index, row| {
        row.copy_from_slice(rows.at(index));
        (1.0, black_box(1.0))
    });
}

fn add_links(links: &Packed, sums: &mut [f32], items: &[dataset::Link]) {
    links.add_to(sums, items, |_| {});
}
