//! Durations, sizes and counts as people write them.

use std::time::Duration;

use bytesize::{GIB, KIB, MIB, TIB, Unit};

const SECOND: u128 = 1_000_000;
const MICROSECONDS: &[(&str, u128)] = &[
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000),
    ("us", 1),
];
/// Those in which sizes are written.
const BINARY_BYTES: &[(&str, u128)] =
    &[("TiB", TIB as u128), ("GiB", GIB as u128), ("MiB", MIB as u128), ("KiB", KIB as u128), ("B", 1)];

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = split_unit(text);
    let scale = MICROSECONDS.iter().find(|known| known.0 == unit || number == "0" && unit.is_empty());
    let micros = scale.and_then(|scale| scaled(number, scale.1)?.try_into().ok());
    micros
        .map(Duration::from_micros)
        .ok_or("expected a duration such as 30d, 12h, 5m, 86400s or 250ms".into())
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = split_unit(text);
    let bytes = bytes_in(unit).and_then(|scale| scaled(number, scale.into())?.try_into().ok());
    bytes.ok_or("expected a size such as 4MiB, 512KiB, 10MB or 1000".into())
}

/// A unit must end in `B`, since `4M` may be meant in either base.
fn bytes_in(unit: &str) -> Option<u64> {
    if unit.is_empty() {
        return Some(1);
    }
    let bytes = unit.parse::<Unit>().ok()? * 1_u64;
    (unit.ends_with(['B', 'b']) && bytes <= TIB).then_some(bytes)
}

pub fn parse_share(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1".into())
}

fn split_unit(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit.trim())
}

/// An unsigned decimal number times `scale`, rounded down, without the errors of floating point.
pub fn scaled(number: &str, scale: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let part = fraction.bytes().rev().fold(0, |part, digit| (part + u128::from(digit - b'0') * scale) / 10);
    whole.parse::<u128>().ok()?.checked_mul(scale)?.checked_add(part)
}

/// A duration in the largest unit that states it exactly.
pub fn exact_duration(duration: Duration) -> String {
    exact(duration.as_micros(), MICROSECONDS)
}

pub fn exact_size(bytes: u64) -> String {
    exact(bytes.into(), BINARY_BYTES)
}

fn exact(amount: u128, units: &[(&str, u128)]) -> String {
    let unit = units.iter().find(|unit| amount > 0 && amount.is_multiple_of(unit.1));
    unit.map_or("0".into(), |(name, scale)| format!("{}{name}", amount / scale))
}

/// `1 event`, `1,812 events`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written() {
        for (text, exact) in
            [("30d", "30d"), ("86400s", "1d"), ("1.5h", "90m"), ("0.25s", "250ms"), ("0", "0")]
        {
            assert_eq!(exact_duration(parse_duration(text).unwrap()), exact);
        }
        for text in ["", "5", "-1s", "s", "1M", "1h30m", "1e3s", "99999999999999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_is_refused_or_is_an_amount_that_can_be_written_and_read_again() {
        for seed in unskew_fuzz::seeds(20_000) {
            let rng = &mut seed.rng();
            let valid = unskew_fuzz::pick(rng, &["30d", "1.5h", "250ms", "0", "0.5 GiB", "16777215TiB"]);
            let text = unskew_fuzz::mutate_text(rng, valid, &[".", "-", "+", " ", "e", "d", "us", "TB"]);
            if let Ok(duration) = parse_duration(&text) {
                assert_eq!(parse_duration(&exact_duration(duration)), Ok(duration), "{text:?}");
            }
            if let Ok(size) = parse_size(&text) {
                assert_eq!(parse_size(&exact_size(size)), Ok(size), "{text:?}");
            }
        }
    }

    #[test]
    fn sizes_are_read_and_written() {
        for (text, exact) in [("4MiB", "4MiB"), ("0.5 gib", "512MiB"), ("1KB", "1000B"), ("2048", "2KiB")] {
            assert_eq!(exact_size(parse_size(text).unwrap()), exact);
        }
        for text in ["", "4M", "-1", "MiB", "99999999TiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
