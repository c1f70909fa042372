//! Intersection, union and difference.

use bytes::Bytes;
use unskew_sets::Combination;

use super::Answer;
use crate::arguments::{is, natural};
use crate::database::Database;
use crate::failure::{Failure, Result, SYNTAX};
use crate::members::Members;
use crate::reply::{Reply, Shape};

pub async fn members(database: &Database<'_>, arguments: &[Bytes], how: Combination) -> Result<Answer> {
    let Some(namespace) = &database.namespace else { return Ok(Reply::List(Shape::Set, Vec::new()).into()) };
    Ok(Members::all(namespace, database.sets.combine(how, &database.keys(arguments)?).await?).into())
}

pub async fn store(database: &Database<'_>, arguments: &[Bytes], how: Combination) -> Result<Reply> {
    let destination = database.key_to_write(&arguments[0])?;
    Ok(Reply::count(database.sets.store_combined(how, &database.keys(&arguments[1..])?, &destination).await?))
}

pub async fn count_common(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let count = natural(&arguments[0])
        .filter(|count| *count > 0)
        .ok_or(Failure::fixed("ERR numkeys should be greater than 0"))?;
    let too_many = Failure::fixed("ERR Number of keys can't be greater than number of args");
    let (names, options) = arguments[1..].split_at_checked(count as usize).ok_or(too_many)?;
    let limit = limit(options)?;
    let keys = database.keys(names)?;
    let common = if keys.is_empty() {
        0
    } else {
        database.sets.count_combined(Combination::Intersection, &keys).await?
    };
    Ok(Reply::count(if limit == 0 { common } else { common.min(limit) }))
}

fn limit(options: &[Bytes]) -> Result<u64> {
    options.chunks(2).try_fold(0, |_, option| match option {
        [name, limit] if is(name, "limit") => {
            natural(limit).ok_or(Failure::fixed("ERR LIMIT can't be negative"))
        }
        _ => Err(SYNTAX),
    })
}
