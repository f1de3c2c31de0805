//! Dense decompositions: on faer, or on ndarray-linalg with the `lapack` feature.

use ndarray::{Array1, Array2};

pub use backend::{invert, solve, svd};

/// `U`, the singular values in falling order, and `V` of a thin decomposition.
pub type Svd = (Array2<f64>, Array1<f64>, Array2<f64>);

#[cfg(not(feature = "lapack"))]
mod backend {
    use faer::{
        Mat, MatRef, Side,
        linalg::solvers::{DenseSolveCore, Solve},
    };

    use super::{Array1, Array2, Svd};

    fn to_faer(matrix: &Array2<f64>) -> Mat<f64> {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[[row, column]])
    }

    /// Reads by columns, which is quick in faer's layout.
    fn transposed<T: Copy>(matrix: MatRef<'_, T>) -> Array2<T> {
        Array2::from_shape_fn((matrix.ncols(), matrix.nrows()), |(column, row)| matrix[(row, column)])
    }

    /// The inverse of a symmetric positive definite matrix.
    pub fn invert(matrix: &Array2<f32>) -> Option<Array2<f32>> {
        let matrix = MatRef::from_column_major_slice(matrix.as_slice()?, matrix.nrows(), matrix.ncols());
        let inverse = matrix.llt(Side::Lower).ok()?.inverse();
        Some(transposed(inverse.as_ref()))
    }

    /// Solves a symmetric positive definite system.
    pub fn solve(matrix: &Array2<f64>, side: &Array1<f64>) -> Option<Array1<f64>> {
        let solved = to_faer(matrix).llt(Side::Lower).ok()?.solve(Mat::from_fn(side.len(), 1, |row, _| side[row]));
        Some(solved.col(0).iter().copied().collect())
    }

    pub fn svd(matrix: &Array2<f64>) -> Option<Svd> {
        let svd = to_faer(matrix).thin_svd().ok()?;
        let values = svd.S().column_vector().iter().copied().collect();
        Some((transposed(svd.U().transpose()), values, transposed(svd.V().transpose())))
    }
}

#[cfg(feature = "lapack")]
mod backend {
    use ndarray_linalg::{InverseC, JobSvd, SVDDC, SolveC};

    use super::{Array1, Array2, Svd};

    /// The inverse of a symmetric positive definite matrix.
    pub fn invert(matrix: &Array2<f32>) -> Option<Array2<f32>> {
        matrix.invc().ok()
    }

    /// Solves a symmetric positive definite system.
    pub fn solve(matrix: &Array2<f64>, side: &Array1<f64>) -> Option<Array1<f64>> {
        matrix.solvec(side).ok()
    }

    pub fn svd(matrix: &Array2<f64>) -> Option<Svd> {
        let (left, values, right) = matrix.svddc(JobSvd::Some).ok()?;
        Some((left?, values, right?.reversed_axes()))
    }
}

/// Minimises `xᵀ gram x − 2 xᵀ moment`, keeping the first `non_negative` of x at zero or above.
pub fn solve_non_negative(gram: &Array2<f64>, moment: &Array1<f64>, non_negative: usize) -> Option<Array1<f64>> {
    let (mut gram, mut moment) = (gram.clone(), moment.clone());
    loop {
        let solved = solve(&gram, &moment)?;
        let negative = (0..non_negative).filter(|&index| solved[index] < 0.0);
        let Some(worst) = negative.min_by(|&a, &b| solved[a].total_cmp(&solved[b])) else { return Some(solved) };
        gram.row_mut(worst).fill(0.0);
        gram.column_mut(worst).fill(0.0);
        (gram[[worst, worst]], moment[worst]) = (1.0, 0.0);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    fn close(a: &Array2<f64>, b: &Array2<f64>) -> bool {
        (a - b).iter().all(|gap| gap.abs() < 1e-5)
    }

    #[test]
    fn decompositions_multiply_back() {
        let tall = array![[1.0, 2.0], [3.0, -1.0], [0.5, 4.0]];
        let (left, values, right) = svd(&tall).unwrap();
        assert!(values[0] > values[1] && close(&(left * values).dot(&right.t()), &tall));
        let square = tall.t().dot(&tall);
        let inverse = invert(&square.mapv(|value| value as f32)).unwrap();
        assert!(close(&square.dot(&inverse.mapv(f64::from)), &Array2::eye(2)));
    }

    #[test]
    fn a_weight_that_would_be_negative_becomes_zero() {
        let solved = solve_non_negative(&array![[4.0, 1.0], [1.0, 2.0]], &array![4.0, -1.0], 2).unwrap();
        assert_eq!(solved, array![1.0, 0.0]);
    }
}
