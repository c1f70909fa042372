//! Ids that hold the time at which they were made. Files and tables share these rules.

use uuid::Uuid;

use super::numbers::Number;
use super::{Problem, Reading};

const DISCORD_EPOCH: i64 = 1_420_070_400_000_000;
const TWITTER_EPOCH: i64 = 1_288_834_974_657_000;
/// Below a snowflake's milliseconds lie its worker and sequence numbers.
const SNOWFLAKE_SHIFT: u32 = 22;
/// 1970 in a UUID's steps of 100 ns.
const EPOCH_TICKS: i128 = 0x01b2_1dd2_1381_4000;

pub const NOT_A_SNOWFLAKE: Problem = "is not a snowflake id, which is a number from 0 to 2^64";

/// An id in a file's time column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimedId {
    Snowflake(u64),
    Uuid(Uuid),
    /// MongoDB's, which begins with its seconds.
    ObjectId,
}

impl TimedId {
    /// The id and its time in microseconds since 1970, or `None` if the text is no id. With an epoch, any number is one.
    pub(super) fn parse(text: &str, epoch: Option<i64>) -> Result<Option<(Self, i128)>, Problem> {
        if let Some(seconds) = seconds_of_object_id(text) {
            return Ok(Some((Self::ObjectId, i128::from(seconds) * 1_000_000)));
        }
        if let Some(id) = (text.len() == uuid::fmt::Hyphenated::LENGTH).then(|| text.parse().ok()).flatten() {
            let time = time_of_uuid(id).ok_or("is a UUID that holds no time, as only versions 1 and 7 do")?;
            return Ok(Some((Self::Uuid(id), time)));
        }
        let is_number = || text.starts_with('{') || !matches!(Number::parse(text), Ok(None));
        let Some(epoch) = epoch.filter(|_| is_number()) else { return Ok(None) };
        let id = text.parse().map_err(|_| NOT_A_SNOWFLAKE)?;
        Ok(Some((Self::Snowflake(id), time_of_snowflake(id, epoch))))
    }

    /// As a `bigint` or a `timeuuid` is written in an event's id, to keep its order. Any other has its order already.
    pub fn ordered(self) -> Option<String> {
        match self {
            Self::Snowflake(id) => Some(format!("{id:020}")),
            Self::Uuid(id) if id.get_version_num() == 1 => Some(ordered_timeuuid(id)),
            Self::Uuid(_) | Self::ObjectId => None,
        }
    }
}

/// Of 24 hex digits, alone or as mongoexport's CSV has them.
fn seconds_of_object_id(text: &str) -> Option<u32> {
    let wrapped = text.strip_prefix("ObjectId(").and_then(|rest| rest.strip_suffix(')'));
    let digits = wrapped.map_or(text, |inner| inner.trim_matches(['"', '\'']));
    let is_id = digits.len() == 24 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| u32::from_str_radix(&digits[..8], 16).ok())?
}

/// The value of `--snowflake-epoch`, in microseconds since 1970.
pub fn parse_epoch(text: &str) -> Result<i64, &'static str> {
    match text.to_lowercase().as_str() {
        "discord" => Ok(DISCORD_EPOCH),
        "twitter" => Ok(TWITTER_EPOCH),
        _ => Reading::default()
            .parse(text)
            .map_err(|_| "expected discord, twitter, or a time such as 2015-01-01"),
    }
}

/// In microseconds since 1970.
pub fn time_of_snowflake(id: u64, epoch_micros: i64) -> i128 {
    i128::from(id >> SNOWFLAKE_SHIFT) * 1_000 + i128::from(epoch_micros)
}

/// In microseconds since 1970. Only versions 1 and 7 hold a time.
pub fn time_of_uuid(id: Uuid) -> Option<i128> {
    match id.get_version_num() {
        1 => Some(time_of_timeuuid(id)),
        7 => Some((id.as_u128() >> 80) as i128 * 1_000),
        _ => None,
    }
}

/// In microseconds since 1970.
pub fn time_of_timeuuid(id: Uuid) -> i128 {
    (i128::from(ticks(id)) - EPOCH_TICKS).div_euclid(10)
}

/// A text that sorts as Cassandra sorts the ids: by their time, and then by the last eight bytes as signed.
pub fn ordered_timeuuid(id: Uuid) -> String {
    format!("{:015x}-{:016x}", ticks(id), id.as_u64_pair().1 ^ 0x8080_8080_8080_8080)
}

/// The time of a version 1 UUID, in steps of 100 ns since 1582-10-15.
pub fn ticks(id: Uuid) -> u64 {
    let high = id.as_u64_pair().0;
    (high & 0x0fff) << 48 | (high >> 16 & 0xffff) << 32 | high >> 32
}
