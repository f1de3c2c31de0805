//! Ratings, interactions and trust edges, and which of two versions of a row wins.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Id, Invalid, Time, quoted, scale::six_decimals};

/// Of a quantity or a value. The store's constraints say the same.
const LARGEST_AMOUNT: f64 = 1e12;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub user: Id,
    pub item: Id,
    /// On the store's scale, from [`super::Scale::check`].
    pub value: f64,
    /// Left out, it is now in a request and unknown in a file.
    pub time: Option<Time>,
}

impl Rating {
    /// The time to store a requested rating with, or `None` if the `stored` value and time stay.
    pub fn time_to_store(&self, stored: Option<(f64, Option<Time>)>, now: Time) -> Option<Time> {
        let Some((value, time)) = stored else {
            return Some(self.time.unwrap_or(now));
        };
        match self.time {
            Some(_) if self.time < time || (self.time, self.value) == (time, value) => None,
            Some(given) => Some(given),
            None if self.value == value => None,
            // The stored time may come from a clock that runs ahead of ours.
            None => time.max(Some(now)),
        }
    }
}

/// Something that a user did with an item, short of rating it. The same user, item, kind and time is the same event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interaction {
    pub user: Id,
    pub item: Id,
    /// From [`super::Kinds::check`].
    pub kind: SmolStr,
    pub time: Option<Time>,
    /// Below zero, it is a return.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quantity: Option<f64>,
    /// The line's revenue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The id of the list that led to it. It travels in the log, and is not kept with the row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recommendation: Option<Box<str>>,
}

impl Interaction {
    /// With no quantity or value.
    pub fn new(user: Id, item: Id, kind: SmolStr, time: Option<Time>) -> Self {
        Self { user, item, kind, time, quantity: None, value: None, recommendation: None }
    }

    /// Checks a quantity or a value, and keeps six decimals of it.
    pub fn amount(name: &str, number: f64) -> Result<f64, Invalid> {
        let refusal = || {
            Invalid::new(
                "invalid_amount",
                format!("{name} {number:e} is not a number from -{LARGEST_AMOUNT:e} to {LARGEST_AMOUNT:e}"),
            )
        };
        (number.abs() <= LARGEST_AMOUNT).ok_or_else(refusal).map(|()| six_decimals(number))
    }

    /// The one event that lines with the same user, item, kind and time make. Beside a quantity, a line without one counts as 1.
    pub fn sum_of(lines: &[&Self]) -> Result<Self, Invalid> {
        let sum = |name, field: fn(&Self) -> Option<f64>, missing| {
            let total = || Self::amount(name, lines.iter().map(|line| field(line).unwrap_or(missing)).sum());
            lines.iter().any(|line| field(line).is_some()).then(total).transpose()
        };
        Ok(Self {
            quantity: sum("summed quantity", |line| line.quantity, 1.0)?,
            value: sum("summed value", |line| line.value, 0.0)?,
            recommendation: lines.iter().find_map(|line| line.recommendation.clone()),
            ..lines[0].clone()
        })
    }

    pub fn is_return(&self) -> bool {
        self.quantity.is_some_and(|quantity| quantity < 0.0)
    }
}

/// One user's trust in another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub truster: Id,
    pub trustee: Id,
    pub weight: f64,
}

impl Edge {
    pub fn new(truster: Id, trustee: Id, weight: Option<f64>) -> Result<Self, Invalid> {
        let weight = weight.unwrap_or(1.0);
        if truster == trustee {
            return Err(Invalid::new(
                "self_trust",
                format!("user {} cannot trust themselves", quoted(truster.as_str())),
            ));
        }
        if !(weight > 0.0 && weight <= 1.0) {
            return Err(Invalid::new("invalid_weight", format!("weight {weight} must be above 0 and at most 1")));
        }
        Ok(Self { truster, trustee, weight: six_decimals(weight).max(1e-6) })
    }
}
