//! The default solver: Gibbs sampling of the model whose Gaussian prior is the paper's penalty.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    Method,
    centroid::{Centroid, Similarity},
    prior::{BELIEF, Features, Precisions, Prior},
};
use crate::{
    dataset::{Dataset, Rows, Seconds, Side},
    math::{LeastSquares, MAX_WIDTH, Matrix, MatrixRows, Seed, add_scaled, padded, prefetch},
    models::{
        Biases, Progress, Start, Stopped,
        offsets::{Bins, ITEM_SPANS, USER_SPANS},
    },
};

/// A user's own noise level is believed as if the common one had been seen in this many ratings. One who has few gets the
/// second over their count on top, since a few ratings of 5 look quiet only because the scale ends there.
const NOISE_BELIEF: f64 = 12.0;
const NEWCOMER_BELIEF: f64 = 100.0;
/// Draws of the prior that recover Y from a warm start's vectors.
const RECOVERY_DRAWS: usize = 4;
/// Ratings of the next user or item to bring into the cache while this one's system is solved.
const FETCHED: usize = 32;

/// What one run of the sampler does.
pub struct Plan<'a> {
    /// Of the same data.
    pub biases: &'a Biases,
    pub method: Method,
    pub rank: usize,
    pub burn_in: usize,
    pub sweeps: usize,
    /// A lone candidate is used as it is, unless `must_earn` is set. Of several, the best is taken.
    pub similarities: Vec<Similarity>,
    pub must_earn: bool,
    pub history: bool,
    pub trust: bool,
    pub time: bool,
    pub seed: Seed,
}

/// What the sampler has learned besides the vectors, by side: users, then items.
#[derive(Debug, Clone, Default)]
pub struct Learned {
    pub rank: usize,
    pub noise_precision: f32,
    pub priors: [Precisions; 2],
    pub offset_precisions: [Vec<f32>; 2],
    pub similarities: [Option<Similarity>; 2],
}

/// The state of one side.
struct Chain<'a> {
    side: &'a Side,
    spans: &'static [Seconds],
    rank: usize,
    /// Bias, then factors.
    vectors: Matrix,
    /// The same as the other side multiplies them: a one, then factors.
    design: Matrix,
    /// One for each finest time bin. Each entity's first is for ratings without offsets.
    terms: Rows<Term>,
    /// Each rating's place in the other side's terms.
    other_terms: Vec<u32>,
    /// Each rating's time offsets on this side.
    shifts: Vec<f32>,
    /// The sum of conditional means since the burn-in.
    sum: Matrix,
    prior: Prior,
    offset_precisions: Vec<f32>,
    has_own_noise: bool,
}

/// What the other side needs of a time bin.
#[derive(Clone, Copy)]
struct Term {
    /// With the bin's offsets.
    bias: f32,
    /// Of its ratings' relative precision.
    root: f32,
}

#[derive(Clone, Copy)]
struct Sweep {
    mean: f32,
    noise_precision: f32,
    kept: bool,
    seed: Seed,
}

/// Sums for the precisions of the noise and of each level of offsets.
#[derive(Default)]
struct Squares {
    errors: f64,
    offsets: [(f64, f64); 3],
}

