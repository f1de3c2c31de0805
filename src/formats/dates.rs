//! The ways that spreadsheets and databases write a time, beyond those that a request may use.

use jiff::{
    civil::Date,
    fmt::{rfc2822, strtime},
};

use super::Result;
use crate::domain::{Invalid, Time, quoted};

/// Which comes first in a date such as 03/04/2021.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
pub enum DateOrder {
    #[value(name = "dmy")]
    #[strum(to_string = "day first")]
    DayFirst,
    #[value(name = "mdy")]
    #[strum(to_string = "month first")]
    MonthFirst,
}

/// How a column writes its times, by what its cells have shown.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Calendar {
    pub order: Option<DateOrder>,
    /// Whether every cell so far is a spreadsheet's day number. `None` before the first.
    pub counts_days: Option<bool>,
}

/// The numbers that a spreadsheet gives the days of 1970 to 2064. As Unix seconds they all fall on one day.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 25_569.0..60_000.0;
/// As Unix seconds these fall in August 1970.
const COMPACT_DATES: std::ops::Range<f64> = 19_000_101.0..21_000_101.0;
const MONTH_NAMES: [&str; 6] = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %b %d %Y", "%A %B %d %Y"];
/// As milliseconds this is the year 5138, and as microseconds 1973.
const FIRST_MICROSECONDS: f64 = 1e14;

impl Calendar {
    pub fn add(&mut self, text: &str) {
        let is_day = || text.parse().is_ok_and(|number| SPREADSHEET_DAYS.contains(&number));
        self.counts_days = Some(self.counts_days != Some(false) && is_day());
        // A date proves an order by making sense in no other.
        if self.order.is_none() && text.bytes().take(3).any(|byte| matches!(byte, b'/' | b'-')) {
            self.order = match both_readings(text) {
                [Some(_), None] => Some(DateOrder::DayFirst),
                [None, Some(_)] => Some(DateOrder::MonthFirst),
                _ => None,
            };
        }
    }

    pub fn read(self, text: &str) -> Result<Time> {
        let refuse = |code, why: &str| Invalid::new(code, format!("time {} {why}", quoted(text)));
        match text.parse::<f64>() {
            Ok(day) if self.counts_days == Some(true) => {
                Time::from_number(((day - SPREADSHEET_DAYS.start) * 86_400.0).round())
            }
            Ok(day) if SPREADSHEET_DAYS.contains(&day) => {
                Err(refuse("invalid_time", "looks like a spreadsheet's day number: format the column as a date"))
            }
            Ok(date) if COMPACT_DATES.contains(&date) => format!("{text}T00").parse(),
            Ok(nanoseconds) if nanoseconds >= FIRST_MICROSECONDS * 1e3 => Time::from_number(nanoseconds / 1e6),
            Ok(microseconds) if microseconds >= FIRST_MICROSECONDS => Time::from_number(microseconds / 1e3),
            Ok(number) => Time::from_number(number),
            Err(_) => text.parse().or_else(|error| match self.order {
                Some(order) => spelled(text, order).ok_or(error),
                None => match both_readings(text) {
                    [Some(one), Some(other)] if one != other => {
                        Err(refuse("ambiguous_date", "is unclear: day and month cannot be told apart"))
                    }
                    [one, other] => one.or(other).ok_or(error),
                },
            }),
        }
    }
}

/// Whether the text is a date, or a number too large to be a rating or a count.
pub(super) fn looks_like_time(text: &str) -> bool {
    text.parse().map_or_else(|_| is_date(text), |number: f64| number >= 1e8 || COMPACT_DATES.contains(&number))
}

pub(super) fn is_date(text: &str) -> bool {
    let could_be = text.contains(|sign: char| sign.is_ascii_digit()) && text.len() < 50 && text.parse::<f64>().is_err();
    could_be && Calendar::default().read(text).err().is_none_or(|error| error.code == "ambiguous_date")
}

/// Unlike a version such as 1.2.10, or sizes such as 10-12-14.
pub(super) fn is_surely_date(text: &str) -> bool {
    let is_short = text.len() < "14.03.21".len() + usize::from(text.contains('-'));
    (!is_short || text.contains(|sign: char| sign == '/' || sign.is_alphabetic())) && is_date(text)
}

