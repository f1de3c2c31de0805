//! Predicts for one person at one moment.

use std::borrow::Cow;

use super::{
    BIAS_BELIEF, Ratings,
    features::ItemTerms,
    session::{Session, present},
    taste::Taste,
};
use crate::{
    dataset::{ItemIx, Link, NO_INDEX, Seconds, seconds},
    domain::Time,
    math::{approximate, dot, vectorized},
    models::{Inputs, RESIDUAL_UNIT, Tensor, Uncertainty, tensor::Opinion},
    state::{Person, State},
};

/// A rating above this many stars is a like.
pub const LIKED: f32 = 3.5;
/// The most that time, trust and the blend can lift an item above its steady prediction, in stars.
const MOST_LIFT: f32 = 1.0;
/// The logistic function of this many standard deviations stands in for the Gaussian tail.
const LOGISTIC_SLOPE: f32 = 1.7;
/// Noise is taken to be at least half a star.
const MOST_PRECISION: f32 = 4.0;

/// On the store's scale.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction {
    pub rating: f64,
    /// Holds the rating four times out of five.
    pub interval: [f64; 2],
}

pub struct Predictor<'a> {
    ratings: &'a Ratings,
    state: &'a State,
    person: &'a Person<'a>,
    taste: Cow<'a, Taste>,
    /// For MCA-BTD: the similar users and the trusted ones, by their indexes in the state.
    circle: Vec<Link>,
    time: Seconds,
    session: Session,
}

impl Ratings {
    /// Without `at`, for the present as of `clock`.
    pub fn predictor<'a>(
        &'a self,
        state: &'a State,
        person: &'a Person,
        at: Option<Time>,
        clock: Time,
    ) -> Predictor<'a> {
        let time = at.map_or_else(|| present(&person.rows.ratings, seconds(Some(clock))), |at| seconds(Some(at)));
        let (taste, mut circle) =
            (self.taste(person), person.index.map(|user| self.similar_users.of(user)).unwrap_or_default());
        circle.extend(person.rows.trusted());
        let session = self.session(&person.rows.ratings, &taste.vectors[0], time);
        Predictor { ratings: self, state, person, taste, circle, time, session }
    }

    /// The lead's prediction apart from time and trust.
    #[inline(always)]
    pub(super) fn steady(&self, user: &[f32], item: ItemIx) -> f32 {
        self.model.lead().product(user, self.vector(0, Some(item))) + self.shift(item)
    }

    /// On the store's scale, from the model's stars.
    pub fn to_rating(&self, stars: f32) -> f64 {
        self.model.scale.to_rating(stars).clamp(self.store_scale.low(), self.store_scale.high())
    }
}

