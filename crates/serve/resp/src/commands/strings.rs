//! Commands on plain values.

use bytes::Bytes;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Error;
use unskew_records::MAX_VALUE_BYTES;
use unskew_sets::{Edit, KeyEntry, SetKey, Value};

use super::expiry::Clock;
use super::keys::READS_AT_ONCE;
use crate::arguments::{integer, is};
use crate::database::Database;
use crate::failure::{Failure, Result, SYNTAX, WRONG_TYPE};
use crate::float::Float;
use crate::limits::MGET_BYTES;
use crate::reply::{OK, Reply};

pub fn plain(entry: &KeyEntry) -> Result<Option<&Bytes>> {
    match &entry.value {
        None => Ok(None),
        Some(Value::Plain(value)) => Ok(Some(value)),
        Some(Value::Set(_)) => Err(WRONG_TYPE),
    }
}

/// A new value that keeps the expiry.
pub fn update(entry: &KeyEntry, value: impl Into<Bytes>) -> Edit {
    Edit::Put { value: value.into(), expires: entry.expires }
}

pub async fn get(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    Ok(Reply::optional(plain(&database.entry(&arguments[0]).await?)?.cloned()))
}

pub async fn length(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    Ok(Reply::count(plain(&database.entry(&arguments[0]).await?)?.map_or(0, Bytes::len) as u64))
}

pub async fn get_many(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let read = |index: usize| database.entry(&arguments[index]);
    let mut entries = stream::iter(0..arguments.len()).map(read).buffered(READS_AT_ONCE);
    let mut values = Vec::new();
    let mut bytes = 0;
    while let Some(entry) = entries.try_next().await? {
        let value = plain(&entry).unwrap_or(None);
        bytes += value.map_or(0, Bytes::len);
        Error::at_most("the reply", bytes, MGET_BYTES, "bytes")?;
        values.push(Reply::optional(value.cloned()));
        tokio::task::consume_budget().await;
    }
    Ok(Reply::array(values))
}

#[derive(Clone, Copy, Default)]
struct SetOptions {
    /// Whether the key must exist, or must not.
    exists: Option<bool>,
    gets: bool,
    keeps_expiry: bool,
    expires: Option<i64>,
}

impl SetOptions {
    fn parse(words: &[Bytes], now: i64) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.iter();
        let mut time = None;
        while let Some(word) = words.next() {
            match Clock::of_option(word) {
                Some(clock) if !options.keeps_expiry && time.is_none_or(|(earlier, _)| earlier == clock) => {
                    time = Some((clock, words.next().ok_or(SYNTAX)?));
                }
                _ if is(word, "nx") && options.exists != Some(true) => options.exists = Some(false),
                _ if is(word, "xx") && options.exists != Some(false) => options.exists = Some(true),
                _ if is(word, "get") => options.gets = true,
                _ if is(word, "keepttl") && time.is_none() => options.keeps_expiry = true,
                _ => return Err(SYNTAX),
            }
        }
        options.expires = time.map(|(clock, time)| clock.positive_deadline(time, now, "set")).transpose()?;
        Ok(options)
    }

    fn decide(self, entry: &KeyEntry, value: &Bytes, now: i64) -> Result<(Edit, Reply)> {
        let old = if self.gets { Some(Reply::optional(plain(entry)?.cloned())) } else { None };
        if self.exists.is_some_and(|exists| exists != entry.value.is_some()) {
            return Ok((Edit::Keep, old.unwrap_or(Reply::Null)));
        }
        let edit = match self.expires {
            _ if self.keeps_expiry => update(entry, value.clone()),
            Some(expires) if expires < now => Edit::Delete,
            expires => Edit::Put { value: value.clone(), expires },
        };
        Ok((edit, old.unwrap_or(OK)))
    }
}

pub async fn set(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let value = arguments[1].clone();
    let now = database.now();
    let options = SetOptions::parse(&arguments[2..], now)?;
    database.edit(&arguments[0], move |entry| options.decide(entry, &value, now)).await
}

pub async fn set_new(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let value = arguments[1].clone();
    let decide = move |entry: &KeyEntry| match entry.value {
        Some(_) => Ok((Edit::Keep, Reply::Integer(0))),
        None => Ok((update(entry, value.clone()), Reply::Integer(1))),
    };
    database.edit(&arguments[0], decide).await
}

pub async fn set_expiring(
    database: &Database<'_>,
    arguments: &[Bytes],
    clock: Clock,
    command: &str,
) -> Result<Reply> {
    let expires = Some(clock.positive_deadline(&arguments[1], database.now(), command)?);
    let put = Edit::Put { value: arguments[2].clone(), expires };
    database.edit(&arguments[0], move |_| Ok((put.clone(), OK))).await
}

