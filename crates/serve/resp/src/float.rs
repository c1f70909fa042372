//! The numbers of `INCRBYFLOAT`. Redis on x86-64 reads them with `strtold`, adds them as 80-bit floats and prints them
//! with `%.17Lf`, less the zeros at the end. This does the same on any machine.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float as _, Round};

/// Redis reads none that is as long.
const TEXT_BYTES: usize = 5 << 10;
/// Far beyond the range of the floats.
const GREATEST_EXPONENT: i32 = 32_000;
const DECIMALS: usize = 17;
const SCALE: u128 = 10u128.pow(DECIMALS as u32);
/// The stored exponent at which the 64 bits of the significand count as a whole number.
const WHOLE_EXPONENT: i32 = 16_383 + 63;

#[derive(Clone, Copy)]
pub struct Float(X87DoubleExtended);

impl Float {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() < TEXT_BYTES)?.to_ascii_lowercase();
        let (is_negative, unsigned) = split_sign(&text);
        let size = match unsigned {
            "inf" | "infinity" => X87DoubleExtended::INFINITY,
            _ => finite(unsigned)?,
        };
        Some(Self(if is_negative { -size } else { size }))
    }

    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    /// `None` unless it is finite.
    pub fn text(self) -> Option<String> {
        let bits = self.0.is_finite().then(|| self.0.to_bits())?;
        let significand = bits as u64;
        let exponent = ((bits >> 64) as i32 & 0x7fff) - WHOLE_EXPONENT;
        let size = match exponent {
            0.. => whole_number(significand, exponent.unsigned_abs()),
            _ => fraction(significand, exponent.unsigned_abs()),
        };
        Some(if self.0.is_negative() && size != "0" { format!("-{size}") } else { size })
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Decimal or hexadecimal. One that is too large, or so small that it becomes zero, is none.
fn finite(text: &str) -> Option<X87DoubleExtended> {
    let (prefix, radix, marker) = if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
    let text = &text[prefix.len()..];
    let (digits, exponent) = text.split_once(marker).unwrap_or((text, "0"));
    let (whole, part) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent_of(exponent)?;
    let all = || whole.chars().chain(part.chars());
    if all().next().is_none() || !all().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    if all().all(|digit| digit == '0') {
        return Some(X87DoubleExtended::ZERO);
    }
    let plain = format!("{prefix}0{whole}.{part}0{marker}{exponent}");
    let number = X87DoubleExtended::from_str_r(&plain, Round::NearestTiesToEven).ok()?.value;
    number.is_finite_non_zero().then_some(number)
}

fn exponent_of(text: &str) -> Option<i32> {
    let (is_negative, digits) = split_sign(text);
    let add = |size: i32, digit: char| Some((size * 10 + digit.to_digit(10)? as i32).min(GREATEST_EXPONENT));
    let size = digits.chars().try_fold(0, add).filter(|_| !digits.is_empty())?;
    Some(if is_negative { -size } else { size })
}

/// `significand / 2^shift`, rounded to the nearest, and on a tie to an even last digit.
fn fraction(significand: u64, shift: u32) -> String {
    let scaled = u128::from(significand) * SCALE;
    // It has at most 121 bits, so any greater shift gives the same.
    let shift = shift.min(126);
    let floor = scaled >> shift;
    let rest = scaled - (floor << shift);
    let half = 1 << (shift - 1);
    let rounded = floor + u128::from(rest > half || (rest == half && floor % 2 == 1));
    let text = format!("{}.{:0DECIMALS$}", rounded / SCALE, rounded % SCALE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `significand * 2^shift`, which has up to 4,933 digits.
fn whole_number(significand: u64, mut shift: u32) -> String {
    // Groups of digits, the least first.
    let mut groups = vec![u128::from(significand) % SCALE, u128::from(significand) / SCALE];
    while shift > 0 {
        let step = shift.min(48);
        let mut carry = 0;
        for group in &mut groups {
            let shifted = (*group << step) + carry;
            *group = shifted % SCALE;
            carry = shifted / SCALE;
        }
        groups.extend((carry > 0).then_some(carry));
        shift -= step;
    }
    let mut text = String::new();
    for group in groups.iter().rev() {
        let _ = write!(text, "{group:0DECIMALS$}");
    }
    text.trim_start_matches('0').to_owned()
}