impl Predictor<'_> {
    /// By `member`, or by the blend for `None`. There is none in a store without ratings.
    pub fn predict(&self, item: Option<ItemIx>, member: Option<usize>) -> Option<Prediction> {
        (self.state.counts().ratings > 0).then(|| {
            let (model, inputs) = (&self.ratings.model, self.inputs(item));
            let (stars, half_width) = (model.stars(&inputs, member), model.blend.half_width(&inputs));
            Prediction {
                rating: self.ratings.to_rating(stars),
                interval: [stars - half_width, stars + half_width].map(|end| self.ratings.to_rating(end)),
            }
        })
    }

    /// Cheap, and as high as the stars of any member or of the blend can be.
    #[inline(always)]
    pub fn most_stars(&self, item: ItemIx) -> f32 {
        self.ratings.steady(&self.taste.vectors[0], item) + self.session.offset + MOST_LIFT
    }

    /// The odds that the person rates the item above [`LIKED`], by each of some members. It leaves time and trust out,
    /// which makes it cheap enough for every candidate of a list.
    #[inline(always)]
    pub fn liking_odds<const N: usize>(&self, members: [usize; N], item: ItemIx) -> [f32; N] {
        let (mut odds, shift) = ([0.0; N], self.ratings.shift(item));
        for (odds, member) in odds.iter_mut().zip(members) {
            let Some(factors) = self.ratings.model.members.get(member) else { continue };
            let vector = self.ratings.vector(member, Some(item));
            let stars = match &factors.tensor {
                None => factors.product(&self.taste.vectors[member], vector),
                Some(_) => factors.mean + self.taste.lasting.0 + dot(&self.taste.lasting.1, vector),
            };
            let precision = factors.learned.noise_precision.min(MOST_PRECISION);
            *odds = approximate::exp(LOGISTIC_SLOPE * (shift + stars - LIKED) * precision.sqrt());
        }
        odds
    }

    /// An unknown item is taken for an average one.
    pub fn inputs(&self, item: Option<ItemIx>) -> Inputs {
        let (ratings, model) = (self.ratings, &self.ratings.model);
        let known = item.map_or(NO_INDEX, |item| ratings.items.in_model(item.0));
        let (shift, raters) = item.map_or((0.0, 0), |item| (ratings.shift(item), self.state.item(item).raters.len()));
        let uncertainty = Uncertainty::new(self.taste.noise, self.person.rows.ratings.len(), raters);
        if !model.has_ratings() {
            return Inputs { members: [self.mean_so_far(item); 3], features: Default::default(), uncertainty };
        }
        let (mut members, mut circle) = ([0.0; 3], 0.0);
        for (member, factors) in model.members.iter().enumerate() {
            let (user, vector) = (&self.taste.vectors[member], ratings.vector(member, item));
            members[member] = shift
                + match &factors.tensor {
                    None => factors.product(user, vector) + factors.item_offset(known, self.time) + self.session.offset,
                    Some(tensor) => {
                        let (context, opinion) = (&tensor.context, self.opinion(tensor, item));
                        circle = context.residual(opinion, known, None);
                        factors.mean
                            + tensor.product(user, vector, context.cell(self.time, context.level(opinion, circle)))
                    }
                };
        }
        let (lead, vector) = (model.lead(), ratings.vector(0, item));
        let values = &model.items.described.values[known as usize];
        let mean_on = |value: &u32| {
            let means = &self.taste.by_value;
            means.binary_search_by_key(value, |mean| mean.to).ok().map(|place| means[place].weight)
        };
        let terms = ItemTerms {
            vector,
            steady: lead.product(&self.taste.vectors[0], vector) + shift,
            offset: lead.item_offset(known, self.time),
            shift,
            circle,
            by_attribute: values.iter().filter_map(mean_on).sum::<f32>() / values.len().max(1) as f32,
        };
        Inputs { members, features: terms.features(&self.session, &self.taste, lead.mean, &uncertainty), uncertainty }
    }

    fn opinion(&self, tensor: &Tensor, item: Option<ItemIx>) -> Opinion {
        let mut opinion = Opinion::default();
        if let Some(item) = item {
            let hear = |member: Link, stars| {
                let member = Link { to: self.ratings.users.in_model(member.to), ..member };
                tensor.context.hear(&mut opinion, member, self.ratings.model_stars(stars));
            };
            vectorized(
                #[inline(always)]
                || self.state.item(item).raters.among(&self.circle, hear),
            );
        }
        opinion
    }

    /// Until a model has been trained on ratings: the item's mean, shrunk toward that of the store.
    fn mean_so_far(&self, item: Option<ItemIx>) -> f32 {
        let (all, own) =
            (self.ratings.all_residuals, item.map(|item| self.ratings.residuals[item.get()]).unwrap_or_default());
        let mean = all.sum as f32 * RESIDUAL_UNIT / all.count.max(1) as f32;
        let shrunk = (own.sum as f32 * RESIDUAL_UNIT + BIAS_BELIEF * mean) / (own.count as f32 + BIAS_BELIEF);
        self.ratings.model.lead().mean + shrunk
    }
}
