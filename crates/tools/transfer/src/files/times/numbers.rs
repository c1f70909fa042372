//! Unix time, and digits that may be a date instead.

use std::borrow::Cow;

use jiff::civil::Date;

use super::problem::Problem;

/// What a number counts since 1970.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Unit {
    #[value(alias = "seconds")]
    S,
    #[value(alias = "milliseconds")]
    Ms,
    #[value(alias = "microseconds")]
    Us,
    #[value(alias = "nanoseconds")]
    Ns,
}

impl Unit {
    pub fn nanoseconds(self) -> i64 {
        match self {
            Self::S => 1_000_000_000,
            Self::Ms => 1_000_000,
            Self::Us => 1_000,
            Self::Ns => 1,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::S => "seconds",
            Self::Ms => "milliseconds",
            Self::Us => "microseconds",
            Self::Ns => "nanoseconds",
        }
    }
}

/// A decimal number, as its digits.
pub(super) struct Number<'a> {
    pub is_negative: bool,
    whole: Cow<'a, str>,
    fraction: Cow<'a, str>,
}

impl<'a> Number<'a> {
    /// `None` if the text is no number.
    pub fn parse(text: &'a str) -> Result<Option<Self>, Problem> {
        let (is_negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let (digits, exponent) = text.split_once(['e', 'E']).map_or((text, None), |(a, b)| (a, Some(b)));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
            return Ok(None);
        }
        let Some(exponent) = exponent else {
            return Ok(Some(Self { is_negative, whole: whole.into(), fraction: fraction.into() }));
        };
        let Ok(shift) = exponent.parse::<u8>().map(usize::from) else { return Ok(None) };
        // Java and BigQuery write `1.7E9`, and leave out only zeros. A spreadsheet writes `1.7E+09`, and rounds.
        if shift > fraction.len() && exponent.starts_with('+') {
            return Err("has lost digits to an exponent; save the column with all its digits");
        }
        let padded = format!("{fraction:0<shift$}");
        let (moved, fraction) = padded.split_at(shift);
        Ok(Some(Self {
            is_negative,
            whole: [whole, moved].concat().into(),
            fraction: fraction.to_owned().into(),
        }))
    }

    /// The unit that puts a number of this length between 1973 and 5138; seconds for smaller ones.
    pub fn unit_by_length(&self) -> Unit {
        match self.whole.trim_start_matches('0').len() {
            ..=11 => Unit::S,
            12..=14 => Unit::Ms,
            15..=17 => Unit::Us,
            _ => Unit::Ns,
        }
    }

    pub fn nanoseconds(&self, unit: Unit) -> Option<i128> {
        let scale = i128::from(unit.nanoseconds());
        let part =
            self.fraction.bytes().rev().fold(0, |part, digit| (part + i128::from(digit - b'0') * scale) / 10);
        let size = self.whole.parse::<i128>().ok()?.checked_mul(scale)?.checked_add(part)?;
        Some(if self.is_negative { -size } else { size })
    }

    /// Whether it reads as `YYYYMMDD`, alone or with a time of day. As Unix time it lies before 1977 or after 2500.
    pub fn looks_like_a_date(&self) -> bool {
        matches!(self.whole.len(), 8 | 12 | 14 | 17)
            && (self.whole.starts_with("19") || self.whole.starts_with("20"))
            && self.whole[..8].parse::<Date>().is_ok()
    }

    /// A number that looks like a date, in ISO 8601's basic form.
    pub fn as_date(&self) -> String {
        let (date, clock) = self.whole.split_at(8);
        let (clock, millis) = clock.split_at(clock.len().min(6));
        match (clock, [millis, &self.fraction].concat()) {
            ("", fraction) if fraction.is_empty() => date.into(),
            (clock, fraction) if fraction.is_empty() => format!("{date}T{clock}"),
            (clock, fraction) => format!("{date}T{clock}.{fraction}"),
        }
    }
}
