//! Numbers and sums of money, as spreadsheets, shops and accountants write them.

use serde_json::Number;

pub(super) const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// A double holds no more, so longer numbers are codes.
const DIGITS: usize = 15;

/// The decimal marks that a file's numbers have shown.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Marks {
    point: bool,
    comma: bool,
    /// Semicolons part the cells where a comma is the decimal mark, so there 1.500 may be a whole number.
    pub among_semicolons: bool,
}

impl Marks {
    pub fn add(&mut self, text: &str) {
        let shows = |mark, other| text.contains(mark) && number(text, mark).is_some() && number(text, other).is_none();
        self.point = self.point || shows('.', ',');
        self.comma = self.comma || shows(',', '.');
    }

    /// The decimal mark of a text that reads both ways, such as 1,200.
    pub fn decimal(self, text: &str) -> Option<char> {
        match (self.point, self.comma) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            _ => (!text.contains(',') && !self.among_semicolons).then_some('.'),
        }
    }

    /// A quantity or a sum of money. The error completes a sentence about the text.
    pub fn amount(self, text: &str) -> Result<f64, &'static str> {
        if let Ok(plain) = text.parse()
            && text.rsplit_once('.').is_none_or(|(_, decimals)| decimals.len() != 3)
        {
            return Ok(plain);
        }
        let negated = text.strip_prefix('-').or(text.strip_suffix('-')).or(text.strip_circumfix('(', ')'));
        let (sign, digits) = negated.filter(|rest| !rest.contains('-')).map_or((1.0, text), |rest| (-1.0, rest));
        let with_mark = |decimal| number(digits, decimal)?.as_f64();
        let size = match (with_mark('.'), with_mark(',')) {
            (Some(one), Some(other)) if one != other => self
                .decimal(digits)
                .and_then(with_mark)
                .ok_or("may hold thousands or decimals: drop the mark, or add a 0 to the decimals")?,
            (point, comma) => digits.parse().ok().or(point).or(comma).ok_or("is not a number")?,
        };
        Ok(sign * size)
    }
}

/// Reads a number with this decimal mark, and the other mark between thousands. A code such as 007 is none.
pub(super) fn number(text: &str, decimal: char) -> Option<Number> {
    let thousands = [if decimal == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let text = text.trim_matches(CURRENCIES).trim();
    let unsigned = Some(text.trim_prefix('-'))
        .filter(|rest| rest.starts_with(|sign: char| sign.is_ascii_digit() || sign == decimal))?;
    let whole = unsigned.split([decimal, 'e', 'E']).next()?;
    let mut groups = whole.split(thousands);
    let leading = groups.next()?;
    let is_grouped =
        whole.len() == leading.len() || ((1..=3).contains(&leading.len()) && groups.all(|group| group.len() == 3));
    let is_code = (whole.len() > 1 && whole.starts_with('0')) || whole.len() > DIGITS;
    // A code such as 12E4 has neither the mark nor the sign that programs give an exponent.
    let is_code = is_code || (unsigned.contains(['e', 'E']) && !unsigned.contains([decimal, '+', '-']));
    if is_code || !is_grouped || unsigned[whole.len()..].contains(thousands) || text.starts_with('+') {
        return None;
    }
    let value: f64 = text.replace(thousands, "").replace(decimal, ".").parse().ok()?;
    if value.fract() == 0.0 && value.abs() < 1e15 { Some((value as i64).into()) } else { Number::from_f64(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_refund_is_negative() {
        for text in ["-1200.5", "-$1,200.50", "$-1,200.50", "($1,200.50)", "1.200,50-", "-1 200,50 €", "-1.2005e3"] {
            assert_eq!(Marks::default().amount(text), Ok(-1200.5), "{text}");
        }
        for text in ["--1", "(-1)", "-1-", "1-2"] {
            assert_eq!(Marks::default().amount(text), Err("is not a number"), "{text}");
        }
    }
}
