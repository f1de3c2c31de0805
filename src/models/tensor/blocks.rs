//! The block terms `Σ_r S_r ×₁ A_r ×₂ B_r ×₃ C_r ×₄ E_r`: the cores S, and the factors C of time and E of trust.

use ndarray::{Array1, Array2, Array3, Array5};

use crate::math::{Matrix, Seed, dense, padded};

/// R blocks, each with a core of L x L x N x O. One block is Tucker's model, and cores of size one are CP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub blocks: usize,
    pub rank: usize,
    pub time_rank: usize,
    pub trust_rank: usize,
}

impl Shape {
    /// A row of A or B: the bias, then each block's part.
    pub fn width(self) -> usize {
        padded(1 + self.blocks * self.rank)
    }

    /// Every (r, l, m), with the columns of A and of B that it multiplies.
    pub fn terms(self) -> impl Iterator<Item = ([usize; 3], [usize; 2])> + Clone {
        let rank = self.rank;
        (0..self.blocks * rank * rank).map(move |term| {
            let (block, l, m) = (term / (rank * rank), term / rank % rank, term % rank);
            ([block, l, m], [1 + block * rank + l, 1 + block * rank + m])
        })
    }
}

#[derive(Debug, Clone)]
pub struct Blocks {
    pub shape: Shape,
    /// By r, l, m, n, o.
    pub cores: Array5<f64>,
    /// By r, t, n.
    pub times: Array3<f64>,
    /// By r, k, o.
    pub trusts: Array3<f64>,
}

/// The normal equations of one (t, k) cell, over its [`Shape::terms`].
pub type Normal = (Array2<f64>, Array1<f64>);

#[derive(Clone, Copy)]
enum Part {
    Cores,
    Times,
    Trusts,
}

impl Blocks {
    /// Every block is the identity whatever the context. The other columns of C and E are random, or S could not move.
    pub fn start(shape: Shape, time_bins: usize, levels: usize, seed: Seed) -> Self {
        let mut random = seed.named("blocks").random();
        let mut factor = |size, rank| {
            Array3::from_shape_fn((shape.blocks, size, rank), |(.., column)| {
                if column == 0 { 1.0 } else { 0.1 * f64::from(random.normal()) }
            })
        };
        let size = (shape.blocks, shape.rank, shape.rank, shape.time_rank, shape.trust_rank);
        let cores = Array5::from_shape_fn(size, |(_, l, m, n, o)| f64::from(l == m && n == 0 && o == 0));
        Self { shape, cores, times: factor(time_bins, shape.time_rank), trusts: factor(levels, shape.trust_rank) }
    }

    pub fn cells(&self) -> usize {
        self.times.dim().1 * self.trusts.dim().1
    }

    /// A term's coefficient in a cell is linear in each part. This lists the part's entries that it uses, with their factors.
    fn derivative(&self, part: Part, cell: usize, [r, l, m]: [usize; 3]) -> Vec<(usize, f64)> {
        let Shape { rank, time_rank, trust_rank, .. } = self.shape;
        let (time_bins, levels) = (self.times.dim().1, self.trusts.dim().1);
        let (t, k) = (cell / levels, cell % levels);
        let (core, time, trust) =
            (|n, o| self.cores[[r, l, m, n, o]], |n| self.times[[r, t, n]], |o| self.trusts[[r, k, o]]);
        let (ns, os) = (0..time_rank, 0..trust_rank);
        match part {
            Part::Cores => {
                let first = ((r * rank + l) * rank + m) * time_rank * trust_rank;
                (first..).zip(ns.flat_map(|n| os.clone().map(move |o| time(n) * trust(o)))).collect()
            }
            Part::Times => ((r * time_bins + t) * time_rank..)
                .zip(ns.map(|n| os.clone().map(|o| core(n, o) * trust(o)).sum()))
                .collect(),
            Part::Trusts => ((r * levels + k) * trust_rank..)
                .zip(os.map(|o| ns.clone().map(|n| core(n, o) * time(n)).sum()))
                .collect(),
        }
    }

    fn entries(&self, part: Part) -> Array1<f64> {
        match part {
            Part::Cores => self.cores.iter().copied().collect(),
            Part::Times => self.times.iter().copied().collect(),
            Part::Trusts => self.trusts.iter().copied().collect(),
        }
    }

    /// For a fixed (t, k) the blocks collapse to one block-diagonal matrix, with a row for each column of B.
    pub fn slices(&self) -> Vec<Matrix> {
        let cores = self.entries(Part::Cores);
        let slice = |cell| {
            let mut slice = Matrix::zeros((self.shape.width(), self.shape.width()));
            for (term, [a, b]) in self.shape.terms() {
                slice[[b, a]] = self
                    .derivative(Part::Cores, cell, term)
                    .iter()
                    .map(|&(entry, factor)| cores[entry] * factor)
                    .sum::<f64>() as f32;
            }
            slice
        };
        (0..self.cells()).map(slice).collect()
    }

    /// One round of least squares over S, C and E, each shrunk toward its place in `start`.
    pub fn refit(&mut self, normals: &[Normal], start: &Self, penalty: f64) {
        for part in [Part::Cores, Part::Times, Part::Trusts] {
            let mut moment = start.entries(part) * penalty;
            let mut gram = Array2::<f64>::eye(moment.len()) * penalty;
            for (cell, (cell_gram, cell_moment)) in normals.iter().enumerate() {
                let uses: Vec<_> = self
                    .shape
                    .terms()
                    .enumerate()
                    .flat_map(|(index, (term, _))| {
                        self.derivative(part, cell, term).into_iter().map(move |(entry, factor)| (index, entry, factor))
                    })
                    .collect();
                for &(term, entry, factor) in &uses {
                    moment[entry] += factor * cell_moment[term];
                    let line = gram.row_mut(entry).into_slice().expect("it is stored by rows");
                    let cell_line = cell_gram.row(term).to_slice().expect("it is stored by rows");
                    for &(other_term, other, other_factor) in &uses {
                        line[other] += factor * other_factor * cell_line[other_term];
                    }
                }
            }
            let Some(solved) = dense::solve(&gram, &moment) else { continue };
            let set = |(entry, value): (&mut f64, f64)| *entry = value;
            match part {
                Part::Cores => self.cores.iter_mut().zip(solved).for_each(set),
                Part::Times => self.times.iter_mut().zip(solved).for_each(set),
                Part::Trusts => self.trusts.iter_mut().zip(solved).for_each(set),
            }
        }
    }
}
