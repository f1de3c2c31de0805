//! Moments, and the unambiguous ways to write one.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use serde::{Deserialize, Serialize};

use super::{Invalid, Limits, quoted};

/// Milliseconds since 1970, UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

/// As seconds this is the year 5138, and as milliseconds 1973.
const FIRST_MILLISECONDS: f64 = 1e11;
/// The year 0, where RFC 3339 starts.
const EARLIEST: i64 = -62_167_219_200_000;

impl From<Timestamp> for Time {
    fn from(moment: Timestamp) -> Self {
        Self(moment.as_millisecond())
    }
}

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// Reads Unix seconds or milliseconds.
    pub fn from_number(number: f64) -> Result<Self, Invalid> {
        let milliseconds = if number.abs() < FIRST_MILLISECONDS { number * 1e3 } else { number };
        let time = Self(milliseconds.round() as i64);
        time.in_range().filter(|_| number.is_finite()).ok_or_else(|| unreadable(&number.to_string()))
    }

    /// Reads a day or a moment as ISO 8601 writes it, with dashes.
    pub fn from_iso(text: &str) -> Option<Self> {
        (text.as_bytes().get(4) == Some(&b'-') && text.parse::<f64>().is_err()).then(|| text.parse().ok())?
    }

    fn in_range(self) -> Option<Self> {
        (EARLIEST..Timestamp::MAX.as_millisecond()).contains(&self.0).then_some(self)
    }

    /// Refuses a time in the future, which would block every later write of its pair.
    pub fn not_after(self, now: Self, limits: &Limits) -> Result<Self, Invalid> {
        if self <= now.plus(limits.clock_skew) {
            return Ok(self);
        }
        Err(Invalid::new("time_in_future", format!("time {self} is in the future, beyond limits.clock_skew")))
    }

    pub fn plus(self, duration: SignedDuration) -> Self {
        Self(self.0.saturating_add(duration.as_millis() as i64))
    }

    /// Whether it may be no earlier than `other`. A time in whole seconds stands for all of that second.
    pub fn follows(self, other: Self) -> bool {
        self >= other || (self.0 % 1000 == 0 && self.0 + 1000 > other.0)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e3
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

fn unreadable(text: &str) -> Invalid {
    let expected = "RFC 3339, a date such as 2021-03-14, or Unix seconds or milliseconds";
    Invalid::new("invalid_time", format!("time {} is not {expected}", quoted(text)))
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Ok(number) = text.parse() {
            return Self::from_number(number);
        }
        let in_utc = |_| text.parse().and_then(|civil: DateTime| Offset::UTC.to_timestamp(civil));
        let timestamp = text.parse::<Timestamp>().or_else(in_utc).ok();
        timestamp.and_then(|moment| Self::from(moment).in_range()).ok_or_else(|| unreadable(text))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_moment() {
        for text in [
            "1615680000",
            "1615680000.0",
            "1615680000000",
            "2021-03-14",
            "2021-03-14 00:00:00",
            "2021-03-14T00:00:00Z",
            "2021-03-14 02:00:00+02",
        ] {
            assert_eq!(text.parse(), Ok(Time(1_615_680_000_000)), "{text}");
        }
    }

    #[test]
    fn nonsense_is_no_time() {
        for text in ["", "NaN", "inf", "1e30", "yesterday", "2021-13-01"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
