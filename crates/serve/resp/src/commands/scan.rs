//! `SCAN` and `SSCAN`.

use bytes::Bytes;

use super::keys::{PAGE_KEYS, type_name};
use crate::arguments::{integer, is};
use crate::database::Database;
use crate::failure::{Failure, Result, SYNTAX};
use crate::glob::Pattern;
use crate::reply::Reply;

const PAGE_MEMBERS: usize = 10_000;

struct Options<'a> {
    count: usize,
    pattern: Pattern<'a>,
    kind: Option<&'a Bytes>,
}

impl<'a> Options<'a> {
    fn parse(words: &'a [Bytes], takes_type: bool) -> Result<Self> {
        let mut options = Self { count: 10, pattern: Pattern::ALL, kind: None };
        for option in words.chunks(2) {
            match option {
                [name, count] if is(name, "count") => {
                    options.count =
                        integer(count)?.try_into().ok().filter(|count| *count > 0).ok_or(SYNTAX)?;
                }
                [name, pattern] if is(name, "match") => options.pattern = Pattern::new(pattern)?,
                [name, kind] if is(name, "type") && takes_type => options.kind = Some(kind),
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }

    async fn reply(&self, cursor: u64, names: Vec<Bytes>) -> Reply {
        let mut found = Vec::new();
        for name in names {
            found.extend(self.pattern.matches(&name).then_some(Reply::Bulk(name)));
            tokio::task::consume_budget().await;
        }
        page(cursor, found)
    }
}

fn page(cursor: u64, found: Vec<Reply>) -> Reply {
    Reply::array([Reply::bulk(cursor.to_string()), Reply::array(found)])
}

fn cursor(text: &[u8]) -> Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Failure::fixed("ERR invalid cursor"))
}

pub async fn keys(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let cursor = cursor(&arguments[0])?;
    let options = Options::parse(&arguments[1..], true)?;
    let cursors = &database.server.cursors;
    let after = (cursor != 0).then(|| cursors.find(database.number, cursor)).transpose()?;
    let Some(namespace) = &database.namespace else { return Ok(page(0, Vec::new())) };
    let mut found = database.sets.keys(namespace, after.as_ref(), options.count.min(PAGE_KEYS)).await?;
    found.entries.retain(|(_, entry)| options.kind.is_none_or(|kind| is(kind, type_name(entry))));
    let names = found.entries.into_iter().map(|(key, _)| Bytes::copy_from_slice(key.name())).collect();
    Ok(options.reply(found.next.map_or(0, |next| cursors.keep(database.number, next)), names).await)
}

/// The cursor is the next id.
pub async fn members(database: &Database<'_>, arguments: &[Bytes]) -> Result<Reply> {
    let start = cursor(&arguments[1])?;
    let Some(key) = database.key(&arguments[0])? else { return Ok(page(0, Vec::new())) };
    let bitmap = database.sets.bitmap(&key).await?;
    if bitmap.is_empty() {
        return Ok(page(0, Vec::new()));
    }
    let options = Options::parse(&arguments[2..], false)?;
    let found =
        database.server.sets.page(key.namespace(), &bitmap, start, options.count.min(PAGE_MEMBERS)).await?;
    Ok(options.reply(found.next.unwrap_or(0), found.members).await)
}