/// Returns the posterior means of the users' and the items' vectors.
pub fn fit(
    data: &Dataset,
    plan: &Plan,
    start: Option<(Start, &Learned)>,
    progress: &Progress,
) -> Result<([Matrix; 2], Learned), Stopped> {
    let sides = [&data.ratings.users, &data.ratings.items];
    let mut learned = start.as_ref().map_or_else(Learned::default, |(_, learned)| (*learned).clone());
    let warm = start.is_some();
    let [users, items] = match start {
        Some((start, _)) => start,
        None => {
            (learned.rank, learned.noise_precision) = (plan.rank, 1.0 / plan.biases.variance);
            plan.biases.with_random_factors(plan.rank, plan.seed)
        }
    };
    let begin = |index, vectors| {
        let mut chain = Chain::new(data, index, vectors, plan, &learned);
        (chain.lay_out_terms(), chain)
    };
    let ((user_places, users), (item_places, items)) = rayon::join(|| begin(0, users), || begin(1, items));
    let mut chains = [users, items];
    for (chain, other) in chains.iter_mut().zip([item_places, user_places]) {
        chain.other_terms = chain.side.mirror.par_iter().map(|&mirror| other[mirror as usize]).collect();
    }
    let attributes = [&data.users.values, &data.items.values];
    let pull = plan.method.pull();
    if warm {
        for (index, chain) in chains.iter_mut().enumerate() {
            chain.prior.centroid = learned.similarities[index]
                .map(|chosen| (Centroid::new(attributes[index], sides[index].rows.len(), chosen), pull));
            for draw in 0..RECOVERY_DRAWS {
                chain.prior.draw(&chain.vectors, false, plan.seed.named("recover").at(index).at(draw));
            }
        }
    }
    for number in 0..plan.burn_in + plan.sweeps {
        progress.step()?;
        let mut errors = 0.0;
        for (index, attributes) in attributes.into_iter().enumerate() {
            let [users, items] = &mut chains;
            let (own, other) = if index == 0 { (users, &*items) } else { (items, &*users) };
            // By now the vectors have taken shape, and no centroid has shaped them.
            if !warm && number == plan.burn_in * 2 / 3 {
                learned.similarities[index] = own.choose_centroid(attributes, plan);
            }
            let seed = plan.seed.at(number).at(index);
            // Starting vectors are too smooth to tell how widely vectors spread.
            own.prior.draw(&own.vectors, number > 0, seed.named("prior"));
            errors = own.draw(
                other,
                Sweep { mean: data.mean, noise_precision: learned.noise_precision, kept: number >= plan.burn_in, seed },
            );
        }
        learned.noise_precision =
            plan.seed.at(number).random().precision(1.0 + data.ratings.count() as f64, 1.0 + errors);
    }
    learned.priors = chains.each_ref().map(|chain| chain.prior.precisions());
    learned.offset_precisions = chains.each_ref().map(|chain| chain.offset_precisions.clone());
    Ok((chains.map(|chain| chain.sum / plan.sweeps as f32), learned))
}

/// Products of factors have heavy tails. Where the noise has too, as when most ratings are the top one, and there are few
/// ratings to a vector, free factors would fit each rare low rating. This floor on their precision keeps them small there.
fn least_precision(data: &Dataset, plan: &Plan) -> f32 {
    const FLOOR_PER_ROOT_OF_RANK: f32 = 8.7;
    const HARMLESS_KURTOSIS: f32 = 0.7;
    const FEW_RATINGS: f32 = 8.0;
    let heaviness = (plan.biases.excess_kurtosis - HARMLESS_KURTOSIS).clamp(0.0, 1.0);
    let vectors = data.ratings.users.rows.len() + data.ratings.items.rows.len();
    let sparseness = (FEW_RATINGS * vectors as f32 / data.ratings.count().max(1) as f32).min(1.0);
    FLOOR_PER_ROOT_OF_RANK * (plan.rank as f32).sqrt() * heaviness * sparseness
}

impl<'a> Chain<'a> {
    fn new(data: &'a Dataset, index: usize, vectors: Matrix, plan: &Plan, learned: &Learned) -> Self {
        let (side, activity, spans) = match index {
            0 => (&data.ratings.users, &data.activity().users, USER_SPANS),
            _ => (&data.ratings.items, &data.activity().items, ITEM_SPANS),
        };
        let (count, width) = (side.rows.len(), padded(plan.rank + 1));
        let rated = move |owner: &u32| (*owner as usize) < count;
        let mut groups = Vec::new();
        if plan.history {
            let held = activity.rows.cells().map(|(owner, entry)| (entry.other as usize, owner as u32));
            groups.push(Features::new(Rows::grouped(held.filter(|(_, owner)| rated(owner))), count));
        }
        if plan.trust && index == 0 {
            let edges = data.trust.cells().map(|(truster, edge)| (edge.to as usize, truster as u32));
            let trusters = Rows::grouped(edges.filter(|(_, truster)| rated(truster)));
            groups.push(Features::new(
                trusters.iter().filter(|row| !row.is_empty()).map(|row| row.iter().copied()).collect(),
                count,
            ));
        }
        let mut offset_precisions = learned.offset_precisions[index].clone();
        offset_precisions.resize(if plan.time { spans.len() } else { 0 }, 50.0);
        let mut design = vectors.clone();
        design.column_mut(0).fill(1.0);
        Self {
            side,
            spans,
            rank: plan.rank,
            terms: Rows::default(),
            other_terms: Vec::new(),
            vectors,
            design,
            shifts: vec![0.0; side.mirror.len()],
            sum: Matrix::zeros((count, width)),
            prior: Prior::new(count, width, groups, &learned.priors[index], least_precision(data, plan)),
            offset_precisions,
            has_own_noise: index == 0,
        }
    }

