//! The solver as its paper prints it: alternating gradient descent from a truncated SVD, without biases.

use ndarray::{Array2, s};
use rayon::prelude::*;
use serde::Deserialize;

use super::{
    Method,
    centroid::{Centroid, Similarity},
};
use crate::{
    dataset::{Dataset, Side},
    math::{LANES, Matrix, MatrixRows, Seed, add_scaled, dense, dot, padded},
    models::{Auto, Progress, Stopped},
};

/// Table 2 of the paper. `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub epsilon: f64,
    pub rank: usize,
    pub lambda: f32,
    pub gamma: Auto<f32>,
    pub eta: f32,
    pub theta_items: f32,
    pub theta_users: f32,
    pub c_items: f32,
    pub c_users: f32,
    pub svd_share: f32,
    pub sigma: f32,
    pub cap_steps: bool,
    pub iterations: usize,
}

/// L_gAB or L_TG. Vectors keep the shared layout, so column 0, the bias, stays zero.
struct Objective<'a> {
    method: Method,
    sides: [&'a Side; 2],
    centroids: [Centroid; 2],
    /// λ and λγ.
    penalties: [f32; 2],
}

impl<'a> Objective<'a> {
    fn new(data: &'a Dataset, method: Method, settings: &Settings) -> Self {
        let sides = [&data.ratings.users, &data.ratings.items];
        let [users, items] = sides.map(|side| side.rows.len());
        let similarity =
            |theta, c| if method == Method::Gab { Similarity::Logistic { theta, c } } else { Similarity::Cosine };
        let centroids = [
            Centroid::new(&data.users.values, users, similarity(settings.theta_users, settings.c_users)),
            Centroid::new(&data.items.values, items, similarity(settings.theta_items, settings.c_items)),
        ];
        let gamma = settings.gamma.0.unwrap_or(users as f32 / items.max(1) as f32);
        Self { method, sides, centroids, penalties: [settings.lambda, settings.lambda * gamma] }
    }

    /// The penalty's term in equations 6 to 9, less its factor.
    fn shrinkage(&self, side: usize, vectors: &Matrix) -> Matrix {
        let centroid = &self.centroids[side];
        let mut terms = vectors.clone();
        for block in 0..vectors.ncols() / LANES {
            for (entity, others) in centroid.of(&vectors.column_block(block)).iter().enumerate() {
                let (own, pull) =
                    if self.method == Method::Gab { (1.0, 1.0) } else { (1.0 + 2.0 * centroid.total(entity), 2.0) };
                let term = &mut terms.at_mut(entity)[block * LANES..][..LANES];
                term.iter_mut().zip(others).for_each(|(term, other)| *term = own * *term - pull * other);
            }
        }
        terms
    }

    /// Equations 4 and 5. Each penalty is a quadratic form in the vectors; TG's has this form for symmetric weights.
    fn loss(&self, vectors: &[Matrix; 2]) -> f64 {
        let error = |(user, entry): (usize, &crate::dataset::Entry)| {
            f64::from(entry.stars - dot(vectors[0].at(user), vectors[1].at(entry.other as usize))).powi(2)
        };
        let penalty = |side: usize| -> f64 {
            let terms = self.shrinkage(side, &vectors[side]);
            terms.iter().zip(&vectors[side]).map(|(term, value)| f64::from(self.penalties[side] * term * value)).sum()
        };
        self.sides[0].rows.cells().map(error).sum::<f64>() + penalty(0) + penalty(1)
    }

    /// Equations 6 to 9, which are half the loss's gradient, and a bound on each row's curvature.
    fn gradient(&self, side: usize, vectors: &[Matrix; 2]) -> (Matrix, Vec<f32>) {
        let mut gradient = self.shrinkage(side, &vectors[side]) * self.penalties[side];
        let rows = gradient.flat_mut().par_chunks_mut(vectors[side].ncols()).enumerate();
        let curvatures = rows.map(|(entity, gradient)| {
            let mut curvature = 1.0 + 5.0 * self.penalties[side];
            for entry in &self.sides[side].rows[entity] {
                let other = vectors[1 - side].at(entry.other as usize);
                add_scaled(gradient, dot(vectors[side].at(entity), other) - entry.stars, other);
                curvature += dot(other, other);
            }
            curvature
        });
        let curvatures = curvatures.collect();
        (gradient, curvatures)
    }

    /// Equations 12 to 15.
    fn descend(&self, vectors: &mut [Matrix; 2], settings: &Settings) {
        for side in 0..2 {
            let (gradient, curvatures) = self.gradient(side, vectors);
            for (entity, curvature) in curvatures.into_iter().enumerate() {
                // A row's gradient grows with its count of ratings, so the printed step alone diverges.
                let step = if settings.cap_steps { settings.eta.min(1.0 / curvature) } else { settings.eta };
                add_scaled(vectors[side].at_mut(entity), -step, gradient.at(entity));
            }
        }
    }
}

pub fn fit(
    data: &Dataset,
    method: Method,
    settings: &Settings,
    seed: Seed,
    progress: &Progress,
) -> Result<[Matrix; 2], Stopped> {
    let objective = Objective::new(data, method, settings);
    let mut vectors = start(data, settings, seed)?;
    let mut last = objective.loss(&vectors);
    for _ in 0..settings.iterations {
        progress.step()?;
        objective.descend(&mut vectors, settings);
        let loss = objective.loss(&vectors);
        // The listing would also stop at a rising loss, and return a model that has begun to diverge.
        if !loss.is_finite() || (0.0..settings.epsilon).contains(&((last - loss) / last)) {
            break;
        }
        last = loss;
    }
    Ok(vectors)
}

