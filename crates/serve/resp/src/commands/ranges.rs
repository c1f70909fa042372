//! `GETRANGE` and `SETRANGE`.

use bytes::Bytes;
use unskew_base::Error;
use unskew_records::MAX_VALUE_BYTES;
use unskew_sets::{Edit, KeyEntry};

use super::strings::{plain, update};
use crate::arguments::integer;
use crate::database::Database;
use crate::failure::{Failure, Result};
use crate::reply::Reply;

pub async fn get(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let first = integer(&arguments[1])?;
    let last = integer(&arguments[2])?;
    let value = plain(&database.entry(&arguments[0]).await?)?.cloned().unwrap_or_default();
    let length = value.len() as i64;
    let place = |index: i64| if index < 0 { (length + index).max(0) } else { index };
    let start = place(first);
    let end = place(last).min(length - 1);
    let is_empty = start > end || (first < 0 && first > last);
    Ok(Reply::Bulk(if is_empty { Bytes::new() } else { value.slice(start as usize..=end as usize) }))
}

pub async fn set(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let start =
        usize::try_from(integer(&arguments[1])?).map_err(|_| Failure::fixed("ERR offset is out of range"))?;
    let patch = arguments[2].clone();
    let decide = move |entry: &KeyEntry| {
        let old = plain(entry)?.map_or(&[][..], |old| old);
        if patch.is_empty() {
            return Ok((Edit::Keep, Reply::count(old.len() as u64)));
        }
        let end = start.saturating_add(patch.len());
        Error::at_most("value", end, MAX_VALUE_BYTES, "bytes")?;
        let mut value = old.to_vec();
        value.resize(old.len().max(end), 0);
        value[start..end].copy_from_slice(&patch);
        let length = Reply::count(value.len() as u64);
        Ok((update(entry, value), length))
    };
    database.edit(&arguments[0], decide).await
}
