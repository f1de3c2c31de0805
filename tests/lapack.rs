//! The decompositions of the `lapack` feature, by themselves, so that testing them needs no second build of the library.

#[path = "../src/math/dense/on_lapack.rs"]
mod on_lapack;

use ndarray::{Array1, Array2, ArrayRef, Dimension};
use tastemaker::math::{
    Seed,
    dense::{self, Svd},
};

fn assert_close<D: Dimension>(one: &ArrayRef<f64, D>, other: &ArrayRef<f64, D>) {
    assert_eq!(one.shape(), other.shape());
    assert!(one.iter().zip(other).all(|(one, other)| (one - other).abs() < 1e-5), "{one} is not {other}");
}

#[test]
fn they_agree_with_the_default_ones() {
    let mut random = Seed::new(1).random();
    for (rows, columns) in [(1, 1), (40, 7), (7, 40), (200, 150)] {
        let matrix = Array2::from_shape_fn((rows, columns), |_| f64::from(random.normal()));
        let (left, values, right) = on_lapack::svd(&matrix).unwrap();
        assert_close(&values, &dense::svd(&matrix).unwrap().1);
        assert_close(&(left * values).dot(&right.t()), &matrix);

        let (gram, side) = (matrix.t().dot(&matrix) + 10.0 * Array2::eye(columns), Array1::ones(columns));
        assert_close(&on_lapack::solve(&gram, &side).unwrap(), &dense::solve(&gram, &side).unwrap());
        let inverses = [on_lapack::invert, dense::invert].map(|invert| invert(gram.triu(0).mapv(|value| value as f32)));
        let [own, default] = inverses.map(|inverse| inverse.unwrap().mapv(f64::from));
        assert_close(&own, &default);
        assert!(on_lapack::solve(&-gram, &side).is_none());
    }
}
