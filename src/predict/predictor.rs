//! Predicts for one person at one moment.

use std::{cell::OnceCell, sync::Arc};

use super::{
    BIAS_BELIEF, Ratings,
    features::ItemTerms,
    session::{Session, present},
    taste::Taste,
};
use crate::{
    dataset::{ItemIx, Link, NO_INDEX, Seconds, seconds},
    domain::Time,
    math::{approximate, dot, prefetch, vectorized},
    models::{Inputs, RESIDUAL_UNIT, Uncertainty, tensor::Opinion},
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
    taste: Arc<Taste>,
    time: Seconds,
    /// A lesson needs only the odds of a like, and those need neither of these.
    session: OnceCell<Session>,
    circle: OnceCell<Vec<Link>>,
}

/// One member's prediction for a person, as a linear function of an item's vector.
struct Liking<'a> {
    /// Over [`LIKED`], for a vector of zeros.
    lead: f32,
    weights: &'a [f32],
    per_bias: f32,
    slope: f32,
}

impl Liking<'_> {
    #[inline(always)]
    fn log_odds(&self, item: &[f32], shift: f32) -> f32 {
        self.slope * (self.lead + shift + self.per_bias * item[0] + dot(self.weights, item))
    }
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
        let taste = self.taste(person);
        Predictor { ratings: self, state, person, taste, time, session: OnceCell::new(), circle: OnceCell::new() }
    }

    /// The lead's prediction apart from time and trust.
    #[inline(always)]
    pub(super) fn steady(&self, user: &[f32], item: ItemIx) -> f32 {
        self.model.lead().product(user, &self.vector(0, Some(item))) + self.shift(item)
    }

    /// On the store's scale, from the model's stars.
    pub fn to_rating(&self, stars: f32) -> f64 {
        self.model.scale.to_rating(stars).clamp(self.store_scale.low(), self.store_scale.high())
    }
}

