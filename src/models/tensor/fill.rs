//! The tensor's known cells: every rating, and a sample of each time slice's empty cells, completed by a factorization.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Deserialize;

use super::context::{Context, Levels};
use crate::{
    dataset::{Dataset, Entry, Links, Rows},
    math::Seed,
    models::Factors,
};

/// What completes the empty cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The gAB factors of the whole matrix.
    Gab,
    /// The paper's way: a non-negative factorization of each slice.
    Slices,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub other: u32,
    pub stars: f32,
    pub context: u16,
    pub filled: bool,
}

impl Cell {
    /// A completed cell weighs half of a rating.
    pub fn root_weight(&self) -> f32 {
        if self.filled { std::f32::consts::FRAC_1_SQRT_2 } else { 1.0 }
    }
}

pub struct Filler<'a> {
    data: &'a Dataset<'a>,
    context: &'a Context,
    ratings: &'a Links,
    /// The item of each rating in each time slice.
    slices: Rows<u32>,
    teacher: Teacher<'a>,
    seed: Seed,
}

enum Teacher<'a> {
    Whole(&'a Factors),
    Slices(Vec<Slice>),
}

impl<'a> Filler<'a> {
    /// Without a `teacher`, each slice is factorized.
    pub fn new(
        data: &'a Dataset<'a>,
        context: &'a Context,
        ratings: &'a Links,
        teacher: Option<&'a Factors>,
        seed: Seed,
    ) -> Self {
        let binned = data.ratings.users.rows.cells().map(|(user, entry)| (context.time_bin(entry.time), user, *entry));
        let slices = Rows::grouped(binned.clone().map(|(bin, _, entry)| (bin, entry.other)));
        let factorize = || {
            let ratings = Rows::grouped(binned.map(|(bin, user, entry)| (bin, (user as u32, entry))));
            (0..ratings.len())
                .into_par_iter()
                .map(|bin| Slice::fit(&ratings[bin], data.mean, seed.named("slice").at(bin)))
                .collect()
        };
        Self {
            teacher: teacher.map_or_else(|| Teacher::Slices(factorize()), Teacher::Whole),
            data,
            context,
            ratings,
            slices,
            seed,
        }
    }

    /// Each user's cells, with about `fill` completed ones per rating. These pair a slice's own users and items anew.
    pub fn cells(&self, fill: f32) -> Rows<Cell> {
        let users = &self.data.ratings.users.rows;
        let scratch = || (Levels::new(self.context, self.data, self.ratings), HashSet::default());
        Rows::build(users.len(), scratch, |(finder, taken), user| {
            let mut random = self.seed.at(user).random();
            let mut known = users[user].to_vec();
            taken.clear();
            taken.extend(known.iter().map(|entry| entry.other));
            for entry in &users[user] {
                let bin = self.context.time_bin(entry.time);
                for _ in 0..(fill + random.fraction()) as usize {
                    let item = self.slices[bin][random.below(self.slices[bin].len())];
                    if taken.insert(item) {
                        known.push(Entry {
                            other: item,
                            stars: self.complete(user, item, bin).clamp(1.0, 5.0),
                            time: entry.time,
                        });
                    }
                }
            }
            let filled = |place: usize| place >= users[user].len();
            let items: Vec<_> = known
                .iter()
                .enumerate()
                .map(|(place, entry)| (entry.other, (!filled(place)).then_some(entry.stars)))
                .collect();
            let cell = |(place, (entry, level)): (usize, (&Entry, usize))| Cell {
                other: entry.other,
                stars: entry.stars,
                context: self.context.cell(entry.time, level) as u16,
                filled: filled(place),
            };
            known.iter().zip(finder.of(user, &items)).enumerate().map(cell).collect()
        })
    }

    fn complete(&self, user: usize, item: u32, bin: usize) -> f32 {
        match &self.teacher {
            Teacher::Whole(factors) => factors.product(&factors.users.at(user), &factors.item(item)),
            Teacher::Slices(slices) => product(&slices[bin].users[&(user as u32)], &slices[bin].items[&item]),
        }
    }
}

const SLICE_RANK: usize = 4;
type Vector = [f32; SLICE_RANK];

/// `R ≈ U Vᵀ` for one slice, without negative entries, by stochastic gradient descent (section 3.2).
#[derive(Default)]
struct Slice {
    users: HashMap<u32, Vector>,
    items: HashMap<u32, Vector>,
}

fn product(user: &Vector, item: &Vector) -> f32 {
    user.iter().zip(item).map(|(a, b)| a * b).sum()
}

impl Slice {
    fn fit(ratings: &[(u32, Entry)], mean: f32, seed: Seed) -> Self {
        const STEP: f32 = 0.01;
        let (mut slice, mut random) = (Self::default(), seed.random());
        let typical = (mean / SLICE_RANK as f32).sqrt();
        for (user, entry) in ratings {
            let mut start = || std::array::from_fn(|_| typical * (0.9 + 0.2 * random.fraction()));
            slice.users.entry(*user).or_insert_with(&mut start);
            slice.items.entry(entry.other).or_insert_with(start);
        }
        for _ in 0..15 * ratings.len() {
            let (user, entry) = &ratings[random.below(ratings.len())];
            let Some((user, item)) = slice.users.get_mut(user).zip(slice.items.get_mut(&entry.other)) else { continue };
            let error = entry.stars - product(user, item);
            for (user, item) in user.iter_mut().zip(item) {
                (*user, *item) = ((*user + STEP * error * *item).max(0.0), (*item + STEP * error * *user).max(0.0));
            }
        }
        slice
    }
}
