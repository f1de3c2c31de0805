//! The decompositions on faer, which needs no system library.

use faer::{
    Accum, Mat, MatMut, MatRef, Side,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch},
        matmul::triangular::{BlockStructure, matmul},
        solvers::Solve,
        triangular_inverse::invert_lower_triangular,
    },
};
use ndarray::{Array1, Array2};

use super::Svd;

fn to_faer(matrix: &Array2<f64>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[[row, column]])
}

fn from_faer(matrix: MatRef<'_, f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.shape(), |place| matrix[place])
}

/// The inverse of a symmetric positive definite matrix, given its upper triangle. It works in place, since the
/// system takes as long to hand out the memory for a few copies as the sums take.
pub fn invert(mut matrix: Array2<f32>) -> Option<Array2<f32>> {
    use BlockStructure::{TriangularLower as Lower, TriangularUpper as Upper};
    let (size, cores) = (matrix.nrows(), faer::get_global_parallelism());
    let mut own = MatMut::from_column_major_slice_mut(matrix.as_slice_mut()?, size, size);
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f32>(size, cores, Default::default()));
    cholesky_in_place(own.as_mut(), Default::default(), cores, MemStack::new(&mut scratch), Default::default()).ok()?;
    let mut root = Mat::zeros(size, size);
    invert_lower_triangular(root.as_mut(), own.as_ref(), cores);
    matmul(own, Lower, Accum::Replace, root.transpose(), Upper, &root, Lower, 1.0, cores);
    // Sixteen lines at a time, to use all of each cache line.
    for first in (0..size).step_by(16) {
        for place in 0..size.min(first + 16) {
            (first.max(place)..size.min(first + 16)).for_each(|line| matrix[[line, place]] = matrix[[place, line]]);
        }
    }
    Some(matrix)
}

/// Solves a symmetric positive definite system.
pub fn solve(matrix: &Array2<f64>, side: &Array1<f64>) -> Option<Array1<f64>> {
    let solved = to_faer(matrix).llt(Side::Lower).ok()?.solve(Mat::from_fn(side.len(), 1, |row, _| side[row]));
    Some(solved.col(0).iter().copied().collect())
}

pub fn svd(matrix: &Array2<f64>) -> Option<Svd> {
    let svd = to_faer(matrix).thin_svd().ok()?;
    let values = svd.S().column_vector().iter().copied().collect();
    Some((from_faer(svd.U()), values, from_faer(svd.V())))
}
