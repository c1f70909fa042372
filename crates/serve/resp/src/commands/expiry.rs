//! When keys expire. Every deadline here is in milliseconds since 1970.

use bytes::Bytes;
use unskew_sets::{Edit, KeyEntry};

use super::EXCERPT;
use crate::arguments::{integer, is};
use crate::database::Database;
use crate::failure::{Failure, Result, excerpt};
use crate::reply::Reply;

/// How a command gives a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    unit: i64,
    counts_from_now: bool,
}

impl Clock {
    pub const SECONDS: Self = Self { unit: 1_000, counts_from_now: true };
    pub const MILLIS: Self = Self { unit: 1, counts_from_now: true };
    pub const UNIX_SECONDS: Self = Self { unit: 1_000, counts_from_now: false };
    pub const UNIX_MILLIS: Self = Self { unit: 1, counts_from_now: false };

    /// The one that an option of `SET` names.
    pub fn of_option(word: &[u8]) -> Option<Self> {
        let all = [
            ("ex", Self::SECONDS),
            ("px", Self::MILLIS),
            ("exat", Self::UNIX_SECONDS),
            ("pxat", Self::UNIX_MILLIS),
        ];
        all.into_iter().find_map(|(name, clock)| is(word, name).then_some(clock))
    }

    pub fn positive_deadline(self, time: &[u8], now: i64, command: &str) -> Result<i64> {
        match integer(time)? {
            time @ 1.. => self.deadline(time, now, command),
            _ => Err(invalid_time(command)),
        }
    }

    fn deadline(self, time: i64, now: i64, command: &str) -> Result<i64> {
        time.checked_mul(self.unit)
            .and_then(|time| time.checked_add(self.origin(now)))
            .ok_or_else(|| invalid_time(command))
    }

    /// To the nearest unit.
    fn show(self, deadline: i64, now: i64) -> i64 {
        deadline.saturating_sub(self.origin(now)).max(0).saturating_add(self.unit / 2) / self.unit
    }

    fn origin(self, now: i64) -> i64 {
        if self.counts_from_now { now } else { 0 }
    }
}

fn invalid_time(command: &str) -> Failure {
    Failure::new(format_args!("invalid expire time in '{command}' command"))
}

/// The options NX, XX, GT and LT.
#[derive(Clone, Copy, Default)]
struct Condition {
    has_none: bool,
    has_one: bool,
    is_later: bool,
    is_sooner: bool,
}

impl Condition {
    fn parse(words: &[Bytes]) -> Result<Self> {
        let mut condition = Self::default();
        for word in words {
            match word {
                _ if is(word, "nx") => condition.has_none = true,
                _ if is(word, "xx") => condition.has_one = true,
                _ if is(word, "gt") => condition.is_later = true,
                _ if is(word, "lt") => condition.is_sooner = true,
                _ => return Err(Failure::new(format_args!("Unsupported option {}", excerpt(word, EXCERPT)))),
            }
        }
        if condition.has_none && (condition.has_one || condition.is_later || condition.is_sooner) {
            return Err(Failure::new("NX and XX, GT or LT options at the same time are not compatible"));
        }
        if condition.is_later && condition.is_sooner {
            return Err(Failure::new("GT and LT options at the same time are not compatible"));
        }
        Ok(condition)
    }

    fn refuses(self, old: Option<i64>, new: i64) -> bool {
        match old {
            None => self.has_one || self.is_later,
            Some(old) => self.has_none || self.is_later && new <= old || self.is_sooner && new >= old,
        }
    }
}

pub async fn set(database: &Database<'_>, arguments: &[Bytes], clock: Clock, command: &str) -> Result<Reply> {
    let condition = Condition::parse(&arguments[2..])?;
    let now = database.now();
    let deadline = clock.deadline(integer(&arguments[1])?, now, command)?;
    let decide = move |entry: &KeyEntry| {
        if entry.value.is_none() || condition.refuses(entry.expires, deadline) {
            return Ok((Edit::Keep, Reply::Integer(0)));
        }
        Ok((if deadline <= now { Edit::Delete } else { Edit::Expire(Some(deadline)) }, Reply::Integer(1)))
    };
    database.edit(&arguments[0], decide).await
}

pub async fn clear(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    database
        .edit(&arguments[0], |entry| Ok((Edit::Expire(None), Reply::count(entry.expires.is_some()))))
        .await
}

pub async fn get(database: &Database<'_>, arguments: &[Bytes], clock: Clock) -> Result<Reply> {
    Ok(Reply::Integer(match database.entry(&arguments[0]).await? {
        KeyEntry { value: None, .. } => -2,
        KeyEntry { expires: None, .. } => -1,
        KeyEntry { expires: Some(deadline), .. } => clock.show(deadline, database.now()),
    }))
}