fn both_readings(text: &str) -> [Option<Time>; 2] {
    [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| spelled(text, order))
}

/// A date in any usual spelling, then perhaps a time of day and a zone.
fn spelled(text: &str, order: DateOrder) -> Option<Time> {
    let hour = text.find(':').map(|colon| text[..colon].trim_end_matches(|digit: char| digit.is_ascii_digit()).len());
    let (date, clock) = text.split_at(hour.unwrap_or(text.len()));
    match day(date.trim_end_matches([' ', ',', 'T']), order) {
        Some(day) => format!("{day}T{}", iso_clock(clock)?).parse().ok(),
        None => rfc2822::parse(text).ok().map(|zoned| zoned.timestamp().into()),
    }
}

fn day(text: &str, order: DateOrder) -> Option<Date> {
    let parts: Vec<&str> = text.split([' ', ',', '/', '-', '.']).filter(|part| !part.is_empty()).collect();
    let patterns = match parts[..] {
        _ if text.contains(char::is_alphabetic) => &MONTH_NAMES[..],
        [year, _, _] if year.len() == 4 => &["%Y %m %d"],
        // Those who write points put the day first.
        _ if order == DateOrder::DayFirst || text.contains('.') => &["%d %m %Y"],
        _ => &["%m %d %Y"],
    };
    let is_short = parts.first()?.len() != 4 || parts[0].contains(char::is_alphabetic);
    let year = if is_short && parts.last()?.len() == 2 { "%y" } else { "%Y" };
    let joined = parts.join(" ");
    let date = patterns.iter().find_map(|pattern| Date::strptime(pattern.replace("%Y", year), &joined).ok());
    date.filter(|date| date.year() >= 1000)
}

/// Such as `2:30 PM` or `9:05:00 UTC`, as RFC 3339 has it.
fn iso_clock(text: &str) -> Option<String> {
    let text: String = text.to_uppercase().split_whitespace().collect();
    let text = text.replace("UTC", "").replace("GMT", "");
    if text.ends_with('M') {
        let parsed = ["%I:%M:%S%.f%p", "%I:%M%p"].iter().find_map(|pattern| strtime::parse(pattern, &text).ok());
        return Some(parsed?.to_time().ok()?.to_string());
    }
    Some(match text.find(':') {
        None => "00:00".into(),
        Some(1) => format!("0{text}"),
        Some(_) => text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Result<Time> {
        Calendar { order, counts_days: None }.read(text)
    }

    #[test]
    fn every_spelling_of_a_day_gives_the_same_moment() {
        let spellings = "14.03.2021|14.3.21|14/03/2021|3/14/2021|3/14/21|14-03-2021|2021/03/14|20210314|14-Mar-2021|\
                         14-Mar-21|14 March 2021|Mar 14, 2021|March 14, 2021|Sunday, March 14, 2021|1.61568e9|1.61568e15|1.61568e18";
        for text in spellings.split('|') {
            assert_eq!(read(text, None), "2021-03-14".parse(), "{text}");
        }
    }

    #[test]
    fn every_spelling_of_a_time_of_day_gives_the_same_moment() {
        let spellings = "3/14/2021 2:05 PM|3/14/2021, 2:05:00\u{202f}pm|14.03.2021 14:05|2021-03-14 14:05:00 UTC|\
                         2021-03-14 9:05:00 -0500|2021/03/14 16:05:00+02|Sun, 14 Mar 2021 14:05:00 GMT";
        for text in spellings.split('|') {
            assert_eq!(read(text, None), "2021-03-14T14:05:00Z".parse(), "{text}");
        }
    }

    #[test]
    fn a_date_that_reads_both_ways_needs_an_order() {
        assert_eq!(read("03/04/2021", None).unwrap_err().code, "ambiguous_date");
        assert_eq!(read("03/04/2021", Some(DateOrder::DayFirst)), "2021-04-03".parse());
        assert_eq!(read("03/04/2021", Some(DateOrder::MonthFirst)), "2021-03-04".parse());
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        for text in ["44269", "2021-03-14 14:05 CET", "14:05", "31/02/2021", "1/2/3", "20211399"] {
            assert!(read(text, None).is_err(), "{text}");
        }
    }
}