/// Equation 16.
fn start(data: &Dataset, settings: &Settings, seed: Seed) -> Result<[Matrix; 2], Stopped> {
    let mut random = seed.named("start").random();
    Ok(truncated_svd(data, settings.rank, seed)?.map(|mut vectors| {
        let mix =
            |value: f32| settings.svd_share * value + (1.0 - settings.svd_share) * settings.sigma * random.normal();
        vectors.slice_mut(s![.., 1..=settings.rank]).mapv_inplace(mix);
        vectors
    }))
}

/// `P_K S_K` and `Q_K` of section 3.5, with unknown ratings as zero, by subspace iteration.
pub fn truncated_svd(data: &Dataset, rank: usize, seed: Seed) -> Result<[Matrix; 2], Stopped> {
    let (users, items) = (&data.ratings.users, &data.ratings.items);
    let mut vectors = [users, items].map(|side| Matrix::zeros((side.rows.len(), padded(rank + 1))));
    let size = (rank + 8).min(users.rows.len()).min(items.rows.len());
    if size == 0 {
        return Ok(vectors);
    }
    let decompose = |side: &Side, basis: &Array2<f64>| {
        let mut product = Array2::zeros((side.rows.len(), size));
        side.rows.cells().for_each(|(row, entry)| {
            product.row_mut(row).scaled_add(entry.stars.into(), &basis.row(entry.other as usize))
        });
        dense::svd(&product).ok_or_else(|| Stopped::Failed("the SVD did not converge".into()))
    };
    let mut random = seed.named("svd").random();
    let mut basis = Array2::from_shape_simple_fn((items.rows.len(), size), || f64::from(random.normal()));
    for _ in 0..6 {
        basis = decompose(items, &decompose(users, &basis)?.0)?.0;
    }
    let (left, values, rotation) = decompose(users, &basis)?;
    let rank = rank.min(size);
    for (vectors, found) in vectors.iter_mut().zip([left * values, basis.dot(&rotation)]) {
        vectors.slice_mut(s![.., 1..=rank]).assign(&found.slice(s![.., ..rank]).mapv(|value| value as f32));
    }
    Ok(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{dataset::Described, models::fixtures};

    /// Groups of equal size make the normalised weights symmetric, where equations 6 to 9 are exact.
    fn in_groups(count: usize) -> Described {
        Described { values: (0..count as u32).map(|entity| [entity % 2]).collect(), ..Described::default() }
    }

    #[test]
    fn the_gradients_match_finite_differences() {
        let (tables, described) = (
            fixtures::grid(8, 6, |user, item| ((user + item) % 3 > 0).then_some(1.0 + (user * item % 5) as f32)),
            [in_groups(8), in_groups(6)],
        );
        let settings = Settings { lambda: 0.8, ..fixtures::settings("training.paper") };
        let data = Dataset::new(&tables, described.each_ref());
        for method in [Method::Gab, Method::Tg] {
            let objective = Objective::new(&data, method, &settings);
            let vectors = start(&data, &settings, Seed::new(1)).unwrap();
            for (side, place) in [(0, [0, 1]), (0, [5, 4]), (1, [2, 2]), (1, [5, 5])] {
                let moved = |by: f32| {
                    let mut moved = vectors.clone();
                    moved[side][place] += by;
                    objective.loss(&moved)
                };
                let (numeric, printed) =
                    ((moved(0.25) - moved(-0.25)) / 0.5, objective.gradient(side, &vectors).0[place]);
                assert!(
                    (numeric - 2.0 * f64::from(printed)).abs() < 1e-2,
                    "{method:?}: {numeric} against twice {printed}"
                );
            }
        }
    }

    #[test]
    fn the_loss_never_rises() {
        let (tables, described) = fixtures::sample();
        let (data, settings) = (Dataset::new(&tables, described.each_ref()), &fixtures::settings("training.paper"));
        for method in [Method::Gab, Method::Tg] {
            let objective = Objective::new(&data, method, settings);
            let mut vectors = start(&data, settings, Seed::new(1)).unwrap();
            let mut losses = vec![objective.loss(&vectors)];
            for _ in 0..40 {
                objective.descend(&mut vectors, settings);
                losses.push(objective.loss(&vectors));
            }
            assert!(losses.is_sorted_by(|a, b| a >= b) && losses[40] < losses[0] / 5.0, "{losses:?}");
        }
    }

    #[test]
    fn the_truncated_svd_restores_a_full_matrix_of_low_rank() {
        let stars = |user: usize, item: usize| 1.0 + (user % 4 * (item % 5)) as f32 / 4.0;
        let (tables, described) = (fixtures::grid(30, 20, |user, item| Some(stars(user, item))), Described::default());
        let data = Dataset::new(&tables, [&described; 2]);
        let [users, items] = truncated_svd(&data, 2, Seed::new(1)).unwrap();
        assert!(
            tables
                .ratings
                .iter()
                .all(|row| (dot(users.at(row.user.get()), items.at(row.item.get())) - row.stars).abs() < 1e-3)
        );
    }
}