    /// Returns each rating's place in the terms.
    fn lay_out_terms(&mut self) -> Vec<u32> {
        let (mut bins, mut zeros, mut places) = (Bins::default(), Vec::new(), Vec::with_capacity(self.shifts.len()));
        for (entity, entries) in self.side.rows.iter().enumerate() {
            let (first, start) = (self.terms.entries().len() as u32, places.len());
            places.resize(start + entries.len(), first);
            zeros.resize(1 + entries.len(), [0.0; 2]);
            bins.gather(entries, self.spans, &self.offset_precisions, &zeros);
            bins.owning(places[start..].iter_mut()).for_each(|(place, bin)| *place += 1 + bin as u32);
            self.terms.push(std::iter::repeat_n(
                Term { bias: self.vectors[[entity, 0]], root: 1.0 },
                1 + bins.finest().len(),
            ));
        }
        places
    }

    fn choose_centroid(&mut self, attributes: &Rows<u32>, plan: &Plan) -> Option<Similarity> {
        let first = *plan.similarities.first().filter(|_| !attributes.entries().is_empty())?;
        let (mut centroid, pull) = (Centroid::new(attributes, self.side.rows.len(), first), plan.method.pull());
        let chosen = if plan.must_earn {
            self.prior.best_similarity(&self.vectors, &mut centroid, &plan.similarities, pull)?
        } else {
            first
        };
        centroid.reweigh(chosen);
        self.prior.centroid = Some((centroid, pull));
        Some(chosen)
    }

    /// Draws every vector of this side with its time offsets. Returns the weighted sum of squared errors.
    fn draw(&mut self, other: &Chain, sweep: Sweep) -> f64 {
        let width = self.vectors.ncols();
        let (mut vectors, mut design, mut sum) = (self.vectors.flat_mut(), self.design.flat_mut(), self.sum.flat_mut());
        let (mut terms, mut shifts) = (self.terms.rows_mut().into_iter(), &mut self.shifts[..]);
        let rows = &self.side.rows;
        let run = |entities: Range<usize>| {
            let (numbers, ratings) =
                (..entities.len() * width, ..rows.span(entities.end - 1).end - rows.span(entities.start).start);
            Some(Run {
                vectors: vectors.split_off_mut(numbers)?,
                design: design.split_off_mut(numbers)?,
                sum: sum.split_off_mut(numbers)?,
                terms: terms.by_ref().take(entities.len()).collect(),
                shifts: shifts.split_off_mut(ratings)?,
                entities,
            })
        };
        let runs: Vec<Run> = rows.runs().into_iter().filter_map(run).collect();
        let step = Step {
            side: self.side,
            other_terms: &self.other_terms,
            spans: self.spans,
            rank: self.rank,
            prior: &self.prior,
            precision: self.prior.precisions().vectors,
            offset_precisions: &self.offset_precisions,
            has_own_noise: self.has_own_noise,
            other,
            sweep,
        };
        let squares: Vec<Squares> = runs.into_par_iter().with_max_len(1).map(|run| step.draw(run)).collect();
        let mut random = sweep.seed.named("offsets").random();
        for (level, precision) in self.offset_precisions.iter_mut().enumerate() {
            let (count, squares) = squares
                .iter()
                .fold((2.0 * BELIEF, 1.0), |sum, run| (sum.0 + run.offsets[level].0, sum.1 + run.offsets[level].1));
            *precision = random.precision(count, squares);
        }
        squares.iter().map(|run| run.errors).sum()
    }
}

/// The part of a chain that one thread changes.
struct Run<'a> {
    entities: Range<usize>,
    vectors: &'a mut [f32],
    design: &'a mut [f32],
    sum: &'a mut [f32],
    terms: Vec<&'a mut [Term]>,
    shifts: &'a mut [f32],
}

/// The part that all threads read.
struct Step<'a> {
    side: &'a Side,
    other_terms: &'a [u32],
    spans: &'static [Seconds],
    rank: usize,
    prior: &'a Prior,
    precision: Vec<f32>,
    offset_precisions: &'a [f32],
    has_own_noise: bool,
    other: &'a Chain<'a>,
    sweep: Sweep,
}

