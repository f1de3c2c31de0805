//! Fits MCA-BTD: fills the tensor, decomposes it, and keeps the best choice of fill and penalty.

use super::{
    Blocks, Choice, Context, Found, Settings, Source, Tensor,
    als::{Decomposition, Penalties},
    context,
    fill::{Cell, Filler},
};
use crate::{
    dataset::{Dataset, Links, RatingRow, Rows},
    math::Seed,
    models::{Biases, Factors, Fitted, ModelName, Progress, Start, Stopped, factorization::sampler::Learned},
};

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
    let teacher = (settings.fill_from == Source::Gab).then_some(plan.teacher);
    let held_out = held_out_cells(data, &context, plan.validation);
    let item_biases: Vec<f32> = (0..data.ratings.items.rows.len())
        .map(|item| plan.teacher.item_placement.place(&data.items.values[item])[0])
        .collect();
    let mut best: Option<(f64, Choice, Decomposition)> = None;
    for choices in plan.choices.chunk_by(|a, b| a.fill == b.fill) {
        // The filler takes about as much memory as its cells, so it does not outlive this line.
        let cells =
            Filler::new(data, &context, &context::in_item_order(data), teacher, plan.seed).cells(choices[0].fill);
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
fn held_out_cells(data: &Dataset, context: &Context, rows: &[RatingRow]) -> Rows<Cell> {
    let ratings = &if rows.is_empty() { Links::default() } else { context::in_item_order(data) };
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
