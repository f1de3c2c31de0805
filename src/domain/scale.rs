//! The range of a store's ratings, and its mapping to the 1..5 stars that the models work in.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Invalid, quoted};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    pub const STARS: Self = Self { low: 1.0, high: 5.0 };

    pub fn new(low: f64, high: f64) -> Result<Self, Invalid> {
        if low < high && low.abs().max(high.abs()) <= 1e6 {
            return Ok(Self { low, high });
        }
        Err(Invalid::new("invalid_scale", format!("{low}..{high} is no scale: it must rise, within a million of zero")))
    }

    pub fn low(self) -> f64 {
        self.low
    }

    pub fn high(self) -> f64 {
        self.high
    }

    /// The rating as it is stored: to six decimals, which every database and file format keeps exactly.
    pub fn check(self, rating: f64) -> Result<f64, Invalid> {
        if (self.low..=self.high).contains(&rating) {
            return Ok(six_decimals(rating).clamp(self.low, self.high));
        }
        Err(Invalid::new("rating_out_of_scale", format!("rating {rating} is outside the scale {self}")))
    }

    /// The length of one star on this scale, which converts an error.
    pub fn star(self) -> f64 {
        (self.high - self.low) / 4.0
    }

    pub fn to_stars(self, rating: f64) -> f32 {
        (1.0 + (rating - self.low) / self.star()) as f32
    }

    /// The stars that the same rating has on the `other` scale. A rating beyond its ends counts as the end.
    #[inline(always)]
    pub fn stars_on(self, other: Self, stars: f32) -> f32 {
        if self == other { stars } else { other.to_stars(self.to_rating(stars)).clamp(1.0, 5.0) }
    }

    pub fn to_rating(self, stars: f32) -> f64 {
        six_decimals(self.low + f64::from(stars - 1.0) * self.star()).clamp(self.low, self.high)
    }
}

pub fn six_decimals(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (value * 1e6).round() / 1e6 + 0.0
}

impl FromStr for Scale {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let ends =
            text.split_once("..").and_then(|(low, high)| Some((low.trim().parse().ok()?, high.trim().parse().ok()?)));
        let (low, high) = ends
            .ok_or_else(|| Invalid::new("invalid_scale", format!("{} is no scale: write it as 1..5", quoted(text))))?;
        Self::new(low, high)
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.low, self.high)
    }
}

impl TryFrom<String> for Scale {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Scale> for String {
    fn from(scale: Scale) -> Self {
        scale.to_string()
    }
}
