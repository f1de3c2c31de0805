//! Fits the block term decomposition to known cells by alternating least squares.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::{
    blocks::{Blocks, Normal},
    fill::Cell,
};
use crate::{
    dataset::Rows,
    math::{LeastSquares, MAX_WIDTH, Matrix, MatrixRows, add_product, dot},
    models::{Progress, Stopped},
};

/// S, C and E have few entries, which this many cells pin down.
const CORE_SAMPLE: usize = 60_000;
const BIAS_PENALTIES: [f32; 2] = [5.0, 3.0];
const OFFSET_PENALTY: f32 = 200.0;
const BIAS_ALONE: [f32; MAX_WIDTH] = {
    let mut row = [0.0; MAX_WIDTH];
    row[0] = 1.0;
    row
};

/// The unknowns: A and B with the biases in column 0, the blocks, and an offset for each (t, k).
#[derive(Clone)]
pub struct Decomposition {
    pub mean: f32,
    pub vectors: [Matrix; 2],
    pub blocks: Blocks,
    pub offsets: Vec<f32>,
}

pub struct Penalties<'a> {
    /// Shrinks A and B toward zero.
    pub factors: f32,
    /// Shrinks S, C and E toward `start`.
    pub cores: f64,
    pub start: &'a Blocks,
    /// Where each item's bias is shrunk toward.
    pub item_biases: &'a [f32],
}

/// Fills in what one side's vector is multiplied by, given the other side's.
#[inline(always)]
pub fn through(slice: &Matrix, other: &[f32], row: &mut [f32]) {
    // The bias is multiplied by one, and a slice's first column is empty.
    row.copy_from_slice(&BIAS_ALONE[..row.len()]);
    add_product(row, other, slice.flat());
}

/// The biases and the block terms of one cell.
#[inline(always)]
pub fn product(slice: &Matrix, user: &[f32], item: &[f32]) -> f32 {
    let row = &mut [0.0; MAX_WIDTH][..user.len()];
    through(slice, item, row);
    item[0] + dot(user, row)
}

impl Decomposition {
    pub fn fit(
        &mut self,
        by_user: &Rows<Cell>,
        penalties: &Penalties,
        sweeps: usize,
        progress: &Progress,
    ) -> Result<(), Stopped> {
        let turned = |(user, cell): (usize, &Cell)| Cell { other: user as u32, ..*cell };
        let by_item = Rows::grouped(by_user.cells().map(|each| (each.1.other as usize, turned(each))));
        let sampled = by_user.cells().step_by(1 + by_user.entries().len() / CORE_SAMPLE);
        let by_context = Rows::grouped(sampled.map(|(user, cell)| (usize::from(cell.context), (user, *cell))));
        for _ in 0..sweeps {
            progress.step()?;
            let slices = self.blocks.slices();
            let transposed: Vec<Matrix> =
                slices.iter().map(|slice| slice.t().as_standard_layout().into_owned()).collect();
            self.solve_side(0, by_user, &slices, penalties);
            self.solve_side(1, &by_item, &transposed, penalties);
            let (normals, offsets): (Vec<_>, Vec<_>) =
                slices.par_iter().enumerate().map(|(cell, slice)| self.normal(slice, &by_context[cell])).unzip();
            self.offsets = offsets;
            self.blocks.refit(&normals, penalties.start, penalties.cores);
        }
        Ok(())
    }

    fn solve_side(&mut self, side: usize, cells: &Rows<Cell>, slices: &[Matrix], penalties: &Penalties) {
        let [users, items] = &mut self.vectors;
        let (own, others) = if side == 0 { (users, &*items) } else { (items, &*users) };
        let width = own.ncols();
        let mut precision = vec![penalties.factors; width];
        precision[0] = BIAS_PENALTIES[side];
        let rows = own.flat_mut().par_chunks_mut(width).enumerate().with_max_len(256);
        rows.for_each_init(
            || LeastSquares::new(width),
            |system, (entity, vector)| {
                let cells = &cells[entity];
                system.add(
                    cells.len(),
                    #[inline(always)]
                    |index, row| {
                        let (cell, context) = (&cells[index], usize::from(cells[index].context));
                        let other = others.at(cell.other as usize);
                        through(&slices[context], other, row);
                        (cell.stars - self.mean - self.offsets[context] - other[0], cell.root_weight())
                    },
                );
                vector.fill(0.0);
                vector[0] = penalties.item_biases.get(entity).filter(|_| side == 1).copied().unwrap_or(0.0);
                system.solve(&precision, vector, None);
            },
        );
    }

    /// The normal equations of one (t, k) over the products of A's and B's entries, and its new offset.
    fn normal(&self, slice: &Matrix, cells: &[(usize, Cell)]) -> (Normal, f32) {
        let terms: Vec<_> = self.blocks.shape.terms().map(|(_, columns)| columns).collect();
        let (mut products, mut targets) = (Array2::zeros((cells.len(), terms.len())), Array1::zeros(cells.len()));
        let (mut missed, mut weight) = (0.0, OFFSET_PENALTY);
        for (index, (user, cell)) in cells.iter().enumerate() {
            let (user, item, root) =
                (self.vectors[0].at(*user), self.vectors[1].at(cell.other as usize), cell.root_weight());
            products
                .at_mut(index)
                .iter_mut()
                .zip(&terms)
                .for_each(|(product, &[a, b])| *product = root * user[a] * item[b]);
            targets[index] = cell.stars - self.mean - user[0] - item[0];
            missed += root * root * (cell.stars - self.mean - product(slice, user, item));
            weight += root * root;
        }
        let offset = missed / weight;
        targets.iter_mut().zip(cells).for_each(|(target, (_, cell))| *target = (*target - offset) * cell.root_weight());
        let moment = targets.insert_axis(ndarray::Axis(0)).dot(&products);
        ((products.t().dot(&products).mapv(f64::from), moment.row(0).mapv(f64::from)), offset)
    }

