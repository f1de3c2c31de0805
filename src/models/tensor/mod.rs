//! MCA-BTD, from "Matrix factorization completed multicontext data for tensor-enhanced recommendation".
//!
//! A user x item x time x trust tensor is partly filled by matrix factorization, then decomposed into block terms.

mod als;
mod blocks;
mod context;
mod fill;

use serde::Deserialize;

use als::{Decomposition, Penalties};
pub use blocks::{Blocks, Shape};
pub use context::{Context, Deviations, Found, Opinion};
pub use fill::Source;
use fill::{Cell, Filler};

use super::{Auto, Biases, Factors, Fitted, ModelName, Progress, Start, Stopped, factorization::sampler::Learned};
use crate::{
    dataset::{Dataset, Links, RatingRow, Rows},
    math::{Matrix, Seed},
};

/// `config/default.toml` explains each setting.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub blocks: usize,
    pub rank: usize,
    pub time_rank: usize,
    pub trust_rank: usize,
    pub time_bins: usize,
    pub trust_axis: bool,
    pub similar_users: usize,
    pub fill: Auto<f32>,
    pub fill_from: Source,
    pub penalty: Auto<f32>,
    pub core_penalty: f64,
}

impl Settings {
    pub fn shape(&self) -> Shape {
        Shape { blocks: self.blocks, rank: self.rank, time_rank: self.time_rank, trust_rank: self.trust_rank }
    }
}

/// Completed cells per rating, and the penalty on A and B.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Choice {
    pub fill: f32,
    pub penalty: f32,
}

/// What MCA-BTD holds besides A and B.
#[derive(Debug, Clone)]
pub struct Tensor {
    pub context: Context,
    pub choice: Choice,
    pub(super) blocks: Blocks,
    /// The blocks collapsed for each (t, k), and its offset.
    slices: Vec<Matrix>,
    pub(super) offsets: Vec<f32>,
}

pub struct Plan<'a> {
    pub settings: &'a Settings,
    /// Of several, the best on `validation` is kept.
    pub choices: Vec<Choice>,
    pub validation: &'a [RatingRow],
    pub teacher: &'a Factors,
    pub biases: &'a Biases,
    pub found: Option<Found<'a>>,
    pub sweeps: usize,
    pub seed: Seed,
}

impl Tensor {
    pub(super) fn new(context: Context, choice: Choice, blocks: Blocks, offsets: Vec<f32>) -> Self {
        Self { context, choice, slices: blocks.slices(), blocks, offsets }
    }

    /// Fills in what a user's vector is multiplied by in a cell, and returns the cell's offset.
    #[inline(always)]
    pub fn design(&self, item: &[f32], cell: usize, row: &mut [f32]) -> f32 {
        als::through(&self.slices[cell], item, row);
        self.offsets[cell]
    }

    /// The prediction in a cell, less the mean.
    #[inline(always)]
    pub fn product(&self, user: &[f32], item: &[f32], cell: usize) -> f32 {
        self.offsets[cell] + als::product(&self.slices[cell], user, item)
    }

    /// The same as a linear function of the item's vector: its constant and its weights.
    pub fn for_user(&self, user: &[f32], cell: usize) -> (f32, Vec<f32>) {
        let weight = |line: usize| f32::from(line == 0) + self.slices[cell].row(line).dot(&ndarray::aview1(user));
        (self.offsets[cell] + user[0], (0..user.len()).map(weight).collect())
    }

    pub(super) fn is_finite(&self) -> bool {
        self.slices.iter().flatten().chain(&self.offsets).all(|number| number.is_finite())
    }

    pub(super) fn is_sound(&self, width: usize, users: usize) -> bool {
        self.context.is_sound(users)
            && [self.slices.len(), self.offsets.len()] == [self.context.time_bins() * self.context.levels; 2]
            && self.slices.iter().all(|slice| slice.dim() == (width, width))
    }
}

pub fn fit(
    data: &Dataset,
    plan: &Plan,
    start: Option<(Start, &Tensor)>,
    progress: &Progress,
) -> Result<Factors, Stopped> {
    let (settings, shape) = (plan.settings, plan.settings.shape());
    let context =
        Context::new(data, settings.time_bins, settings.trust_axis.then_some(settings.similar_users), plan.found);
    let origin = Blocks::start(shape, context.time_bins(), context.levels, plan.seed);
    let first = match start {
        Some((vectors, earlier)) => {
            Decomposition { mean: data.mean, vectors, blocks: earlier.blocks.clone(), offsets: earlier.offsets.clone() }
        }
        None => {
            let vectors = plan.biases.with_random_factors(shape.blocks * shape.rank, plan.seed);
            Decomposition { mean: data.mean, vectors, blocks: origin.clone(), offsets: vec![0.0; origin.cells()] }
        }
    };
    let ratings = context::in_item_order(data);
    let filler =
        Filler::new(data, &context, &ratings, (settings.fill_from == Source::Gab).then_some(plan.teacher), plan.seed);
    let held_out = held_out_cells(data, &context, &ratings, plan.validation);
    let item_biases: Vec<f32> = (0..data.ratings.items.rows.len())
        .map(|item| plan.teacher.item_placement.place(&data.items.values[item])[0])
        .collect();
    let mut best: Option<(f64, Choice, Decomposition)> = None;
    for choices in plan.choices.chunk_by(|a, b| a.fill == b.fill) {
        let cells = filler.cells(choices[0].fill);
        for &choice in choices {
            let mut fitted = first.clone();
            let penalties = Penalties {
                factors: choice.penalty,
                cores: settings.core_penalty,
                start: &origin,
                item_biases: &item_biases,
            };
            fitted.fit(&cells, &penalties, plan.sweeps, progress)?;
            let error = fitted.error(&held_out);
            tracing::debug!(?choice, rmse = error.sqrt(), "fitted MCA-BTD");
            if best.as_ref().is_none_or(|best| error < best.0) {
                best = Some((error, choice, fitted));
            }
        }
    }
    let (_, choice, Decomposition { mean, vectors, blocks, offsets }) =
        best.ok_or_else(|| Stopped::Failed("MCA-BTD has no settings to try".into()))?;
    let learned = Learned { noise_precision: plan.teacher.learned.noise_precision, ..Learned::default() };
    Ok(Factors::new(
        data,
        Fitted {
            name: ModelName::McaBtd,
            mean,
            vectors,
            learned,
            tensor: Some(Tensor::new(context, choice, blocks, offsets)),
        },
    ))
}

/// `rows` are in order of user.
fn held_out_cells(data: &Dataset, context: &Context, ratings: &Links, rows: &[RatingRow]) -> Rows<Cell> {
    let known = |row: &&RatingRow| row.user.get() < ratings.len() && row.item.get() < data.ratings.items.rows.len();
    let rows = Rows::grouped(rows.iter().filter(known).map(|row| (row.user.get(), (row.item.0, row.stars, row.time))));
    Rows::build(
        rows.len(),
        || context::Levels::new(context, data, ratings),
        |finder, user| {
            let items: Vec<_> = rows[user].iter().map(|row| (row.0, None)).collect();
            let cell = |(&(other, stars, time), level)| Cell {
                other,
                stars,
                context: context.cell(time, level) as u16,
                filled: false,
            };
            rows[user].iter().zip(finder.of(user, &items)).map(cell).collect()
        },
    )
}
