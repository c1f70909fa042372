//! Converts between protobuf's times and the microseconds since 1970 that unskew keeps.

pub use prost_types::{Duration, Timestamp};

/// 0001-01-01T00:00:00Z.
pub const MIN_MICROS: i64 = -62_135_596_800 * MICROS_PER_SECOND;
/// 9999-12-31T23:59:59.999999Z.
pub const MAX_MICROS: i64 = 253_402_300_800 * MICROS_PER_SECOND - 1;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Why a timestamp is not valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("{0} seconds from 1970 is outside the years 1 to 9999")]
    Seconds(i64),
    #[error("nanos is {0}, and must be from 0 to 999,999,999")]
    Nanos(i32),
}

#[inline]
pub fn timestamp(micros: i64) -> Timestamp {
    let nanos = micros.rem_euclid(MICROS_PER_SECOND) as i32 * 1000;
    Timestamp { seconds: micros.div_euclid(MICROS_PER_SECOND), nanos }
}

/// Rounds down to a whole microsecond.
#[inline]
pub fn micros(&Timestamp { seconds, nanos }: &Timestamp) -> Result<i64, TimeError> {
    if !(MIN_MICROS / MICROS_PER_SECOND..=MAX_MICROS / MICROS_PER_SECOND).contains(&seconds) {
        return Err(TimeError::Seconds(seconds));
    }
    if !(0..1_000_000_000).contains(&nanos) {
        return Err(TimeError::Nanos(nanos));
    }
    Ok(seconds * MICROS_PER_SECOND + i64::from(nanos / 1000))
}

/// Saturates at the most seconds that the message holds.
pub fn duration(duration: std::time::Duration) -> Duration {
    let seconds = i64::try_from(duration.as_secs()).unwrap_or(i64::MAX);
    Duration { seconds, nanos: duration.subsec_nanos().cast_signed() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_times_come_back() {
        for time in [MIN_MICROS, -1_000_001, -1, 0, 1, MAX_MICROS] {
            assert_eq!(micros(&timestamp(time)), Ok(time));
        }
        assert_eq!(timestamp(MIN_MICROS).to_string(), "0001-01-01T00:00:00Z");
        assert_eq!(timestamp(MAX_MICROS).to_string(), "9999-12-31T23:59:59.999999Z");
    }

    #[test]
    fn finer_digits_round_down_also_before_1970() {
        assert_eq!(micros(&Timestamp { seconds: -1, nanos: 999_999_999 }), Ok(-1));
    }

    #[test]
    fn invalid_times_are_refused() {
        for time in [i64::MIN, MIN_MICROS - 1, MAX_MICROS + 1, i64::MAX] {
            assert!(matches!(micros(&timestamp(time)), Err(TimeError::Seconds(_))));
        }
        for nanos in [-1, 1_000_000_000] {
            assert_eq!(micros(&Timestamp { seconds: 0, nanos }), Err(TimeError::Nanos(nanos)));
        }
    }
}
