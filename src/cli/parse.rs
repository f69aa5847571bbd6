//! Parses the numbers, sizes and durations in options, with units such as 7.5M, 20GB or 10m.

use std::time::Duration;

use anyhow::ensure;

use crate::gimps::Hundredths;

type Parsed<T> = Result<T, &'static str>;

/// Parses a number with optional thousands separators, fraction and unit, as in "1,500" or "1.5M".
/// `unit_value` gets the unit in upper case, or "" if there is none, and returns its multiplier.
fn number(text: &str, unit_value: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (integer, fraction) = digits.trim().split_once('.').unwrap_or((digits.trim(), ""));
    let mut later_groups = integer.split([',', '_']).skip(1);
    if integer.starts_with([',', '_']) || later_groups.any(|group| group.len() != 3) {
        return None;
    }
    // Dividing last keeps a value such as 1.1M an exact integer.
    let scaled: u64 = (integer.replace([',', '_'], "") + fraction).parse().ok()?;
    let unit = unit_value(&unit.trim().to_ascii_uppercase())?;
    Some(scaled as f64 * unit / 10f64.powi(fraction.len() as i32))
}

/// Parses a whole number. A decimal point is allowed only with a unit, since a bare 86.000 may mean
/// 86 or 86,000.
fn whole<T: TryFrom<u64>>(text: &str, unit_value: impl Fn(&str) -> Option<f64>) -> Option<T> {
    let value = number(text, |unit| unit_value(unit).filter(|&of| of > 1.0 || !text.contains('.')));
    (value.filter(|value| value.fract() == 0.0)? as u64).try_into().ok()
}

/// The multiplier of a unit prefix: K is `base`, M is `base`^2, and so on up to the power
/// `highest`.
fn prefix_value(prefix: &str, base: f64, highest: usize) -> Option<f64> {
    let power = ["", "K", "M", "G", "T"][..=highest].iter().position(|known| *known == prefix)?;
    Some(base.powi(power as i32))
}

fn no_unit(unit: &str) -> Option<f64> {
    unit.is_empty().then_some(1.0)
}

pub(super) fn count(text: &str) -> Parsed<u32> {
    whole(text, no_unit).ok_or("it should be a whole number below 2^32")
}

/// Accepts `136279841`, `M136279841` and `136,279,841` alike.
pub(super) fn exponent(text: &str) -> Parsed<u32> {
    count(text.trim().strip_prefix(['M', 'm']).unwrap_or(text))
}

/// Parses an exponent and checks that it is prime. Commands that build a `ValidTask` leave that
/// check to it.
pub(super) fn prime(text: &str) -> anyhow::Result<u32> {
    let exponent = exponent(text).map_err(anyhow::Error::msg)?;
    Ok(crate::work::check_exponent(exponent).map(|()| exponent)?)
}

/// A bound of P-1, where 1M and 1e6 are a million.
pub(super) fn bound(text: &str) -> Parsed<u64> {
    let unit_value = |unit: &str| match unit.starts_with('E') {
        true => format!("1{unit}").parse().ok(),
        false => prefix_value(unit, 1000.0, 3),
    };
    whole(text, unit_value).ok_or("it should be a whole number, such as 1000000 or 1e6")
}

/// A transform length in words, where 1M is 2^20.
pub(super) fn length(text: &str) -> Parsed<u32> {
    let words = whole(text, |unit| prefix_value(unit, 1024.0, 2)).filter(|&words| words > 0);
    words.ok_or("it should be a whole number of words, such as 7.5M")
}

/// Parses a size in bytes: `G` and `GiB` are 2^30, and `GB` is 10^9. A number without a unit must
/// be 0 or at least a million, since a smaller one has probably lost its unit.
pub(super) fn size(text: &str) -> Parsed<u64> {
    if number(text, no_unit).is_some_and(|bytes| bytes > 0.0 && bytes < 1e6) {
        return Err("it needs a unit, as in 20G, or 20B for bytes");
    }
    let bytes = number(text, |unit| match (unit.strip_suffix("IB"), unit.strip_suffix('B')) {
        (None, Some(decimal)) => prefix_value(decimal, 1000.0, 4),
        (binary, _) => prefix_value(binary.unwrap_or(unit), 1024.0, 4),
    });
    bytes.map(|bytes| bytes as u64).ok_or("it should be a size such as 500M, 20G or 1.5TB")
}

