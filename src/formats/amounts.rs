//! Reads a quantity or a sum of money as shops and accountants write it.

use super::{delimited::Separator, types::number};

/// The error completes a sentence about the text.
pub(super) fn read(text: &str, separator: Option<Separator>) -> Result<f64, &'static str> {
    let negated = text.strip_prefix(['-', '−']).or(text.strip_suffix('-')).or(text.strip_circumfix('(', ')'));
    let (sign, digits) = negated.filter(|rest| !rest.contains('-')).map_or((1.0, text), |rest| (-1.0, rest));
    let with_mark = |decimal| number(digits, decimal)?.as_f64();
    // Semicolons part the cells where a comma is the decimal mark, so there 1.500 may be a whole number.
    let is_plain = digits.parse::<f64>().is_ok() && separator != Some(Separator::Semicolon);
    let size = match (with_mark('.'), with_mark(',')) {
        (Some(one), Some(other)) if one != other && !is_plain => {
            return Err("may hold thousands or decimals: drop the mark, or add a 0 to the decimals");
        }
        (point, comma) => digits.parse().ok().or(point).or(comma).ok_or("is not a number")?,
    };
    Ok(sign * size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_refund_is_negative() {
        for text in ["-1200.5", "−1200.5", "-$1,200.50", "$-1,200.50", "($1,200.50)", "1.200,50-", "-1 200,50 €"] {
            assert_eq!(read(text, None), Ok(-1200.5), "{text}");
        }
        assert_eq!(read("-1e-6", None), Ok(-1e-6));
        for text in ["--1", "(-1)", "-1-", "1-2"] {
            assert_eq!(read(text, None), Err("is not a number"), "{text}");
        }
    }

    #[test]
    fn a_point_before_three_digits_is_unclear_only_among_semicolons() {
        let among_semicolons = |text| read(text, Some(Separator::Semicolon)).ok();
        assert_eq!(read("1.500", Some(Separator::Comma)), Ok(1.5));
        assert_eq!(
            ["1.500", "1.5000", "0.500", "1.500,5"].map(among_semicolons),
            [None, Some(1.5), Some(0.5), Some(1500.5)]
        );
    }
}
