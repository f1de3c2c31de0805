//! Tells a file's scale from its ratings.

use std::collections::BTreeMap;

use super::Result;
use crate::domain::{Invalid, Scale};

/// No scale in use goes beyond this.
const FURTHEST: f64 = 100.0;
/// Ratings further out are counted as this.
const COUNTED: f64 = 1000.0;
/// Fewer ratings of one value than this show no habit.
const HABIT: u64 = 5;

/// How often each rating occurs, by hundredths.
#[derive(Debug, Clone, Default)]
pub struct Histogram(BTreeMap<i32, u64>);

impl Extend<f64> for Histogram {
    fn extend<T: IntoIterator<Item = f64>>(&mut self, ratings: T) {
        for rating in ratings {
            *self.0.entry((rating.clamp(-COUNTED, COUNTED) * 100.0).round() as i32).or_default() += 1;
        }
    }
}

impl Histogram {
    pub fn merge(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(rating, count)| *self.0.entry(*rating).or_default() += count);
        self
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = (f64, u64)> {
        self.0.iter().map(|(&hundredths, &count)| (f64::from(hundredths) / 100.0, count))
    }

    /// A value that may stand for no rating, and its count. `low` and `high` are the range without rare slips.
    fn marker(&self, low: f64, high: f64) -> Option<(f64, u64)> {
        let mut counts = self.counts();
        let ((lowest, count), (highest, top_count)) = (counts.next()?, counts.next_back()?);
        let (second, second_highest) = (self.counts().nth(1)?.0, self.counts().nth_back(1)?.0);
        // A scale with a negative end is about even around zero.
        let is_lone_negative =
            lowest == low && lowest < 0.0 && second >= 0.0 && (high > -2.0 * lowest || -lowest > 2.0 * high);
        let is_crowded = lowest <= 1.0
            && count >= HABIT
            && (high <= 10.0 || lowest < 1.0)
            && self.counts().skip(1).all(|(_, other)| count >= 2 * other);
        let is_all_nines = highest == high && [99.0, 999.0].contains(&highest) && second_highest <= 10.0;
        let is_low_marker = is_lone_negative || (is_crowded && 4 * count >= self.0.values().sum());
        is_low_marker.then_some((lowest, count)).or(is_all_nines.then_some((highest, top_count)))
    }

    /// `None` without any rating.
    pub fn scale(&self) -> Result<Option<Scale>> {
        let total: u64 = self.0.values().sum();
        let outer = total / 1000;
        let (Some(low), Some(high)) = (past(self.counts(), outer), past(self.counts().rev(), outer)) else {
            return Ok(None);
        };
        let median = past(self.counts(), total / 2).unwrap_or(low);
        let unclear = |message| Err(Invalid::new("unclear_scale", message));
        if let Some((marker, count)) = self.marker(low, high) {
            return unclear(format!(
                "{count} of {total} ratings are {marker}, which stands apart from the rest. If it means \"had it, did not \
                 rate it\", add --unrated {marker}; if it is a rating, give --scale"
            ));
        }
        // Counts crowd at the foot of a long tail.
        if low < -FURTHEST || high > FURTHEST || (high > 10.0 && median < low + (high - low) / 5.0) {
            return unclear(format!(
                "ratings from {low} to {high}{} look like counts, not a scale: \
                 import them with --interactions, or give --scale",
                if high >= COUNTED { " or more" } else { "" }
            ));
        }
        if low >= 1.0 && high <= 5.0 {
            return Ok(Some(Scale::STARS));
        }
        if low == high {
            return unclear(format!("every rating is {low}, which shows no scale: give --scale"));
        }
        // The ends of a fine scale are seldom used, and are no slips.
        let bounds = if high > 20.0 { low.min(0.0)..=FURTHEST } else { (2.0 * low).floor() / 2.0..=high.ceil() };
        let mut inside = self.counts().map(|(rating, _)| rating).filter(|rating| bounds.contains(rating));
        let (low, high) = (inside.next().unwrap_or(low), inside.next_back().unwrap_or(high));
        Scale::new((2.0 * low).floor() / 2.0, high.ceil()).map(Some)
    }
}

/// The first rating after `skipped` of them.
fn past(mut counts: impl Iterator<Item = (f64, u64)>, skipped: u64) -> Option<f64> {
    let mut seen = 0;
    counts.find_map(|(rating, count)| {
        seen += count;
        (seen > skipped).then_some(rating)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale_of(counts: &[(f64, usize)]) -> Result<String> {
        let mut histogram = Histogram::default();
        histogram.extend(counts.iter().flat_map(|&(rating, count)| vec![rating; count]));
        Ok(histogram.scale()?.unwrap().to_string())
    }

    #[test]
    fn the_scale_is_the_range_without_rare_slips() {
        assert_eq!(scale_of(&[(3.0, 1), (4.0, 9)]).unwrap(), "1..5");
        assert_eq!(scale_of(&[(0.5, 9), (4.0, 9)]).unwrap(), "0.5..4");
        assert_eq!(scale_of(&[(0.0, 1), (1.0, 900), (10.0, 900), (55.0, 1)]).unwrap(), "1..10");
        assert_eq!(scale_of(&[(-9.95, 9), (0.3, 9), (9.81, 9)]).unwrap(), "-10..10");
        assert_eq!(scale_of(&[(0.0, 1), (20.0, 900), (90.0, 1900), (100.0, 1)]).unwrap(), "0..100");
    }

    #[test]
    fn a_marker_is_no_end_of_a_scale() {
        for marker in [-1.0, -99.0, -999.0, 99.0] {
            let refusal = scale_of(&[(marker, 2), (1.0, 9), (5.0, 9)]).unwrap_err();
            assert!(refusal.message.contains(&format!("--unrated {marker};")), "{refusal}");
        }
        assert_eq!(scale_of(&[(-1.0, 3), (0.0, 9), (1.0, 9)]).unwrap(), "-1..1");
    }

    #[test]
    fn play_counts_are_no_scale() {
        for top in [80.0, 35_000.0] {
            assert!(scale_of(&[(1.0, 9), (2.0, 9), (top, 2)]).unwrap_err().message.contains("look like counts"));
        }
    }
}