pub(super) fn decimal(text: &str) -> Parsed<Hundredths> {
    let value = number(text, no_unit).filter(|&value| value <= 100.0);
    value.and_then(Hundredths::positive).ok_or("it should be a number above 0 and at most 100")
}

/// Parses a whole percentage from 1 to 100, and returns it as a share of 1. A fraction is refused,
/// since 0.6 may mean 60%.
pub(super) fn percentage(text: &str) -> Parsed<f64> {
    let percent = count(text.trim().strip_suffix('%').unwrap_or(text)).ok();
    let share = percent.filter(|percent| (1..=100).contains(percent)).map(|n| f64::from(n) / 100.0);
    share.ok_or("it should be a whole percentage from 1% to 100%")
}

/// Parses a card's temperature in whole °C. A figure outside the range is a slip, or is in °F.
pub(super) fn celsius(text: &str) -> Parsed<f64> {
    let degrees = count(text.trim().trim_end_matches(['C', 'c']).trim_end_matches('°')).ok();
    let degrees = degrees.filter(|degrees| (30..=110).contains(degrees));
    degrees.map(f64::from).ok_or("it should be a whole number of °C from 30 to 110")
}

/// Parses a duration, but rejects months and years: the `humantime` crate reads `10M` as ten
/// months, where a user means minutes or millions of iterations.
pub(super) fn duration(text: &str) -> anyhow::Result<Duration> {
    let mut units = text.split(|c: char| !c.is_alphabetic());
    ensure!(
        !units.any(|unit| unit == "M" || unit.starts_with("mo") || unit.starts_with('y')),
        "it should be a time such as 90s, 10m or 1h, and not months, years or iterations"
    );
    Ok(humantime::parse_duration(text)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check<T: PartialEq>(parse: fn(&str) -> Parsed<T>, value: T, good: &[&str], bad: &[&str]) {
        let value = Ok(value);
        good.iter().for_each(|text| assert!(parse(text) == value, "{text}"));
        bad.iter().for_each(|text| assert!(parse(text).is_err(), "{text}"));
    }

    #[test]
    fn a_length_may_have_a_binary_suffix() {
        let bad = ["", "M", "0", "-1K", "7.3M", "1.5", "4096M", "1G", "1MM", "nan", "inf"];
        check(length, 7_864_320, &["7864320", "7680K", "7.5M", "7.5 m"], &bad);
    }

    #[test]
    fn a_size_may_have_a_binary_or_a_decimal_unit() {
        let sizes = ["512B", "2k", "1.5 GiB", "20G", "20gb"].map(size);
        assert_eq!(sizes, [512, 2048, 3 << 29, 20 << 30, 20_000_000_000].map(Ok));
        check(size, 0, &["0"], &["", "20", "G", "-1G", "1,5G", "20 gigs", "1e9", "inf"]);
    }

    #[test]
    fn an_exponent_may_be_written_as_people_write_it() {
        let bad = ["", "M", "86.243", "86.000", "127,61", ",127", "-7", "4294967296"];
        check(exponent, 86243, &["86243", "M86243", "86,243", "m86_243", " 86243\r"], &bad);
    }

    #[test]
    fn a_load_and_a_temperature_may_have_their_units() {
        check(
            percentage,
            0.6,
            &["60", "60%", "60 %"],
            &["", "%", "0", "0.6", "101%", "-5", "60%%"],
        );
        check(celsius, 78.0, &["78", "78C", "78 °C", "78°"], &["", "C", "7", "172", "78F", "nan"]);
    }

    #[test]
    fn a_bound_may_be_written_as_people_write_it() {
        let good = ["1500000", "1,500,000", "1_500_000", "1.5e6", "1.5M", "1500k", "0.0015G"];
        check(bound, 1_500_000, &good, &["", "M", "1,5M", "1.5", "-1", "1MM", "inf", "nan"]);
        assert_eq!(bound("1.1M"), Ok(1_100_000));
    }
}
