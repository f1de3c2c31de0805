//! The decompositions on ndarray-linalg and the system's OpenBLAS.

use ndarray::{Array1, Array2};
use ndarray_linalg::{FactorizeCInto, InverseCInto, JobSvd, SVDDC, SolveC, UPLO};

use super::Svd;

// The library's own feature for this would also build a downloader and its cryptography.
#[allow(unsafe_code)]
#[link(name = "openblas")]
unsafe extern "C" {}

/// The inverse of a symmetric positive definite matrix, given its upper triangle.
pub fn invert(matrix: Array2<f32>) -> Option<Array2<f32>> {
    matrix.factorizec_into(UPLO::Upper).ok()?.invc_into().ok()
}

/// Solves a symmetric positive definite system.
pub fn solve(matrix: &Array2<f64>, side: &Array1<f64>) -> Option<Array1<f64>> {
    matrix.solvec(side).ok()
}

pub fn svd(matrix: &Array2<f64>) -> Option<Svd> {
    let (left, values, right) = matrix.svddc(JobSvd::Some).ok()?;
    Some((left?, values, right?.reversed_axes()))
}
