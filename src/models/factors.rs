//! What every trained model has in common: a vector for each user and item, and the way to update a user's.

use std::borrow::Cow;

use rayon::prelude::*;

use super::{
    ModelName, Placement, Tensor, Vectors,
    factorization::sampler::Learned,
    offsets::{Bins, ITEM_SPANS, USER_SPANS},
};
use crate::{
    dataset::{Dataset, Entry, Link, RatingRow, Rows, Seconds, Side, UNDATED},
    math::{LANES, LeastSquares, MAX_WIDTH, Matrix, MatrixRows, add_scaled, approximate::Half, dot, vectorized},
};

/// Trusted users pull a prior toward their mean as if this much trust were placed in the average user as well.
const TRUST_IN_AVERAGE: f32 = 3.0;
/// In standard deviations.
const KEENNESS: f32 = 2.0;
/// As many item vectors as the second-level cache surely holds.
const PREFETCHED: usize = 1000;
/// A smaller time offset of an item, in stars, is not worth its room.
const LEAST_OFFSET: f32 = 0.005;

/// Column 0 of a vector is its bias. Rows reach as far as the last user or item that had a rating.
#[derive(Debug, Clone)]
pub struct Factors {
    pub name: ModelName,
    pub mean: f32,
    pub users: Vectors,
    pub items: Vectors,
    pub user_placement: Placement,
    pub item_placement: Placement,
    pub learned: Learned,
    /// Only MCA-BTD has one.
    pub tensor: Option<Tensor>,
    /// The precision of a user's vector around its placement.
    pub(super) precision: Vec<f32>,
    /// Where each user's rows at training pull their trained vector. An update leaves that much out. It has no padding.
    pub(super) anchors: Vectors,
    /// Each item's offsets, in order of time.
    pub(super) item_offsets: Rows<ItemOffset>,
}

/// There is nearly one for each rating of a long tail, so it is kept small.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ItemOffset {
    bin: u16,
    stars: Half,
}

impl ItemOffset {
    pub fn new(bin: u32, stars: f32) -> Self {
        Self { bin: bin as u16, stars: stars.into() }
    }
}

/// What a solver gives.
pub struct Fitted {
    pub name: ModelName,
    pub mean: f32,
    /// The users', then the items'.
    pub vectors: [Matrix; 2],
    pub learned: Learned,
    pub tensor: Option<Tensor>,
}

/// What is known of a user now.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// In order of time.
    pub ratings: &'a [Entry],
    /// Of their attributes, as places in the vocabulary.
    pub values: &'a [u32],
    /// The trusted users that the model has a vector for, with weights.
    pub trusted: &'a [Link],
}

impl Factors {
    /// Completes trained vectors.
    pub fn new(data: &Dataset, Fitted { name, mean, vectors: [users, mut items], learned, tensor }: Fitted) -> Self {
        let sides = &data.ratings;
        let weights =
            |side: &Side, weigh: fn(usize) -> f32| side.rows.iter().map(|row| weigh(row.len())).collect::<Vec<_>>();
        let user_placement =
            Placement::fit(&users, &weights(&sides.users, |count| count.min(1) as f32), &data.users.values);
        // The next new item to be rated is more like a much rated one than like an obscure one.
        let item_placement = Placement::fit(&items, &weights(&sides.items, |count| count as f32), &data.items.values);
        for item in (0..sides.items.rows.len()).filter(|&item| sides.items.rows[item].is_empty()) {
            items.at_mut(item).copy_from_slice(&item_placement.place(&data.items.values[item]));
        }
        let [users, items] = [users, items].map(Vectors::new);
        let mut factors =
            Self { name, mean, users, items, user_placement, item_placement, learned, tensor, ..Self::untrained() };
        factors.precision = factors.spread(data);
        factors.item_offsets = factors.estimate_item_offsets(&sides.items);
        factors.anchors = factors.find_anchors(data);
        factors
    }

    /// Knows nobody.
    pub fn untrained() -> Self {
        let nothing = Matrix::zeros((0, LANES));
        let placement = Placement::fit(&nothing, &[], &Rows::default());
        Self {
            name: ModelName::Gab,
            mean: 3.0,
            users: Vectors::new(nothing.clone()),
            items: Vectors::new(nothing.clone()),
            user_placement: placement.clone(),
            item_placement: placement,
            learned: Learned { noise_precision: 1.0, ..Learned::default() },
            tensor: None,
            precision: vec![4.0; LANES],
            anchors: Vectors::new(nothing),
            item_offsets: Rows::default(),
        }
    }

    pub fn width(&self) -> usize {
        self.items.width()
    }

