//! Small Bayesian least squares, the inner loop of every model, on vector instructions chosen at run time.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::{
    Block, LANES, Random, blocks, cholesky, dot,
    vector::{multiply_add, scaled},
};

pub const MAX_WIDTH: usize = 4 * LANES;
/// Rows are folded into the Gram matrix this many at a time, which stay in the first-level cache.
const CHUNK: usize = 64;

/// Collects weighted observations `row · x = target`, then finds x under a Gaussian prior.
pub struct LeastSquares {
    width: usize,
    /// Rows and targets that are not in `gram` yet, each scaled by the root of its weight.
    rows: Vec<f32>,
    targets: [f32; CHUNK],
    waiting: usize,
    /// The upper triangle of `Σ row rowᵀ`, by blocks. Both it and `moment` are stale until `folded`.
    gram: Vec<f32>,
    moment: Vec<f32>,
    folded: bool,
}

/// Work that is compiled for each instruction set and each width of `B` blocks.
trait Kernel {
    fn run<S: Simd, const B: usize>(self, system: &mut LeastSquares, simd: S);
}

struct Call<'a, K>(&'a mut LeastSquares, K);

impl<K: Kernel> WithSimd for Call<'_, K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.0.width / LANES {
            1 => self.1.run::<S, 1>(self.0, simd),
            2 => self.1.run::<S, 2>(self.0, simd),
            3 => self.1.run::<S, 3>(self.0, simd),
            _ => self.1.run::<S, 4>(self.0, simd),
        }
    }
}

impl LeastSquares {
    pub fn new(width: usize) -> Self {
        assert!(width.is_multiple_of(LANES) && (LANES..=MAX_WIDTH).contains(&width));
        let (rows, gram, moment) = (vec![0.0; CHUNK * width], vec![0.0; width * width], vec![0.0; width]);
        Self { width, rows, targets: [0.0; CHUNK], waiting: 0, gram, moment, folded: false }
    }

    /// Adds `count` observations. `observe` fills in the row of each, and returns its target and the root of its weight.
    #[inline(always)]
    pub fn add(&mut self, count: usize, observe: impl FnMut(usize, &mut [f32]) -> (f32, f32)) {
        self.add_prefetching(count, observe, &|_| {});
    }

    /// The same for rows that come from far in memory. While it works on some, it has `prefetch` ask for the next.
    #[inline(always)]
    pub fn add_prefetching(
        &mut self,
        count: usize,
        observe: impl FnMut(usize, &mut [f32]) -> (f32, f32),
        prefetch: &dyn Fn(Range<usize>),
    ) {
        Arch::new().dispatch(Call(self, Add { count, observe, prefetch }));
    }

    /// Folds `step` over the places of `rows`, each with the product of that row of `matrix` and `vector`.
    #[inline(always)]
    pub fn fold_products<T: Copy>(
        &mut self,
        [matrix, vector]: [&[f32]; 2],
        rows: impl Iterator<Item = usize>,
        mut total: T,
        step: impl FnMut(T, usize, f32) -> T,
    ) -> T {
        Arch::new().dispatch(Call(self, Products { matrix, vector, rows, total: &mut total, step }));
        total
    }

    /// Takes the observations of `other` away from these, and leaves `other` empty.
    pub fn subtract(&mut self, other: &mut Self) {
        Arch::new().dispatch(Call(self, FOLD));
        Arch::new().dispatch(Call(other, FOLD));
        super::add_scaled(&mut self.gram, -1.0, &other.gram);
        super::add_scaled(&mut self.moment, -1.0, &other.moment);
        other.folded = false;
    }

    /// `Σ weight · target · row`. It leaves the system empty.
    pub fn take_moment(&mut self) -> &[f32] {
        Arch::new().dispatch(Call(self, FOLD));
        self.folded = false;
        &self.moment
    }

    /// Turns `mean` from the prior's into the posterior's, and draws from the posterior if asked. It leaves the system empty.
    pub fn solve(&mut self, precision: &[f32], mean: &mut [f32], draw: Option<(&mut Random, &mut [f32])>) {
        Arch::new().dispatch(Call(self, Solve { precision, mean, draw }));
    }
}

#[inline(always)]
fn rows_of<const B: usize>(flat: &mut [f32]) -> &mut [[Block; B]] {
    flat.as_chunks_mut().0.as_chunks_mut().0
}

