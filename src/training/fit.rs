//! Fits the members of a model, with the settings that the data's shape calls for.

use super::{Effort, Settings, Solver, job::Job};
use crate::{
    dataset::{Dataset, Link, RatingRow, Side, Tables},
    math::{Matrix, MatrixRows, Seed},
    models::{
        Biases, Factors, Fitted, Known, ModelName, RatingModel, Stopped, Vectors,
        factorization::{
            Method, Similarity, paper,
            sampler::{self, Learned},
        },
        tensor::{self, Choice},
    },
};

/// θ and c to choose among. The first is the paper's.
const LOGISTICS: [(f32, f32); 5] = [(1.0, 1.0), (3.0, 2.0), (6.0, 1.0), (6.0, 2.0), (3.0, 3.0)];

/// Ratings visited by the sweeps of one model at normal effort, within limits on their number.
const SWEEP_BUDGET: usize = 40_000_000;

/// Where a fit starts.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// It makes its own choices, on these held-out ratings in order of user if there are any.
    Scratch {
        validation: &'a [RatingRow],
    },
    /// This run's model of the rows outside the holdout, whose users have the same indexes. `kept` is the share of the
    /// result that comes from its sweeps.
    Tuned {
        model: &'a RatingModel,
        kept: f32,
    },
    InService(&'a RatingModel),
}

/// One pass of fitting.
pub(super) struct Fit<'a> {
    pub biases: Biases,
    job: &'a Job<'a>,
    tables: &'a Tables,
    data: &'a Dataset<'a>,
    origin: Origin<'a>,
    /// The share of the usual sweeps to run.
    length: f32,
    seed: Seed,
}

/// The rank of gAB and TG, by ratings per user or item.
fn rank(settings: &Settings, data: &Dataset) -> usize {
    let (ratings, entities) = (data.ratings.count(), data.ratings.users.rows.len() + data.ratings.items.rows.len());
    settings.sampler.rank.0.unwrap_or(match (settings.effort, ratings / entities.max(1)) {
        // With so few ratings an item, more factors would only explain the noise.
        (_, ..5) => 3,
        (Effort::Fast, _) | (_, ..20) => 15,
        (Effort::Thorough, 60..) => 63,
        _ => 31,
    })
}

impl<'a> Fit<'a> {
    pub fn new(job: &'a Job, tables: &'a Tables, data: &'a Dataset, origin: Origin<'a>, seed: Seed) -> Self {
        Self { biases: Biases::fit(data), job, tables, data, origin, length: 1.0, seed }
    }

    pub fn lasting(self, length: f32) -> Self {
        Self { length, ..self }
    }

