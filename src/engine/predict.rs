//! Predicted ratings.

use super::{
    Engine, Person,
    person::Taste,
    sitting::{Sitting, present},
};
use crate::{
    dataset::{ItemIx, Seconds, seconds},
    domain::Time,
    models::{CUES, Inputs, tensor::Opinion},
};

/// On the store's scale.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction {
    pub rating: f64,
    /// Holds the rating four times out of five.
    pub interval: [f64; 2],
}

/// Predicts for one person at one moment.
pub struct Predictor<'a> {
    engine: &'a Engine,
    pub(super) person: &'a Person<'a>,
    pub(super) taste: &'a Taste,
    time: Seconds,
    pub(super) sitting: Sitting,
}

impl Engine {
    /// Without `at`, for the present as of `clock`.
    pub fn predictor<'a>(&'a self, person: &'a Person<'a>, at: Option<Time>, clock: Time) -> Predictor<'a> {
        let time = at.map_or_else(|| present(&person.user.ratings, seconds(Some(clock))), |at| seconds(Some(at)));
        Predictor { engine: self, person, taste: self.taste(person), time, sitting: self.sitting(person, time) }
    }

    /// A member's prediction apart from time and trust.
    #[inline(always)]
    pub(super) fn steady(&self, member: usize, user: &[f32], item: u32) -> f32 {
        self.model.members[member].1.product(user, self.catalogue.vector(&self.model, member, item))
            + self.catalogue.items[item as usize].shift
    }

    /// The stars that `member` gives, or the blend for `None`.
    pub fn stars(&self, inputs: &Inputs, member: Option<usize>) -> f32 {
        member.map_or_else(|| self.model.blend.predict(inputs), |member| inputs.members[member].clamp(1.0, 5.0))
    }

    pub fn prediction(&self, inputs: &Inputs, member: Option<usize>) -> Prediction {
        let (stars, half_width) = (self.stars(inputs, member), self.model.blend.half_width(inputs));
        Prediction {
            rating: self.scale.to_rating(stars),
            interval: [stars - half_width, stars + half_width].map(|end| self.scale.to_rating(end)),
        }
    }
}

impl Predictor<'_> {
    /// An unknown item is taken for an average one.
    pub fn inputs(&self, item: Option<ItemIx>) -> Inputs {
        let (engine, model) = (self.engine, &self.engine.model);
        let (index, stored) = (item.map_or(u32::MAX, |item| item.0), item.map(|item| engine.item(item)));
        let (shift, raters) = stored.map_or((0.0, 0), |item| (item.shift, item.raters.len()));
        let vector = |member: usize| {
            item.map_or_else(|| model.members[member].1.item(index), |_| engine.catalogue.vector(model, member, index))
        };
        let (mut members, mut circle) = ([0.0; 3], 0.0);
        for (member, (_, factors)) in model.members.iter().enumerate() {
            let (user, item) = (&self.taste.vectors[member], vector(member));
            members[member] = shift
                + match &factors.tensor {
                    None => factors.product(user, item) + factors.item_offset(index, self.time) + self.sitting.offset,
                    Some(tensor) => {
                        let (context, mut opinion) = (&tensor.context, Opinion::default());
                        let similar = self.person.trained.map_or(&[][..], |user| &context.similar[user]);
                        for (item, voices) in
                            stored.into_iter().flat_map(|item| [(item, similar), (item, self.person.user.trusted())])
                        {
                            item.raters.among(voices, |voice, stars| context.hear(&mut opinion, voice, stars));
                        }
                        circle = context.residual(opinion, index, None);
                        factors.mean
                            + tensor.product(user, item, context.cell(self.time, context.level(opinion, circle)))
                    }
                };
        }
        let lead = model.lead();
        let steady = lead.product(&self.taste.vectors[0], vector(0)) + shift;
        let traits = &model.items.described.traits[index as usize];
        let by_trait = traits
            .iter()
            .filter_map(|held| self.taste.by_trait.binary_search_by_key(held, |each| each.0).ok())
            .map(|place| self.taste.by_trait[place].1)
            .sum::<f32>()
            / traits.len().max(1) as f32;
        let doubt = |count: usize| 1.0 / (1.0 + count as f32 / 5.0);
        let doubts = [1.0, self.taste.noise, doubt(self.person.user.ratings.len()), doubt(raters)];
        Inputs {
            members,
            cues: self.cues(steady, vector(0), [circle, lead.item_offset(index, self.time), by_trait, shift], doubts),
            doubts,
        }
    }

    fn cues(
        &self,
        steady: f32,
        item: &[f32],
        [circle, item_offset, by_trait, shift]: [f32; 4],
        doubts: [f32; 4],
    ) -> [f32; CUES] {
        let (sitting, taste, mean) = (&self.sitting, self.taste, self.engine.model.lead().mean);
        let residual = |horizon: usize| sitting.residuals[horizon] / (sitting.weights[horizon] + 2.0);
        // People rate alike what they rate together.
        let company = |horizon: usize| {
            (sitting.predictions[horizon] - steady * sitting.weights[horizon]) / (sitting.weights[horizon] + 2.0)
        };
        let pace = |horizon: usize| sitting.weights[horizon].ln_1p() / 3.0;
        let (level, own) = ((steady + sitting.offset).clamp(0.5, 5.5) - mean, steady - taste.mean);
        let [minutes, hours] = sitting.leaning(item);
        [
            1.0,
            sitting.offset,
            item_offset,
            shift,
            circle,
            by_trait,
            minutes,
            hours,
            residual(0),
            residual(1),
            residual(2),
            residual(3),
            residual(4),
            residual(5),
            company(0),
            company(1),
            company(2),
            company(4),
            pace(0),
            pace(2),
            pace(4),
            pace(4) * item[0],
            // The ends of the scale bend what is linear in the middle.
            level,
            level.powi(2),
            level.powi(3),
            own,
            own * (taste.variance.sqrt() - 1.0),
            own * (taste.top_share - 0.25),
            own * doubts[2],
            own * doubts[3],
            item[0] * (taste.variance.sqrt() - 1.0),
            (taste.mean - mean) * doubts[3],
        ]
    }
}