struct Add<'a, F> {
    count: usize,
    observe: F,
    prefetch: &'a dyn Fn(Range<usize>),
}

impl<F: FnMut(usize, &mut [f32]) -> (f32, f32)> Kernel for Add<'_, F> {
    #[inline(always)]
    fn run<S: Simd, const B: usize>(mut self, system: &mut LeastSquares, simd: S) {
        let mut next = 0;
        while next < self.count {
            if system.waiting == CHUNK {
                let (prefetch, place) = (self.prefetch, |row: usize| self.count.min(next + row));
                simd.vectorize(Call(system, Fold(&|rows| prefetch(place(rows.start)..place(rows.end)))));
            }
            let slots = rows_of::<B>(&mut system.rows).iter_mut().zip(&mut system.targets).skip(system.waiting);
            let taken = (self.count - next).min(CHUNK - system.waiting);
            for (index, (slot, slot_target)) in (next..next + taken).zip(slots) {
                let mut row = [[0.0; LANES]; B];
                let (target, root) = (self.observe)(index, row.as_flattened_mut());
                for block in 0..B {
                    slot[block] = scaled(simd, root, &row[block]);
                }
                *slot_target = target * root;
            }
            system.waiting += taken;
            next += taken;
        }
    }
}

struct Products<'a, R, T, F> {
    matrix: &'a [f32],
    vector: &'a [f32],
    rows: R,
    total: &'a mut T,
    step: F,
}

impl<R: Iterator<Item = usize>, T: Copy, F: FnMut(T, usize, f32) -> T> Kernel for Products<'_, R, T, F> {
    #[inline(always)]
    fn run<S: Simd, const B: usize>(mut self, _: &mut LeastSquares, simd: S) {
        let (matrix, vector) = (blocks(self.matrix).as_chunks::<B>().0, blocks(self.vector).as_chunks::<B>().0[0]);
        let (vector, mut total) = (S::as_simd_f32s(vector.as_flattened()).0, *self.total);
        for (place, row) in self.rows.enumerate() {
            let (row, mut sum) = (S::as_simd_f32s(matrix[row].as_flattened()).0, simd.splat_f32s(0.0));
            for part in 0..B * LANES / S::F32_LANES {
                sum = simd.mul_add_e_f32s(row[part], vector[part], sum);
            }
            total = (self.step)(total, place, simd.reduce_sum_f32s(sum));
        }
        *self.total = total;
    }
}

/// Moves the waiting rows into the Gram matrix. Between its steps, it goes through the places of the next chunk's rows.
struct Fold<'a>(&'a dyn Fn(Range<usize>));

const FOLD: Fold = Fold(&|_| {});

impl Kernel for Fold<'_> {
    #[inline(always)]
    fn run<S: Simd, const B: usize>(self, system: &mut LeastSquares, simd: S) {
        if !system.folded {
            system.gram.fill(0.0);
            system.moment.fill(0.0);
        }
        let rows = &rows_of::<B>(&mut system.rows)[..system.waiting];
        // Eight registers of sums hide the latency of a multiply-add.
        if S::F32_LANES == LANES {
            add_tiles::<S, B, 8>(simd, rows, rows_of(&mut system.gram), self.0);
        } else {
            add_tiles::<S, B, 4>(simd, rows, rows_of(&mut system.gram), self.0);
        }
        let moment = &mut rows_of::<B>(&mut system.moment)[0];
        let mut sums = *moment;
        for (row, &target) in rows.iter().zip(&system.targets) {
            for block in 0..B {
                multiply_add(simd, &mut sums[block], target, &row[block]);
            }
        }
        *moment = sums;
        (system.waiting, system.folded) = (0, true);
    }
}

#[inline(always)]
fn add_tiles<S: Simd, const B: usize, const TILE: usize>(
    simd: S,
    rows: &[[Block; B]],
    gram: &mut [[Block; B]],
    between: &dyn Fn(Range<usize>),
) {
    for (tile, lines) in gram[..B * LANES].as_chunks_mut::<TILE>().0.iter_mut().enumerate() {
        between(tile * TILE * CHUNK / (B * LANES)..(tile + 1) * TILE * CHUNK / (B * LANES));
        for block in tile * TILE / LANES..B {
            let mut sums = [[0.0; LANES]; TILE];
            for line in 0..TILE {
                sums[line] = lines[line][block];
            }
            for row in rows {
                let scales = &row.as_flattened().as_chunks::<TILE>().0[tile];
                for line in 0..TILE {
                    multiply_add(simd, &mut sums[line], scales[line], &row[block]);
                }
            }
            for line in 0..TILE {
                lines[line][block] = sums[line];
            }
        }
    }
}

