//! Commands on the members of a set.

use std::sync::Arc;

use bytes::Bytes;
use unskew_base::Error;
use unskew_sets::limits::{BATCH_MEMBERS, MEMBER_BYTES};
use unskew_sets::{Bitmap, SetKey};

use super::Answer;
use crate::arguments::{integer, natural};
use crate::database::Database;
use crate::failure::{Failure, Result, SYNTAX};
use crate::members::Members;
use crate::reply::{Reply, Shape};

pub async fn add(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let key = database.key_to_write(&arguments[0])?;
    let mut added = 0;
    for members in batches(&arguments[1..])? {
        added += database.sets.add(&key, members).await?;
    }
    Ok(Reply::count(added))
}

pub async fn remove(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let key = database.key_to_write(&arguments[0])?;
    let mut removed = 0;
    for members in batches(&arguments[1..])? {
        removed += database.sets.remove(&key, members).await?;
    }
    Ok(Reply::count(removed))
}

/// Checks all the members first, so that a bad one in a late batch changes nothing.
fn batches(members: &[Bytes]) -> Result<std::slice::Chunks<'_, Bytes>> {
    members.iter().try_for_each(|member| Error::at_most("member", member.len(), MEMBER_BYTES, "bytes"))?;
    Ok(members.chunks(BATCH_MEMBERS))
}

pub async fn is_member(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let Some(key) = database.key(&arguments[0])? else { return Ok(Reply::Integer(0)) };
    Ok(Reply::count(database.sets.contains(&key, &arguments[1..]).await? == [true]))
}

pub async fn are_members(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let key = database.key(&arguments[0])?;
    let mut found = Vec::new();
    for members in batches(&arguments[1..])? {
        found.extend(match &key {
            Some(key) => database.sets.contains(key, members).await?,
            None => vec![false; members.len()],
        });
    }
    Ok(Reply::array(found.into_iter().map(Reply::count)))
}

pub async fn count(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let Some(key) = database.key(&arguments[0])? else { return Ok(Reply::Integer(0)) };
    Ok(Reply::count(database.sets.count(&key).await?))
}

pub async fn members(database: &Database<'_>, arguments: &[Bytes]) -> Result<Answer> {
    let Some(key) = database.key(&arguments[0])? else {
        return Ok(Reply::List(Shape::Set, Vec::new()).into());
    };
    Ok(Members::all(key.namespace(), database.sets.bitmap(&key).await?).into())
}

pub async fn move_member(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let from = database.key_to_write(&arguments[0])?;
    let to = database.key_to_write(&arguments[1])?;
    let sets = &database.sets;
    let member = &arguments[2..];
    if sets.count(&from).await? == 0 {
        return Ok(Reply::Integer(0));
    }
    // A destination of the wrong type is an error even where there is nothing to move.
    sets.count(&to).await?;
    let is_there = sets.contains(&from, member).await? == [true];
    if !is_there || from.name() == to.name() {
        return Ok(Reply::count(is_there));
    }
    sets.add(&to, member).await?;
    Ok(Reply::count(sets.remove(&from, member).await?))
}

pub async fn pop(database: &Database<'_>, arguments: &[Bytes]) -> Result<Answer> {
    let key = database.key_to_write(&arguments[0])?;
    match arguments {
        [_] => {
            let popped = database.sets.pop(&key, 1).await?;
            let is_stored = !database.sets.is_transaction();
            let member = any_member(database, &key, &popped).await;
            Ok(member.map_err(|error| if is_stored { error.uncertain() } else { error })?.into())
        }
        [_, count] => {
            let count =
                natural(count).ok_or(Failure::fixed("ERR value is out of range, must be positive"))?;
            Ok(Members::popped(key.namespace(), Arc::new(database.sets.pop(&key, count).await?)).into())
        }
        _ => Err(SYNTAX),
    }
}

pub async fn random(database: &Database<'_>, arguments: &[Bytes]) -> Result<Answer> {
    let count = match arguments {
        [_] => None,
        [_, count] => Some(integer(count)?),
        _ => return Err(SYNTAX),
    };
    if count == Some(i64::MIN) {
        return Err(Failure::new(format_args!(
            "value is out of range, value must between -{0} and {0}",
            i64::MAX
        )));
    }
    let Some(key) = database.key(&arguments[0])? else {
        return Ok(count.map_or(Reply::Null, |_| Reply::array([])).into());
    };
    let bitmap = database.sets.bitmap(&key).await?;
    Ok(match count {
        None => any_member(database, &key, &bitmap).await?.into(),
        Some(count @ 0..) => Members::all(key.namespace(), bitmap).sample(count.unsigned_abs()).into(),
        Some(count) => Members::all(key.namespace(), bitmap).draw(count.unsigned_abs()).into(),
    })
}

async fn any_member(database: &Database<'_>, key: &SetKey, bitmap: &Bitmap) -> Result<Reply, Error> {
    let ids = bitmap.sample(1, || database.server.env.random());
    Ok(Reply::optional(database.server.sets.members_of(key.namespace(), &ids).await?.pop()))
}