    /// A user's vector as it was trained, or the average user's.
    #[inline(always)]
    pub fn user(&self, user: u32) -> Cow<'_, [f32]> {
        self.users.get(user).unwrap_or(Cow::Borrowed(&self.user_placement.centre))
    }

    /// An item's vector as it was trained, or the average item's.
    #[inline(always)]
    pub fn item(&self, item: u32) -> Cow<'_, [f32]> {
        self.items.get(item).unwrap_or(Cow::Borrowed(&self.item_placement.centre))
    }

    /// `μ + b_u + b_i + p·q`, which is the whole of gAB and TG but for time offsets.
    #[inline(always)]
    pub fn product(&self, user: &[f32], item: &[f32]) -> f32 {
        self.mean + user[0] + item[0] - user[0] * item[0] + dot(user, item)
    }

    /// The stars for a row of the tables that it was trained on, apart from time offsets and trust.
    pub fn as_trained(&self, row: &RatingRow) -> f32 {
        let user = &self.user(row.user.0);
        match &self.tensor {
            None => self.product(user, &self.item(row.item.0)),
            Some(tensor) => self.mean + tensor.product(user, &self.item(row.item.0), tensor.context.cell(row.time, 0)),
        }
    }

    /// The stars that the item gets from a user who is far keener on it than most. It is for gAB and TG.
    pub fn promise(&self, item: u32) -> f32 {
        let item = self.item(item);
        let variance: f32 =
            item.iter().zip(&self.precision).skip(1).map(|(value, precision)| value * value / precision).sum();
        self.product(&self.user_placement.centre, &item) + KEENNESS * variance.sqrt()
    }

    pub fn item_offset(&self, item: u32, time: Seconds) -> f32 {
        let offsets = &self.item_offsets[item as usize];
        offsets
            .binary_search_by_key(&(time / ITEM_SPANS[0]), |offset| offset.bin.into())
            .map_or(0.0, |place| offsets[place].stars.into())
    }

    /// A user's vector given what is known of them now. It depends on nothing else, least of all on the order in
    /// which ratings came, and it is the trained vector if nothing has changed.
    pub fn user_now(&self, trained: Option<usize>, evidence: Evidence) -> Vec<f32> {
        let placed = self.place_user(evidence);
        if evidence.ratings.is_empty() {
            return placed;
        }
        let mut vector = trained.map_or_else(|| placed.clone(), |user| self.users.at(user).into_owned());
        let mut step = placed;
        add_scaled(&mut step, -1.0, &vector);
        if let Some(user) = trained {
            step.iter_mut().zip(&*self.anchors.at(user)).for_each(|(step, anchor)| *step -= anchor);
        }
        self.observe(&vector, evidence.ratings).solve(&self.precision, &mut step, None);
        add_scaled(&mut vector, 1.0, &step);
        vector
    }

    fn place_user(&self, evidence: Evidence) -> Vec<f32> {
        let mut placed = self.user_placement.place(evidence.values);
        let total = TRUST_IN_AVERAGE + evidence.trusted.iter().map(|edge| edge.weight).sum::<f32>();
        for &Link { to: trustee, weight } in evidence.trusted {
            add_scaled(&mut placed, weight / total, &self.user(trustee));
            add_scaled(&mut placed, -weight / total, &self.user_placement.centre);
        }
        placed
    }

    /// Fills in what a user's vector is multiplied by, and returns the rest of the prediction.
    #[inline(always)]
    fn design(&self, entry: &Entry, row: &mut [f32]) -> f32 {
        let item = &self.item(entry.other);
        match &self.tensor {
            Some(tensor) => self.mean + item[0] + tensor.design(item, tensor.context.cell(entry.time, 0), row),
            None => {
                row.copy_from_slice(item);
                row[0] = 1.0;
                self.mean + item[0]
            }
        }
    }

    /// The least-squares system for a step away from `vector`, with the user's time offsets integrated out.
    fn observe(&self, vector: &[f32], ratings: &[Entry]) -> LeastSquares {
        let (width, precisions) = (self.width(), &self.learned.offset_precisions[0]);
        let weight = self.learned.noise_precision;
        ratings.iter().take(PREFETCHED).for_each(|entry| self.items.prefetch(entry.other));
        let (mut system, mut residuals) = (LeastSquares::new(width), vec![0.0; ratings.len()]);
        system.add(
            ratings.len(),
            #[inline(always)]
            |index, row| {
                residuals[index] =
                    ratings[index].stars - self.design(&ratings[index], row) - dot(&vector[..row.len()], row);
                (residuals[index], weight.sqrt())
            },
        );
        // MCA-BTD has no offsets, nor has a history without times.
        if precisions.is_empty() || ratings.last().is_none_or(|latest| latest.time == UNDATED) {
            return system;
        }
        let mut tree = Bins::default();
        tree.estimate(ratings, USER_SPANS, precisions, &residuals, weight);
        let (bins, mut sums) = (tree.all(), Matrix::zeros((tree.all().len(), width)));
        let flat = sums.flat_mut();
        vectorized(
            #[inline(always)]
            || {
                for (entry, owner) in tree.owning(ratings.iter()) {
                    add_scaled(&mut flat[owner * width..], weight, &self.item(entry.other));
                }
                for (index, bin) in bins.iter().enumerate() {
                    let (own, later) = flat[index * width..].split_at_mut(width);
                    // The bias is multiplied by one, whatever the item.
                    own[0] = bin.weight;
                    if let Some((parent, share)) = bin.passed_up(precisions) {
                        add_scaled(&mut later[(parent - index - 1) * width..], share, own);
                    }
                }
            },
        );
        let mut explained = LeastSquares::new(width);
        explained.add(
            bins.len(),
            #[inline(always)]
            |index, row| {
                let bin = &bins[index];
                row.copy_from_slice(sums.at(index));
                // Taking a thousandth less keeps the difference positive through rounding.
                (bin.sum, (precisions[usize::from(bin.level)] + 1.001 * bin.weight).sqrt().recip())
            },
        );
        system.subtract(&mut explained);
        system
    }

    /// One over the variance of the trained users around their placement, by dimension.
    fn spread(&self, data: &Dataset) -> Vec<f32> {
        let (mut squares, mut count) = (vec![0.05; self.width()], 1.0);
        for user in (0..self.users.count()).filter(|&user| !data.ratings.users.rows[user].is_empty()) {
            let (vector, placed) = (self.users.at(user), self.user_placement.place(&data.users.values[user]));
            (0..self.width()).for_each(|column| squares[column] += (vector[column] - placed[column]).powi(2));
            count += 1.0;
        }
        // A posterior mean lacks the part of a vector that the ratings leave open.
        let open = |column: usize| self.learned.priors[0].vectors.get(column).map_or(0.0, |precision| 0.5 / precision);
        (0..self.width()).map(|column| 1.0 / (squares[column] / count + open(column))).collect()
    }

    fn estimate_item_offsets(&self, items: &Side) -> Rows<ItemOffset> {
        let count = if self.learned.offset_precisions[1].is_empty() { 0 } else { items.rows.len() };
        Rows::build(count, Bins::default, |tree, item| {
            let (entries, vector) = (&items.rows[item], self.item(item as u32));
            let residual = |entry: &Entry| entry.stars - self.product(&self.user(entry.other), &vector);
            let residuals: Vec<f32> = entries.iter().map(residual).collect();
            tree.estimate(
                entries,
                ITEM_SPANS,
                &self.learned.offset_precisions[1],
                &residuals,
                self.learned.noise_precision,
            );
            // An item with one bin has nothing in it that its bias lacks.
            tree.all()
                .iter()
                .filter(|_| tree.all().len() > 1 || entries[0].time == UNDATED)
                .filter(|bin| bin.total.abs() >= LEAST_OFFSET)
                .map(|bin| ItemOffset::new(bin.number, bin.total))
                .collect()
        })
    }

    fn find_anchors(&self, data: &Dataset) -> Vectors {
        let (mut anchors, ratings) = (Matrix::zeros((self.users.count(), self.width())), &data.ratings.users.rows);
        anchors.flat_mut().par_chunks_mut(self.width()).enumerate().for_each(|(user, anchor)| {
            let trusted: Vec<_> =
                data.trust[user].iter().copied().filter(|edge| !ratings[edge.to as usize].is_empty()).collect();
            let placed = self.place_user(Evidence {
                ratings: &ratings[user],
                values: &data.users.values[user],
                trusted: &trusted,
            });
            let vector = &self.users.at(user);
            let mut system = self.observe(vector, &ratings[user]);
            for (column, moment) in system.take_moment().iter().enumerate() {
                anchor[column] = moment / self.precision[column] + placed[column] - vector[column];
            }
        });
        let is_used = |column: &usize| anchors.column(*column).iter().any(|&anchor| anchor != 0.0);
        let used = (0..self.width()).rfind(is_used).unwrap_or(0) + 1;
        Vectors::new(Matrix::from_shape_fn((anchors.nrows(), used), |place| anchors[place]))
    }

    /// Whether every number is finite.
    pub fn is_finite(&self) -> bool {
        let matrices = [&self.user_placement.effects, &self.item_placement.effects];
        let numbers =
            matrices.into_iter().flatten().chain(&self.precision).chain([&self.mean, &self.learned.noise_precision]);
        numbers.into_iter().all(|number| number.is_finite())
            && [&self.users, &self.anchors, &self.items].into_iter().all(Vectors::is_finite)
            && self.tensor.as_ref().is_none_or(Tensor::is_finite)
    }

    /// Whether the shapes fit each other and the counts of `users` and `items` that had ratings.
    pub(super) fn is_sound(&self, users: usize, items: usize) -> bool {
        let width = self.width();
        let matrices = [&self.user_placement.effects, &self.item_placement.effects];
        let vectors = [&self.precision, &self.user_placement.centre, &self.item_placement.centre];
        width.is_multiple_of(LANES)
            && (LANES..=MAX_WIDTH).contains(&width)
            && matrices.iter().all(|matrix| matrix.ncols() == width)
            && vectors.iter().all(|vector| vector.len() == width)
            && self.users.width() == width
            && [&self.users, &self.anchors, &self.items].map(Vectors::count) == [users, users, items]
            && [&self.users, &self.anchors, &self.items].into_iter().all(Vectors::is_sound)
            && self.learned.offset_precisions[0].len() <= USER_SPANS.len()
            && self.tensor.as_ref().is_none_or(|tensor| tensor.is_sound(width))
    }
}
