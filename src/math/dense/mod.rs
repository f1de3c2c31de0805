//! Dense decompositions: on faer, or on ndarray-linalg with the `lapack` feature.

#[cfg_attr(feature = "lapack", path = "on_lapack.rs")]
#[cfg_attr(not(feature = "lapack"), path = "on_faer.rs")]
mod backend;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2};

pub use backend::{invert, solve, svd};

/// `U`, the singular values in falling order, and `V` of a thin decomposition.
pub type Svd = (Array2<f64>, Array1<f64>, Array2<f64>);

/// Sets `product` to `a` times `b`, on this thread alone. Each of those is a whole matrix, or the transpose of one.
pub fn multiply(mut product: ArrayViewMut2<f32>, a: ArrayView2<f32>, b: ArrayView2<f32>) {
    use faer::{Accum, MatMut, MatRef, Par};
    fn transposed(matrix: ArrayView2<'_, f32>) -> MatRef<'_, f32> {
        let ((rows, columns), is_by_rows) = (matrix.dim(), matrix.is_standard_layout());
        let numbers = matrix.to_slice_memory_order().expect("the matrix is whole");
        match is_by_rows {
            true => MatRef::from_column_major_slice(numbers, columns, rows),
            false => MatRef::from_row_major_slice(numbers, columns, rows),
        }
    }
    // faer is at its fastest by columns, and the transpose of a product is that of the factors the other way round.
    let (rows, columns) = product.dim();
    let product =
        MatMut::from_column_major_slice_mut(product.as_slice_mut().expect("the matrix is whole"), columns, rows);
    faer::linalg::matmul::matmul(product, Accum::Replace, transposed(b), transposed(a), 1.0, Par::Seq);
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
        let square = Array2::from_shape_fn((40, 40), |(a, b)| 0.5_f64.powi(a.abs_diff(b) as i32));
        let inverse = invert(square.triu(0).mapv(|value| value as f32)).unwrap();
        assert!(close(&square.dot(&inverse.mapv(f64::from)), &Array2::eye(40)));
    }

    #[test]
    fn a_weight_that_would_be_negative_becomes_zero() {
        let solved = solve_non_negative(&array![[4.0, 1.0], [1.0, 2.0]], &array![4.0, -1.0], 2).unwrap();
        assert_eq!(solved, array![1.0, 0.0]);
    }
}