    /// The model to start from, which has settled what a fit from scratch chooses.
    fn start(&self) -> Option<&'a RatingModel> {
        match self.origin {
            Origin::Scratch { .. } => None,
            Origin::Tuned { model, .. } | Origin::InService(model) => Some(model),
        }
    }

    fn validation(&self) -> &'a [RatingRow] {
        if let Origin::Scratch { validation } = self.origin { validation } else { &[] }
    }

    /// The members, with the blend of the model that it starts from.
    pub fn model(&self) -> Result<RatingModel, Stopped> {
        let model = RatingModel::new(self.tables, self.data, self.members()?);
        Ok(RatingModel { blend: self.start().map_or(model.blend, |start| start.blend.clone()), ..model })
    }

    /// Small sets mix slowly and sweep quickly, so they get more sweeps.
    fn sweeps(&self) -> usize {
        let sides = &self.data.ratings;
        let work = sides.count() + 3 * (sides.users.rows.len() + sides.items.rows.len());
        let normal = (SWEEP_BUDGET / work.max(1)).clamp(45, 200);
        let usual = self.job.settings.sampler.sweeps.0.unwrap_or(match self.job.settings.effort {
            Effort::Fast => 5,
            Effort::Normal => normal,
            Effort::Thorough => 3 * normal,
        });
        ((usual as f32 * self.length) as usize).max(usual.min(5))
    }

    fn burn_in(&self) -> usize {
        match (self.start(), self.job.settings.effort) {
            (Some(_), _) => 3,
            (None, Effort::Fast) => 6,
            (None, _) => (self.sweeps() / 2).clamp(15, 45),
        }
    }

    /// About how many steps of progress [`Self::model`] takes.
    pub fn steps(&self) -> usize {
        let steps = |name: &ModelName| {
            if *name == ModelName::McaBtd {
                self.tensor_sweeps() * self.tensor_choices().len()
            } else {
                self.burn_in() + self.sweeps()
            }
        };
        self.job.settings.members.iter().map(steps).sum()
    }

    /// gAB comes along with MCA-BTD, whose slices it fills.
    fn members(&self) -> Result<Vec<Factors>, Stopped> {
        let wanted = |name| self.job.settings.members.contains(&name);
        let fit = |name, method, wanted: bool| wanted.then(|| self.factorization(name, method)).transpose();
        let gab = || fit(ModelName::Gab, Method::Gab, wanted(ModelName::Gab) || wanted(ModelName::McaBtd));
        let tg = || fit(ModelName::Tg, Method::Tg, wanted(ModelName::Tg));
        let (gab, tg) = self.job.both(gab, tg);
        let mut members: Vec<_> = [gab?, tg?].into_iter().flatten().collect();
        if wanted(ModelName::McaBtd) {
            members.push(self.tensor(&members[0])?);
        }
        Ok(members)
    }

    fn earlier(&self, name: ModelName) -> Option<(&RatingModel, &Factors)> {
        let model = self.start()?;
        Some((model, model.members.iter().find(|member| member.name == name)?))
    }

    fn factorization(&self, name: ModelName, method: Method) -> Result<Factors, Stopped> {
        let (settings, data, seed) = (&self.job.settings.sampler, self.data, self.seed.named(name.as_str()));
        if self.job.settings.solver == Solver::Paper {
            let vectors = paper::fit(data, method, &self.job.settings.paper, seed, self.job.progress)?;
            let learned = Learned { noise_precision: 1.0 / self.biases.variance, ..Learned::default() };
            return Ok(Factors::new(data, Fitted { name, mean: 0.0, vectors, learned, tensor: None }));
        }
        let logistic = |(theta, c)| Similarity::Logistic {
            theta: settings.theta.0.unwrap_or(theta),
            c: settings.c.0.unwrap_or(c),
        };
        let given = settings.attributes.0 == Some(true)
            || (method == Method::Gab && settings.theta.0.or(settings.c.0).is_some());
        let earlier = self.earlier(name);

        let plan = sampler::Plan {
            biases: &self.biases,
            method,
            rank: earlier.map_or_else(|| rank(self.job.settings, data), |(_, factors)| factors.learned.rank),
            burn_in: self.burn_in(),
            sweeps: self.sweeps(),
            similarities: match (settings.attributes.0, method) {
                (Some(false), _) => Vec::new(),
                (_, Method::Gab) => LOGISTICS.map(logistic).to_vec(),
                (_, Method::Tg) => vec![Similarity::Cosine],
            },
            must_earn: !given,
            history: settings.history,
            trust: match earlier {
                Some((_, factors)) => factors.learned.priors[0].groups.len() > usize::from(settings.history),
                None => settings.trust.0.unwrap_or_else(|| trust_tells(data, &self.biases)),
            },
            time: settings.time,
            seed,
        };
        let start = earlier.map(|(model, factors)| (model.start(factors, self.tables, data), &factors.learned));
        let (mut vectors, learned) = sampler::fit(data, &plan, start, self.job.progress)?;
        if let (Origin::Tuned { kept, .. }, Some((model, factors))) = (self.origin, earlier) {
            average(&mut vectors[0], &data.ratings.users, &factors.users, &model.users, kept);
            average(&mut vectors[1], &data.ratings.items, &factors.items, &model.items, kept);
        }
        tracing::debug!(%name, plan.rank, plan.burn_in, plan.sweeps, plan.trust, ?learned.similarities, ?learned.offset_precisions, learned.noise_precision, "sampled");
        Ok(Factors::new(data, Fitted { name, mean: data.mean, vectors, learned, tensor: None }))
    }

    fn tensor_sweeps(&self) -> usize {
        if self.start().is_some() { 3 } else { [4, 7, 14][self.job.settings.effort as usize] }
    }

    fn tensor_choices(&self) -> Vec<Choice> {
        if let Some(tensor) = self.earlier(ModelName::McaBtd).and_then(|(_, factors)| factors.tensor.as_ref()) {
            return vec![tensor.choice];
        }
        let (settings, sides) = (&self.job.settings.tensor, &self.data.ratings);
        // Filling helps where the factorization knows the items well, and costs in proportion. The fewer cells there
        // are for each item, the firmer the penalty must be.
        let sparse = sides.count() < 10 * sides.items.rows.len();
        let fill = settings.fill.0.unwrap_or(if sparse { 0.1 } else { (1e6 / sides.count() as f32).clamp(0.1, 3.0) });
        let penalty = match (sparse, fill < 0.5) {
            (true, _) => 30.0,
            (_, true) => 16.0,
            _ => 10.0,
        };
        let pairs = match self.job.settings.effort {
            _ if self.validation().is_empty() => vec![(fill, penalty)],
            Effort::Thorough => [0.0, 0.3, 1.0, 3.0]
                .into_iter()
                .flat_map(|fill| [4.0, 10.0, 20.0, 50.0].map(|penalty| (fill, penalty)))
                .collect(),
            Effort::Normal if sides.count() < 500_000 => {
                vec![(fill, penalty), (fill, 2.0 * penalty), (fill / 3.0, 2.0 * penalty)]
            }
            _ => vec![(fill, penalty)],
        };
        let mut choices: Vec<_> = pairs
            .into_iter()
            .map(|(fill, penalty)| Choice {
                fill: settings.fill.0.unwrap_or(fill),
                penalty: settings.penalty.0.unwrap_or(penalty),
            })
            .collect();
        choices.sort_by(|a, b| a.fill.total_cmp(&b.fill).then(a.penalty.total_cmp(&b.penalty)));
        choices.dedup();
        choices
    }

    fn tensor(&self, teacher: &Factors) -> Result<Factors, Stopped> {
        let plan = tensor::Plan {
            settings: &self.job.settings.tensor,
            choices: self.tensor_choices(),
            validation: self.validation(),
            teacher,
            biases: &self.biases,
            found: self.earlier(ModelName::McaBtd).filter(|_| matches!(self.origin, Origin::Tuned { .. })).and_then(
                |(model, factors)| {
                    Some(tensor::Found { similar: &factors.tensor.as_ref()?.context.similar, users: &model.users })
                },
            ),
            sweeps: self.tensor_sweeps(),
            seed: self.seed.named("tensor"),
        };
        let start = self.earlier(ModelName::McaBtd).and_then(|(model, factors)| {
            Some((model.start(factors, self.tables, self.data), factors.tensor.as_ref()?))
        });
        tensor::fit(self.data, &plan, start, self.job.progress)
    }
}

