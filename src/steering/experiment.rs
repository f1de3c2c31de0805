//! An experiment: variants of one scenario, among which its users are split.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Parameters;
use crate::{
    domain::{Digest, Id, Invalid, Limits, PURCHASE, Time, quoted},
    math::Seed,
    outcomes::{Assignment, Progress},
};

const VARIANTS: std::ops::RangeInclusive<usize> = 2..=10;
/// So that thirds can be written as 0.33.
const SHARE_SLACK: f64 = 0.02;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"scenario": "example-scenario", "goal": "purchase", "variants": [
    {"name": "control", "share": 0.5, "parameters": {"rank_by": "popularity"}}, {"name": "personal", "share": 0.5}]}))]
pub struct Design {
    #[schema(value_type = String)]
    pub scenario: Id,
    /// The kind of interaction that counts as success: `purchase` unless given.
    #[serde(default = "usual_goal")]
    pub goal: String,
    /// From 2 to 10. The first is the control.
    pub variants: Vec<Variant>,
}

fn usual_goal() -> String {
    PURCHASE.into()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub name: String,
    /// Of the users. If all are left out, they are equal.
    pub share: Option<f64>,
    /// They go over the scenario's and the request's.
    #[serde(default)]
    pub parameters: Parameters,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    pub design: Design,
    /// Random. Users are drawn by it, so that one experiment's split says nothing about another's.
    pub run: i64,
    pub started: Time,
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub adopted: Option<String>,
    /// As it stood at the stop, and stays.
    pub progress: Progress,
}

impl Design {
    pub fn check(&self, limits: &Limits) -> Result<(), Invalid> {
        let refuse = |why: String| Err(Invalid::new("invalid_experiment", why));
        if !VARIANTS.contains(&self.variants.len()) {
            return refuse(format!("an experiment needs from 2 to 10 variants, not {}", self.variants.len()));
        }
        for (place, variant) in self.variants.iter().enumerate() {
            Id::new(&variant.name, limits).map_err(|error| error.at("a variant's name"))?;
            if self.variants[..place].iter().any(|earlier| earlier.name == variant.name) {
                return refuse(format!("two variants are named {}", quoted(&variant.name)));
            }
        }
        let given: Vec<f64> = self.variants.iter().filter_map(|variant| variant.share).collect();
        let is_whole = given.len() == self.variants.len() && (given.iter().sum::<f64>() - 1.0).abs() <= SHARE_SLACK;
        if !(given.is_empty() || is_whole && given.iter().all(|&share| share > 0.0)) {
            return refuse("the variants' shares must be above 0 and add up to 1, or all be left out".into());
        }
        Ok(())
    }

    /// They add up to 1.
    pub fn shares(&self) -> impl Iterator<Item = f64> {
        let given = self.variants.iter().map(|variant| variant.share.unwrap_or(1.0));
        let total: f64 = given.clone().sum();
        given.map(move |share| share / total)
    }
}

impl Experiment {
    /// The same on every replica.
    pub fn draw(&self, lot: Digest) -> (Assignment, &Variant) {
        let (mut left, variants) =
            (Seed::new(self.run.cast_unsigned()).with(lot.0.cast_unsigned()).fraction(), &self.design.variants);
        let is_reached = |share| {
            left -= share;
            left < 0.0
        };
        let place = self.design.shares().position(is_reached).unwrap_or(variants.len() - 1);
        (Assignment { run: self.run, variant: place as u8 }, &variants[place])
    }
}