impl Predictor<'_> {
    /// By `member`, or by the blend for `None`. There is none in a store without ratings.
    pub fn predict(&self, item: Option<ItemIx>, member: Option<usize>) -> Option<Prediction> {
        let (model, inputs) = (&self.ratings.model, self.has_ratings().then(|| self.inputs(item))?);
        let (stars, half_width) = (model.stars(&inputs, member), model.blend.half_width(&inputs));
        Some(Prediction {
            rating: self.ratings.to_rating(stars),
            interval: [stars - half_width, stars + half_width].map(|end| self.ratings.to_rating(end)),
        })
    }

    /// The same ratings for several items, without their intervals. It is quicker than one by one.
    pub fn rate_each(&self, items: &[Option<ItemIx>], member: Option<usize>) -> Vec<f64> {
        if !self.has_ratings() {
            return Vec::new();
        }
        let stars = |(&item, opinion)| self.ratings.model.stars(&self.inputs_given(item, opinion), member);
        items.iter().zip(self.opinions(items)).map(stars).map(|stars| self.ratings.to_rating(stars)).collect()
    }

    fn has_ratings(&self) -> bool {
        self.state.counts().ratings > 0
    }

    /// Starts loading what predictions for many items read into the cache.
    pub fn prefetch(&self) {
        self.person.index.inspect(|&user| self.ratings.similar_users.prefetch(user));
        self.taste.prefetch();
    }

    #[inline(always)]
    fn session(&self) -> &Session {
        self.session.get_or_init(|| self.ratings.session(&self.person.rows.ratings, &self.taste.vectors[0], self.time))
    }

    /// Cheap, and as high as the stars of any member or of the blend can be.
    #[inline(always)]
    pub fn most_stars(&self, item: ItemIx) -> f32 {
        self.ratings.steady(&self.taste.vectors[0], item) + self.session().offset + MOST_LIFT
    }

    /// The odds that the person rates the item above [`LIKED`]. It leaves time and trust out, which makes it cheap.
    pub fn liking_odds(&self, member: usize, item: ItemIx) -> f32 {
        approximate::exp(
            self.liking(member).log_odds(&self.ratings.vector(member, Some(item)), self.ratings.shift(item)),
        )
    }

    /// The same for all candidates of a list, by each member.
    pub fn liking_odds_of(&self, items: &[ItemIx]) -> Vec<[f32; 3]> {
        let mut odds = vec![[f32::MIN; 3]; items.len()];
        let shifts = Vec::from_iter(items.iter().map(|&item| self.ratings.shift(item)));
        vectorized(
            #[inline(always)]
            || {
                for member in 0..self.ratings.model.members.len() {
                    let liking = self.liking(member);
                    for (odds, (&item, &shift)) in odds.iter_mut().zip(items.iter().zip(&shifts)) {
                        odds[member] = liking.log_odds(&self.ratings.vector(member, Some(item)), shift);
                    }
                }
                for odds in odds.as_flattened_mut() {
                    *odds = approximate::exp(*odds);
                }
            },
        );
        odds
    }

    fn liking(&self, member: usize) -> Liking<'_> {
        let (factors, user) = (&self.ratings.model.members[member], &self.taste.vectors[member]);
        let slope = LOGISTIC_SLOPE * factors.learned.noise_precision.min(MOST_PRECISION).sqrt();
        let (own, weights, per_bias) = match factors.tensor {
            None => (user[0], user, 1.0 - user[0]),
            Some(_) => (self.taste.lasting.0, &self.taste.lasting.1, 0.0),
        };
        Liking { lead: factors.mean + own - LIKED, weights, per_bias, slope }
    }

    /// An unknown item is taken for an average one.
    pub fn inputs(&self, item: Option<ItemIx>) -> Inputs {
        self.inputs_given(item, self.opinions(&[item])[0])
    }

    fn inputs_given(&self, item: Option<ItemIx>, opinion: Opinion) -> Inputs {
        let (ratings, model) = (self.ratings, &self.ratings.model);
        let known = item.map_or(NO_INDEX, |item| ratings.items.in_model(item.0));
        let (shift, raters) = item.map_or((0.0, 0), |item| (ratings.shift(item), self.state.item(item).raters.len()));
        let uncertainty = Uncertainty::new(self.taste.noise, self.person.rows.ratings.len(), raters);
        if !model.has_ratings() {
            return Inputs { members: [self.mean_so_far(item); 3], features: Default::default(), uncertainty };
        }
        let (lead, vector) = (model.lead(), &ratings.vector(0, item));
        let (product, offset) = (lead.product(&self.taste.vectors[0], vector), lead.item_offset(known, self.time));
        let (mut members, mut circle) = ([0.0; 3], 0.0);
        for (member, factors) in model.members.iter().enumerate() {
            let (user, vector) = (&self.taste.vectors[member], &ratings.vector(member, item));
            members[member] = shift
                + match &factors.tensor {
                    None if member == 0 => product + offset + self.session().offset,
                    None => {
                        factors.product(user, vector) + factors.item_offset(known, self.time) + self.session().offset
                    }
                    Some(tensor) => {
                        let context = &tensor.context;
                        circle = context.residual(opinion, known, None);
                        factors.mean
                            + tensor.product(user, vector, context.cell(self.time, context.level(opinion, circle)))
                    }
                };
        }
        let values = &model.items.described.values[known as usize];
        let mean_on = |value: &u32| {
            let means = &self.taste.by_value;
            means.binary_search_by_key(value, |mean| mean.to).ok().map(|place| means[place].weight)
        };
        let terms = ItemTerms {
            vector,
            steady: product + shift,
            offset,
            shift,
            circle,
            by_attribute: values.iter().filter_map(mean_on).sum::<f32>() / values.len().max(1) as f32,
        };
        Inputs { members, features: terms.features(self.session(), &self.taste, lead.mean, &uncertainty), uncertainty }
    }

    /// For MCA-BTD: what the similar users and the trusted ones have said of each item.
    fn opinions(&self, items: &[Option<ItemIx>]) -> Vec<Opinion> {
        let (ratings, mut opinions) = (self.ratings, vec![Opinion::default(); items.len()]);
        let Some((_, tensor)) = ratings.model.tensor() else {
            return opinions;
        };
        let circle = self.circle.get_or_init(|| {
            let mut circle = self.person.index.map(|user| ratings.similar_users.of(user)).unwrap_or_default();
            circle.extend(self.person.rows.trusted());
            circle
        });
        let most_heard = |&item: &ItemIx| self.state.item(item).raters.len().min(circle.len());
        let mut heard = Vec::with_capacity(items.iter().flatten().take(16).map(most_heard).sum());
        // Most of the time goes in waiting for memory, so everything is asked for before anything is read.
        for &item in items.iter().flatten() {
            ratings.model.prefetch_item(ratings.items.in_model(item.0));
            self.state.item(item).raters.prefetch(circle.len());
        }
        circle.iter().for_each(|member| tensor.context.prefetch(ratings.users.in_model(member.to)));
        vectorized(
            #[inline(always)]
            || {
                for (place, item) in items.iter().enumerate() {
                    let Some(item) = *item else { continue };
                    self.state.item(item).raters.among(circle, |member, rater| {
                        prefetch(std::slice::from_ref(rater));
                        heard.push((place, member, rater));
                    });
                }
            },
        );
        for (place, member, rater) in heard {
            let member = Link { to: ratings.users.in_model(member.to), ..member };
            tensor.context.hear(&mut opinions[place], member, ratings.model_stars(rater.stars()));
        }
        opinions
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