struct Solve<'a> {
    precision: &'a [f32],
    mean: &'a mut [f32],
    draw: Option<(&'a mut Random, &'a mut [f32])>,
}

impl Kernel for Solve<'_> {
    #[inline(always)]
    fn run<S: Simd, const B: usize>(mut self, system: &mut LeastSquares, simd: S) {
        let precision = &self.precision[..B * LANES];
        let mut noise = [[0.0; LANES]; B];
        if let Some((random, _)) = &mut self.draw {
            for block in &mut noise {
                *block = random.noise();
            }
        }
        let mean = &mut rows_of::<B>(self.mean)[0];
        let draw = if !system.folded && system.waiting <= (B * LANES * 3 / 8).min(LANES) {
            let jitter = if let Some((random, _)) = &mut self.draw { random.noise() } else { [0.0; LANES] };
            solve_dual(simd, system, precision, mean, (noise, jitter))
        } else {
            simd.vectorize(Call(system, FOLD));
            solve_primal(simd, system, precision, mean, noise)
        };
        if let Some((_, out)) = self.draw {
            out.copy_from_slice(draw.as_flattened());
        }
        (system.waiting, system.folded) = (0, false);
    }
}

#[inline(always)]
fn solve_primal<S: Simd, const B: usize>(
    simd: S,
    system: &mut LeastSquares,
    precision: &[f32],
    mean: &mut [Block; B],
    noise: [Block; B],
) -> [Block; B] {
    let gram = &mut rows_of::<B>(&mut system.gram)[..B * LANES];
    for (index, value) in mean.as_flattened_mut().iter_mut().enumerate() {
        *value = *value * precision[index] + system.moment[index];
        gram[index].as_flattened_mut()[index] += precision[index];
    }
    let draw;
    [*mean, draw] = cholesky::solve(simd, gram, [*mean; 2], &noise);
    draw
}

