//! An event's time, from a column. A number could be a Unix time or a snowflake id, and only the user knows which.

use anyhow::{Result, bail};
use scylla::value::CqlValue;
use serde::Serialize;
use unskew_events::limits::{END_TIME, MIN_TIME};

use super::key::integer;
use super::text::EPOCH_DAY;
use crate::files::times::ids::{NOT_A_SNOWFLAKE, time_of_snowflake, time_of_timeuuid, time_of_uuid};
use crate::migrate::source::Column;

const NEEDS_A_FLAG: &str =
    "pass --snowflake-epoch discord, twitter or a time for snowflake ids, or --time-unit for Unix time";

/// What a number in the time column means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Numbers {
    Unix { nanos_per_unit: i64 },
    Snowflake { epoch_micros: i64 },
}

/// Reads a date and time into microseconds. The error continues a sentence that begins with the text.
pub type ParseTime = fn(&str) -> Result<i64, &'static str>;

pub struct Clock {
    pub numbers: Option<Numbers>,
    parse: ParseTime,
    /// Whether the column's value can be told from the event's time.
    pub is_exact: bool,
}

impl Clock {
    pub fn new(
        Column { name, cql_type, .. }: &Column,
        numbers: Option<Numbers>,
        parse: ParseTime,
    ) -> Result<Self> {
        let is_exact = match (cql_type.as_str(), numbers) {
            ("timestamp" | "date", None) => true,
            ("timeuuid" | "uuid", None) | ("text" | "ascii", _) | ("double", Some(Numbers::Unix { .. })) => {
                false
            }
            ("int" | "bigint" | "varint", Some(Numbers::Unix { nanos_per_unit })) => nanos_per_unit >= 1_000,
            ("bigint" | "varint", Some(Numbers::Snowflake { .. })) => false,
            ("bigint" | "varint", None) => bail!("--time: {name} holds numbers; {NEEDS_A_FLAG}"),
            ("int" | "double", _) => {
                bail!("--time: {name} is of type {cql_type}; pass --time-unit for Unix time")
            }
            ("timestamp" | "date" | "timeuuid" | "uuid", Some(_)) => {
                bail!("--time: {name} is a {cql_type}, which takes neither --time-unit nor --snowflake-epoch")
            }
            _ => bail!("--time: {name} is of type {cql_type}, which holds no time"),
        };
        Ok(Self { numbers, parse, is_exact })
    }

    /// Microseconds since 1970.
    pub fn time(&self, value: &CqlValue) -> Result<i64, String> {
        let micros = match (value, self.numbers) {
            (CqlValue::Timestamp(time), _) => i128::from(time.0) * 1_000,
            (CqlValue::Date(date), _) => i128::from(i64::from(date.0) - EPOCH_DAY) * 86_400_000_000,
            (CqlValue::Timeuuid(id), _) => time_of_timeuuid((*id).into()),
            (CqlValue::Uuid(id), _) => time_of_uuid(*id).ok_or("holds no time")?,
            (CqlValue::Double(number), Some(Numbers::Unix { nanos_per_unit })) if number.is_finite() => {
                (number * (nanos_per_unit as f64 / 1e3)).round() as i128
            }
            (CqlValue::Text(text) | CqlValue::Ascii(text), _) => match text.trim().parse() {
                Ok(number) => self.of_number(number)?,
                Err(_) if text.trim().parse::<f64>().is_ok() => return Err("is not a whole number".into()),
                Err(_) => (self.parse)(text)?.into(),
            },
            _ => self.of_number(integer(value).ok_or("holds no time")?)?,
        };
        let micros = i64::try_from(micros).ok().filter(|micros| (MIN_TIME..END_TIME).contains(micros));
        micros.ok_or_else(|| match self.numbers {
            Some(Numbers::Unix { .. }) => {
                "lies outside the years 1 to 9999; a snowflake id needs --snowflake-epoch".into()
            }
            _ => "lies outside the years 1 to 9999".into(),
        })
    }

    fn of_number(&self, number: i128) -> Result<i128, String> {
        match self.numbers {
            Some(Numbers::Unix { nanos_per_unit }) => {
                Ok(number.saturating_mul(nanos_per_unit.into()).div_euclid(1_000))
            }
            Some(Numbers::Snowflake { epoch_micros }) => match u64::try_from(number) {
                Ok(id) => Ok(time_of_snowflake(id, epoch_micros)),
                Err(_) => Err(NOT_A_SNOWFLAKE.into()),
            },
            None => Err(format!("is a number; {NEEDS_A_FLAG}")),
        }
    }
}