    /// The mean squared error over cells by user.
    pub fn error(&self, by_user: &Rows<Cell>) -> f64 {
        let slices = self.blocks.slices();
        let error = |(user, cell): (usize, &Cell)| {
            let context = usize::from(cell.context);
            let predicted = self.offsets[context]
                + self.mean
                + product(&slices[context], self.vectors[0].at(user), self.vectors[1].at(cell.other as usize));
            f64::from(cell.stars - predicted).powi(2)
        };
        by_user.cells().map(error).sum::<f64>() / by_user.entries().len().max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{math::Seed, models::tensor::blocks::Shape};

    const SHAPE: Shape = Shape { blocks: 2, rank: 2, time_rank: 2, trust_rank: 2 };
    const SIZE: [usize; 4] = [40, 30, 4, 3];

    fn random(seed: u64, spread: f32, core_spread: f64) -> Decomposition {
        let mut random = Seed::new(seed).random();
        let mut blocks = Blocks::start(SHAPE, SIZE[2], SIZE[3], Seed::new(seed));
        blocks
            .cores
            .iter_mut()
            .chain(&mut blocks.times)
            .chain(&mut blocks.trusts)
            .for_each(|entry| *entry += core_spread * f64::from(random.normal()));
        let vectors = [SIZE[0], SIZE[1]].map(|count| {
            Matrix::from_shape_fn(
                (count, 16),
                |(_, column)| if (1..=4).contains(&column) { spread * random.normal() } else { 0.0 },
            )
        });
        Decomposition { mean: 0.0, vectors, blocks, offsets: vec![0.0; SIZE[2] * SIZE[3]] }
    }

    /// Cells by their index modulo 7, from the four mode products written out.
    fn cells(of: &Decomposition, keep: impl Fn(usize) -> bool) -> Rows<Cell> {
        let value = |user: usize, item: usize, t: usize, k: usize| -> f64 {
            let term = |((r, l, m, n, o), core): ((usize, usize, usize, usize, usize), &f64)| {
                core * f64::from(of.vectors[0][[user, 1 + 2 * r + l]] * of.vectors[1][[item, 1 + 2 * r + m]])
                    * of.blocks.times[[r, t, n]]
                    * of.blocks.trusts[[r, k, o]]
            };
            let biases = of.vectors[0][[user, 0]] + of.vectors[1][[item, 0]] + of.offsets[t * SIZE[3] + k];
            f64::from(biases) + of.blocks.cores.indexed_iter().map(term).sum::<f64>()
        };
        let contexts = SIZE[2] * SIZE[3];
        let row = |user: usize| {
            let cell = |index: usize| {
                let (item, context) = (index / contexts, index % contexts);
                Cell {
                    other: item as u32,
                    stars: value(user, item, context / SIZE[3], context % SIZE[3]) as f32,
                    context: context as u16,
                    filled: false,
                }
            };
            (0..SIZE[1] * contexts).filter(|index| keep((index + user) % 7)).map(cell).collect::<Vec<_>>()
        };
        (0..SIZE[0]).map(row).collect()
    }

    #[test]
    fn the_collapsed_slices_agree_with_the_explicit_mode_products() {
        let planted = random(1, 1.0, 0.4);
        assert!(planted.error(&cells(&planted, |_| true)) < 1e-10);
    }

    /// The share of its squared error on held-out cells that a fit from a random start leaves.
    fn error_left(planted: &Decomposition, seed: u64, penalty: f32, sweeps: usize) -> f64 {
        let (known, held_out) = (cells(planted, |rest| rest > 0), cells(planted, |rest| rest == 0));
        let mut found = random(seed, 0.1, 0.0);
        let (start, before) = (found.blocks.clone(), found.error(&held_out));
        let penalties = Penalties { factors: penalty, cores: penalty.into(), start: &start, item_biases: &[] };
        found.fit(&known, &penalties, sweeps, &Progress::default()).unwrap();
        found.error(&held_out) / before
    }

    /// From some starts, alternating least squares ends in a local minimum that no further sweep leaves.
    #[test]
    fn a_planted_block_term_tensor_is_approached_from_every_start_and_recovered_from_some() {
        let planted = random(7, 1.0, 0.4);
        let left = [2, 3, 4, 5].map(|seed| error_left(&planted, seed, 0.01, 200));
        assert!(left.iter().all(|&share| share < 0.02) && left.iter().any(|&share| share < 1e-6), "{left:?}");
    }

    #[test]
    fn planted_biases_and_offsets_are_recovered_without_the_blocks() {
        let (mut planted, mut random) = (random(1, 0.0, 0.0), Seed::new(1).random());
        let biases = planted.vectors.iter_mut().flat_map(|vectors| vectors.column_mut(0));
        biases.chain(&mut planted.offsets).for_each(|bias| *bias = random.normal());
        // Their own fixed penalties leave a little.
        let left = error_left(&planted, 2, 1e9, 20);
        assert!(left < 0.02, "{left}");
    }
}