/// With fewer observations than unknowns, solves a system the size of the observations (Bhattacharya and others, 2016).
#[inline(always)]
fn solve_dual<S: Simd, const B: usize>(
    simd: S,
    system: &mut LeastSquares,
    precision: &[f32],
    mean: &mut [Block; B],
    (mut draw, jitter): ([Block; B], Block),
) -> [Block; B] {
    let (count, rows) = (system.waiting, rows_of::<B>(&mut system.rows));
    let (rows, spread) = rows.split_at_mut(LANES);
    let mut variance = [[0.0; LANES]; B];
    for index in 0..B * LANES {
        variance.as_flattened_mut()[index] = 1.0 / precision[index];
        let value = &mut draw.as_flattened_mut()[index];
        *value = mean.as_flattened()[index] + *value * variance.as_flattened()[index].sqrt();
    }
    let kernel = &mut rows_of::<1>(&mut system.gram)[..count];
    let (mut miss, mut draw_miss) = ([[0.0; LANES]], [jitter]);
    for line in 0..count {
        let row = rows[line].as_flattened();
        for (index, value) in spread[line].as_flattened_mut().iter_mut().enumerate() {
            *value = row[index] * variance.as_flattened()[index];
        }
        kernel[line] = [[0.0; LANES]];
        for other in line..count {
            kernel[line][0][other] = dot(spread[line].as_flattened(), rows[other].as_flattened());
        }
        kernel[line][0][line] += 1.0;
        miss[0][line] = system.targets[line] - dot(row, mean.as_flattened());
        draw_miss[0][line] += system.targets[line] - dot(row, draw.as_flattened());
    }
    let [weights, draw_weights] = cholesky::solve(simd, kernel, [miss, draw_miss], &[[0.0; LANES]]);
    for line in 0..count {
        for block in 0..B {
            multiply_add(simd, &mut mean[block], weights[0][line], &spread[line][block]);
            multiply_add(simd, &mut draw[block], draw_weights[0][line], &spread[line][block]);
        }
    }
    draw
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::math::{Seed, dense};

    /// Observations with weight 4 under a prior of mean 0.5 and precision 2, and their posterior by plain dense algebra.
    fn problem(width: usize, count: usize) -> (Array2<f32>, Array1<f32>, Array2<f64>, Array1<f64>) {
        let mut random = Seed::new(7).at(count).random();
        let rows = Array2::from_shape_simple_fn((count, width), || random.normal());
        let targets = Array1::from_shape_simple_fn(count, || random.normal());
        let x = rows.mapv(f64::from);
        let precision = x.t().dot(&x) * 4.0 + Array2::<f64>::eye(width) * 2.0;
        let mean = dense::solve(&precision, &(x.t().dot(&targets.mapv(f64::from)) * 4.0 + 1.0)).unwrap();
        (rows, targets, precision, mean)
    }

    fn agrees_with_dense_algebra(run: impl Fn(&mut LeastSquares, &Array2<f32>, &Array1<f32>, &mut [f32])) {
        for width in [16, 32, 48, 64] {
            let mut system = LeastSquares::new(width);
            for count in [0, 1, 5, 12, 16, 17, 64, 65, 200] {
                let (rows, targets, _, expected) = problem(width, count);
                let mut mean = vec![0.5; width];
                run(&mut system, &rows, &targets, &mut mean);
                let gap = mean.iter().zip(&expected).map(|(a, b)| (f64::from(*a) - b).abs()).sum::<f64>();
                assert!(gap < 5e-3, "width {width}, {count} rows: {gap}");
            }
        }
    }

    fn observer<'a>(
        rows: &'a Array2<f32>,
        targets: &'a Array1<f32>,
    ) -> impl FnMut(usize, &mut [f32]) -> (f32, f32) + 'a {
        |index, row| {
            row.copy_from_slice(rows.row(index).as_slice().unwrap());
            (targets[index], 2.0)
        }
    }

    fn on(simd: impl Simd) {
        agrees_with_dense_algebra(|system, rows, targets, mean| {
            simd.vectorize(Call(
                system,
                Add { count: targets.len(), observe: observer(rows, targets), prefetch: &|_| {} },
            ));
            simd.vectorize(Call(system, Solve { precision: &[2.0; MAX_WIDTH], mean, draw: None }));
        });
    }

    #[test]
    fn the_kernels_are_right_on_this_processor() {
        agrees_with_dense_algebra(|system, rows, targets, mean| {
            system.add(targets.len(), observer(rows, targets));
            system.solve(&[2.0; MAX_WIDTH], mean, None);
        });
    }

    #[test]
    fn products_with_chosen_rows_agree_with_dense_algebra() {
        for width in [16, 32, 48, 64] {
            let (matrix, ..) = problem(width, 9);
            let (flat, plain, rows) = (matrix.as_slice().unwrap(), matrix.dot(&matrix.row(0)), [7, 0, 3]);
            let miss = |sum: f32, place: usize, product: f32| sum + (product - plain[rows[place]]).abs() + 1.0;
            let total = LeastSquares::new(width).fold_products([flat, &flat[..width]], rows.into_iter(), 0.0, miss);
            assert!((total - 3.0).abs() < 1e-3, "width {width}: {total}");
        }
    }

    #[test]
    fn the_kernels_are_right_at_every_register_width() {
        on(pulp::Scalar);
        on(pulp::Scalar128b);
        on(pulp::Scalar512b);
    }

    #[test]
    fn draws_have_the_posterior_covariance_on_both_paths() {
        for count in [3, 40] {
            let (rows, targets, precision, expected) = problem(16, count);
            let (mut system, mut random, mut distance) = (LeastSquares::new(16), Seed::new(1).random(), 0.0);
            for _ in 0..2000 {
                let mut draw = [0.0; 16];
                system.add(count, observer(&rows, &targets));
                system.solve(&[2.0; 16], &mut [0.5; 16], Some((&mut random, &mut draw)));
                let gap = Array1::from_iter(draw.map(f64::from)) - &expected;
                distance += gap.dot(&precision.dot(&gap)) / 2000.0;
            }
            assert!((distance - 16.0).abs() < 0.5, "{count} rows: {distance}");
        }
    }
}