/// Counts the earlier sweeps in as the share `kept`, for those who had nearly all of their ratings then.
fn average(vectors: &mut Matrix, side: &Side, earlier: &Vectors, known: &Known, kept: f32) {
    for entity in (0..earlier.count()).filter(|&entity| known.had_most_of(entity, side.rows[entity].len())) {
        let earlier = earlier.at(entity);
        let pairs = vectors.at_mut(entity).iter_mut().zip(&*earlier);
        pairs.for_each(|(now, then)| *now += kept * (then - *now));
    }
}

/// Whether users rate more like those whom they trust than chance would have it, by four standard errors.
fn trust_tells(data: &Dataset, biases: &Biases) -> bool {
    let users = &data.ratings.users.rows;
    let lean = |user: usize| f64::from(biases.predict(user, usize::MAX) - data.mean);
    let centre = (0..users.len()).map(lean).sum::<f64>() / users.len().max(1) as f64;
    let agreement = |(user, edges): (usize, &[Link])| {
        let known = edges.iter().filter(|edge| !users[edge.to as usize].is_empty() && !users[user].is_empty());
        (lean(user) - centre) * known.map(|edge| lean(edge.to as usize) - centre).sum::<f64>()
            / (edges.len().max(1) as f64).sqrt()
    };
    let (sum, squares) = data
        .trust
        .iter()
        .enumerate()
        .map(agreement)
        .fold((0.0, 0.0), |sums, each| (sums.0 + each, sums.1 + each * each));
    sum > 4.0 * squares.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Progress, fixtures};

    #[test]
    fn earlier_sweeps_are_kept_only_for_those_who_had_their_ratings_then() {
        let (tables, described) = fixtures::sample();
        let (data, progress) = (Dataset::new(&tables, described.each_ref()), Progress::default());
        let settings =
            Settings { members: vec![ModelName::Gab], effort: Effort::Fast, ..fixtures::settings("training") };
        let (described, seed) = (described.clone(), Seed::new(1));
        let job =
            Job { settings: &settings, tables: &tables, described, seed, now: Default::default(), progress: &progress };
        let fit = |origin| Fit::new(&job, &tables, &data, origin, seed);
        let mut earlier = fit(Origin::Scratch { validation: &[] }).model().unwrap();
        earlier.users.counts[0] /= 2;
        let [alone, together] =
            [0.0, 0.4].map(|kept| fit(Origin::Tuned { model: &earlier, kept }).members().unwrap().remove(0).users);
        assert!(together.at(0) == alone.at(0) && together.at(1) != alone.at(1));
        for column in 0..alone.width() {
            let expected = 0.6 * alone.at(1)[column] + 0.4 * earlier.lead().users.at(1)[column];
            assert!((expected - together.at(1)[column]).abs() < 1e-5);
        }
    }
}
