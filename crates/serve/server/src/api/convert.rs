//! Protobuf's times, durations and keys, checked, with errors that name the field.

use std::fmt::Display;

use unskew_base::{Error, Result};
use unskew_proto::time::{self, Duration, Timestamp};
use unskew_proto::v1;
use unskew_store::Position;

pub(super) fn optional_time(field: impl Display, time: Option<Timestamp>) -> Result<Option<i64>> {
    time.as_ref().map(time::micros).transpose().map_err(|error| Error::invalid(field, error))
}

pub(super) fn time(field: impl Display + Copy, time: Option<Timestamp>) -> Result<i64> {
    optional_time(field, time)?.ok_or_else(|| Error::invalid(field, "is missing"))
}

pub(super) fn key(field: impl Display, key: v1::EventKey) -> Result<Position> {
    Ok(Position::new(time(format_args!("{field}.time"), key.time)?, key.id))
}

pub(super) fn keys(keys: Vec<v1::EventKey>) -> Result<Vec<Position>> {
    keys.into_iter().enumerate().map(|(index, each)| key(format_args!("events[{index}]"), each)).collect()
}

/// In microseconds, rounded up, so that a tiny duration does not become the 0 that means "none".
pub(super) fn micros(field: &str, duration: Option<Duration>) -> Result<Option<i64>> {
    let Some(Duration { seconds, nanos }) = duration else { return Ok(None) };
    if seconds < 0 || !(0..1_000_000_000).contains(&nanos) {
        return Err(Error::invalid(field, "must be a duration that is not negative"));
    }
    Ok(Some(seconds.saturating_mul(1_000_000).saturating_add(i64::from(nanos + 999) / 1_000)))
}

pub(super) fn duration(micros: i64) -> Option<Duration> {
    Some(time::duration(std::time::Duration::from_micros(micros.unsigned_abs())))
}

/// A bucket at either end of the calendar reaches past it.
pub(super) fn timestamp(micros: i64) -> Option<Timestamp> {
    Some(time::timestamp(micros.clamp(time::MIN_MICROS, time::MAX_MICROS)))
}
