//! `COPY`, `RENAME` and `RENAMENX`.

use bytes::Bytes;
use unskew_sets::Edit;

use super::Command;
use super::session::database_number;
use crate::arguments::is;
use crate::database::Database;
use crate::failure::{Failure, Result, SYNTAX};
use crate::reply::{OK, Reply};

#[derive(Default)]
struct Options {
    database: Option<usize>,
    replaces: bool,
}

impl Options {
    fn parse(words: &[Bytes]) -> Result<Self> {
        let mut options = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word {
                _ if is(word, "replace") => options.replaces = true,
                _ if is(word, "db") => options.database = Some(database_number(words.next().ok_or(SYNTAX)?)?),
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }
}

/// The database that a `COPY` names.
pub fn target_database(command: &Command) -> Option<usize> {
    if command.spec.name == "copy" { Options::parse(&command.arguments[3..]).ok()?.database } else { None }
}

pub async fn copy(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let options = Options::parse(&arguments[2..])?;
    let target = options.database.unwrap_or(database.number);
    if target == database.number && arguments[0] == arguments[1] {
        return Err(Failure::fixed("ERR source and destination objects are the same"));
    }
    let from = database.key_to_write(&arguments[0])?;
    if database.sets.entry(&from).await?.value.is_none() {
        return Ok(Reply::Integer(0));
    }
    let to = database.other(target, true).await?.key_to_write(&arguments[1])?;
    if !options.replaces && database.sets.entry(&to).await?.value.is_some() {
        return Ok(Reply::Integer(0));
    }
    database.sets.copy(&from, &to).await?;
    Ok(Reply::Integer(1))
}

pub async fn rename(database: &Database<'_>, arguments: &[Bytes], replaces: bool) -> Result<Reply> {
    let from = database.key_to_write(&arguments[0])?;
    let to = database.key_to_write(&arguments[1])?;
    if database.sets.entry(&from).await?.value.is_none() {
        return Err(Failure::fixed("ERR no such key"));
    }
    let moves = from.name() != to.name() && (replaces || database.sets.entry(&to).await?.value.is_none());
    if moves {
        database.sets.copy(&from, &to).await?;
        database.sets.edit(&from, |_| (Edit::Delete, ())).await?;
    }
    Ok(if replaces { OK } else { Reply::count(moves) })
}
