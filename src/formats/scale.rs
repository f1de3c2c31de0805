//! Tells a file's scale from its ratings.

use std::collections::BTreeMap;

use super::Result;
use crate::domain::{Invalid, Scale};

/// No scale in use goes beyond this.
const FURTHEST: f64 = 100.0;
/// Fewer ratings of one value than this show no habit.
const HABIT: u64 = 5;

/// How often each rating occurs, by hundredths.
#[derive(Debug, Clone, Default)]
pub struct Histogram(BTreeMap<i32, u64>);

impl Histogram {
    pub(super) fn add(&mut self, rating: f64) {
        *self.0.entry((rating.clamp(-10.0 * FURTHEST, 10.0 * FURTHEST) * 100.0).round() as i32).or_default() += 1;
    }

    fn counts(&self) -> impl DoubleEndedIterator<Item = (f64, u64)> {
        self.0.iter().map(|(&hundredths, &count)| (f64::from(hundredths) / 100.0, count))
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
        // Counts crowd at the foot of a long tail.
        if low < -FURTHEST || high > FURTHEST || (high > 10.0 && median < low + (high - low) / 5.0) {
            return unclear(format!(
                "ratings from {low} to {high}{} look like counts, not a scale: \
                 import them with --interactions, or give --scale",
                if high >= 10.0 * FURTHEST { " or more" } else { "" }
            ));
        }
        if let Some((lowest, count)) = self.counts().next()
            && lowest <= 1.0
            && count >= HABIT
            && self.counts().skip(1).all(|(_, other)| count >= 2 * other)
            && 4 * count >= total
        {
            return unclear(format!(
                "{count} of {total} ratings are {lowest}, the lowest value. If it means \"had it, did not rate it\", \
                 add --unrated {lowest}; if it is a rating, give --scale"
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
        counts.iter().flat_map(|&(rating, count)| vec![rating; count]).for_each(|rating| histogram.add(rating));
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
    fn play_counts_are_no_scale() {
        for top in [80.0, 35_000.0] {
            assert!(scale_of(&[(1.0, 9), (2.0, 9), (top, 2)]).unwrap_err().message.contains("look like counts"));
        }
    }
}