impl Step<'_> {
    fn draw(&self, mut run: Run) -> Squares {
        let (width, Sweep { mean, noise_precision, kept, seed }) = (self.precision.len(), self.sweep);
        let (others, other_terms, noise_root) =
            (self.other.design.flat(), self.other.terms.entries(), noise_precision.sqrt());
        let (mut system, mut bins, mut squares) = (LeastSquares::new(width), Bins::default(), Squares::default());
        let mut random = seed.at(run.entities.start).random();
        // For each rating: what this side has to explain, and the root of its precision.
        let mut observed: Vec<(f32, f32)> = Vec::new();
        // The sums that the time bins are made from.
        let mut running = Vec::new();
        let fetch = |ratings: Range<usize>| {
            for (entry, &place) in self.side.rows.entries()[ratings.clone()].iter().zip(&self.other_terms[ratings]) {
                prefetch(&others[entry.other as usize * width..][..width]);
                prefetch(&other_terms[place as usize..][..1]);
            }
        };
        for (place, entity) in run.entities.clone().enumerate() {
            let (span, next) = (self.side.rows.span(entity), self.side.rows.span(entity + 1));
            let (entries, places) = (&self.side.rows[entity], &self.other_terms[span.clone()]);
            let shifts = run.shifts.split_off_mut(..entries.len()).unwrap_or_default();
            let (numbers, own_root) = (place * width..(place + 1) * width, run.terms[place][0].root);
            observed.resize(observed.len().max(entries.len()), (0.0, 0.0));
            running.resize(observed.len() + 1, [0.0; 2]);
            let observed = &mut observed[..entries.len()];
            self.prior.prefetch_mean(entity);
            [&*run.vectors, run.design, run.sum].iter().for_each(|all| prefetch(&all[numbers.clone()]));
            let (slots, old_shifts) = (&mut *observed, &*shifts);
            system.add_prefetching(
                entries.len(),
                #[inline(always)]
                move |index, row| {
                    let (entry, Term { bias, root }) = (&entries[index], other_terms[places[index] as usize]);
                    row.copy_from_slice(&others[entry.other as usize * row.len()..][..row.len()]);
                    let (residual, root) = (entry.stars - mean - bias, root * own_root * noise_root);
                    slots[index] = (residual, root);
                    (residual - old_shifts[index], root)
                },
                &|ahead| fetch(span.start + ahead.start..span.start + ahead.end),
            );
            fetch(next.start..next.end.min(next.start + FETCHED));
            let (expected, vector) = (&mut [0.0; MAX_WIDTH][..width], &mut run.vectors[numbers.clone()]);
            self.prior.mean_of(entity, expected);
            system.solve(&self.precision, expected, Some((&mut random, vector)));
            expected[self.rank + 1..].fill(0.0);
            vector[self.rank + 1..].fill(0.0);

            let (observed, sums) = (&*observed, &mut running[1..]);
            let (mut errors, shifted, _) = system.fold_products(
                [others, vector],
                entries.iter().map(|entry| entry.other as usize),
                (0.0, 0.0, [0.0; 2]),
                #[inline(always)]
                move |(errors, shifted, before), index, product| {
                    let (residual, weight) = (observed[index].0 - product, observed[index].1.powi(2));
                    let after = [before[0] + f64::from(weight), before[1] + f64::from(weight * residual)];
                    sums[index] = after;
                    (errors + weight * residual * residual, shifted + old_shifts[index], after)
                },
            );
            // Its mean time offset belongs to an entity's bias, or a prediction for now would lose it.
            expected[0] += shifted / entries.len().max(1) as f32;
            bins.gather(entries, self.spans, self.offset_precisions, &running);
            for (all, (count, own)) in squares.offsets.iter_mut().zip(bins.settle(|| random.normal())) {
                *all = (all.0 + count as f64, all.1 + f64::from(own));
            }
            let finest = bins.finest();
            bins.owning(shifts.iter_mut()).for_each(|(shift, bin)| *shift = finest[bin].total);
            errors -= finest.iter().map(|bin| bin.total * (2.0 * bin.sum - bin.total * bin.weight)).sum::<f32>();

            squares.errors += f64::from(errors / noise_precision);
            let belief = NOISE_BELIEF + NEWCOMER_BELIEF / (entries.len() as f64 + 1.0);
            let mut own_noise = || {
                random
                    .precision(belief + entries.len() as f64, belief + f64::from(errors / (own_root * own_root)))
                    .sqrt()
            };
            let root = if self.has_own_noise { own_noise() } else { 1.0 };
            run.terms[place][0] = Term { bias: vector[0], root };
            run.terms[place][1..]
                .iter_mut()
                .zip(finest)
                .for_each(|(term, bin)| *term = Term { bias: vector[0] + bin.total, root });
            run.design[numbers.clone()][1..].copy_from_slice(&vector[1..]);
            if kept {
                add_scaled(&mut run.sum[numbers], 1.0, expected);
            }
        }
        squares
    }
}
