//! Numbers and times as people read them.

use crate::{domain::Time, state::Item};

/// Stands where there is nothing to measure.
pub const NONE: &str = "–";

pub fn count(number: usize) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn fixed(number: Option<f64>, decimals: usize) -> String {
    number.map_or(NONE.into(), |number| format!("{number:.decimals$}"))
}

/// With at most `decimals`, and no zeros at the end.
pub fn short(number: f64, decimals: i32) -> String {
    ((number * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals) + 0.0).to_string()
}

/// The largest unit of which `seconds` holds at least two, and its length.
pub fn unit(seconds: f64) -> (&'static str, f64) {
    [("d", 86_400.0), ("h", 3600.0), ("min", 60.0)]
        .into_iter()
        .find(|unit| seconds >= 2.0 * unit.1)
        .unwrap_or(("s", 1.0))
}

pub fn span(seconds: f64) -> String {
    let (name, length) = unit(seconds);
    format!("{} {name}", short(seconds / length, (seconds < 10.0).into()))
}

/// Relative times need no time zone.
pub fn when(time: Time) -> String {
    match (Time::now().seconds() - time.seconds()).round() {
        0.0 => "just now".into(),
        ..0.0 => format!("in {}", span((time.seconds() - Time::now().seconds()).round())),
        ago => format!("{} ago", span(ago)),
    }
}

/// The same for a time as the API writes it.
pub fn when_written(time: &str) -> String {
    time.parse().map(when).unwrap_or_default()
}

/// Messages are written to follow a colon.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// With an ellipsis in place of what lies beyond `letters`.
pub fn clipped(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.into(), |(end, _)| format!("{}…", text[..end].trim_end()))
}

pub fn percent(share: impl Into<f64>) -> String {
    format!("{:.0}%", 100.0 * share.into().abs())
}

pub fn fine_percent(share: Option<f64>) -> String {
    share.map_or(NONE.into(), |share| format!("{:.1}%", 100.0 * share))
}

pub fn item_rows(item: &Item) -> String {
    rows(item.raters.len(), (item.audience.len(), "interacting user"))
}

/// A count of ratings and one of something else, without whichever is zero.
pub fn rows(ratings: usize, (others, noun): (usize, &str)) -> String {
    match (ratings, others) {
        (0, 0) => "nothing yet".into(),
        (_, 0) => counted(ratings, "rating"),
        (0, _) => counted(others, noun),
        _ => format!("{}, {}", counted(ratings, "rating"), counted(others, noun)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_has_no_sign() {
        assert_eq!([percent(-0.0), short(-0.004, 2)], ["0%", "0"]);
    }
}