pub async fn set_many(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    database.edit_each(puts(database, arguments, "mset")?).await?;
    Ok(OK)
}

pub async fn set_many_new(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let puts = puts(database, arguments, "msetnx")?;
    if let [_] = puts[..] {
        return set_new(database, &arguments[arguments.len() - 2..]).await;
    }
    for (key, _) in &puts {
        if database.sets.exists(key).await? {
            return Ok(Reply::Integer(0));
        }
    }
    database.edit_each(puts).await?;
    Ok(Reply::Integer(1))
}

/// Of a key that is named twice, the later value.
fn puts(database: &Database<'_>, arguments: &[Bytes], command: &str) -> Result<Vec<(SetKey, Edit)>> {
    let (pairs, []) = arguments.as_chunks() else { return Err(Failure::arity(command)) };
    let put = |(name, value): (&Bytes, &Bytes)| -> Result<(SetKey, Edit)> {
        Error::at_most("value", value.len(), MAX_VALUE_BYTES, "bytes")?;
        Ok((database.key_to_write(name)?, Edit::Put { value: value.clone(), expires: None }))
    };
    let latest: HashMap<_, _> = pairs.iter().map(|[name, value]| (name, value)).collect();
    latest.into_iter().map(put).collect()
}

pub async fn exchange(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let put = Edit::Put { value: arguments[1].clone(), expires: None };
    database
        .edit(&arguments[0], move |entry| Ok((put.clone(), Reply::optional(plain(entry)?.cloned()))))
        .await
}

pub async fn get_expiring(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let mut words = arguments[1..].iter();
    let mut time = None;
    let mut persists = false;
    while let Some(word) = words.next() {
        match Clock::of_option(word) {
            Some(clock) if !persists && time.is_none_or(|(earlier, _)| earlier == clock) => {
                time = Some((clock, words.next().ok_or(SYNTAX)?));
            }
            _ if is(word, "persist") && time.is_none() => persists = true,
            _ => return Err(SYNTAX),
        }
    }
    let now = database.now();
    let expire = |deadline| if deadline <= now { Edit::Delete } else { Edit::Expire(Some(deadline)) };
    // A wrong time is an error only where the key holds a value.
    let edit = match time {
        Some((clock, time)) => clock.positive_deadline(time, now, "getex").map(expire),
        None => Ok(if persists { Edit::Expire(None) } else { Edit::Keep }),
    };
    let decide = move |entry: &KeyEntry| match plain(entry)? {
        None => Ok((Edit::Keep, Reply::Null)),
        Some(value) => Ok((edit.clone()?, Reply::Bulk(value.clone()))),
    };
    database.edit(&arguments[0], decide).await
}

pub async fn take(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    database.edit(&arguments[0], |entry| Ok((Edit::Delete, Reply::optional(plain(entry)?.cloned())))).await
}

pub async fn append(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let tail = arguments[1].clone();
    let decide = move |entry: &KeyEntry| {
        let value = [plain(entry)?.map_or(&[][..], |value| value), &tail].concat();
        let length = Reply::count(value.len() as u64);
        Ok((update(entry, value), length))
    };
    database.edit(&arguments[0], decide).await
}

/// By the second argument, or else by one, times `sign`.
pub async fn increment(database: &Database<'_>, arguments: &[Bytes], sign: i64) -> Result<Reply> {
    let step = arguments.get(1).map_or(Ok(1), |step| integer(step))?;
    let step = step.checked_mul(sign).ok_or(Failure::fixed("ERR decrement would overflow"))?;
    let decide = move |entry: &KeyEntry| {
        let old = plain(entry)?.map_or(Ok(0), |old| integer(old))?;
        let new = old.checked_add(step).ok_or(Failure::fixed("ERR increment or decrement would overflow"))?;
        Ok((update(entry, new.to_string()), Reply::Integer(new)))
    };
    database.edit(&arguments[0], decide).await
}

pub async fn increment_float(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let step = Float::parse(&arguments[1]);
    let decide = move |entry: &KeyEntry| {
        let invalid = || Failure::fixed("ERR value is not a valid float");
        let old = plain(entry)?.map_or(Some(Float::ZERO), |old| Float::parse(old)).ok_or_else(invalid)?;
        let new = old.plus(step.ok_or_else(invalid)?).text();
        let new = Bytes::from(new.ok_or(Failure::fixed("ERR increment would produce NaN or Infinity"))?);
        Ok((update(entry, new.clone()), Reply::Bulk(new)))
    };
    database.edit(&arguments[0], decide).await
}
