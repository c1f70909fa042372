//! Reads ranges in pages of a size that works: it grows while pages are light, and shrinks when one fails.

use anyhow::Result;
use scylla::errors::DbError;

use super::errors::{database_error, pause};
use super::extent::{Extent, Remainder};
use super::range::Range;
use super::table::{Reply, Row, Source};
use crate::migrate::Observer;
use crate::migrate::retry::BACKOFF;

/// Pages count rows, and nothing is known of their size at first.
pub(super) const FIRST_ROWS: usize = 32;
const PAGE_BYTES: usize = 2 << 20;
const SHRINK: usize = 8;

/// It may be empty.
#[derive(Default)]
pub struct Page {
    pub rows: Vec<Row>,
    /// The place of each row that has a TTL, and the seconds that it has left.
    pub ttls: Vec<(usize, i32)>,
    /// The name of a partition whose remaining rows cannot be read, and were passed over.
    pub unread: Option<String>,
}

pub struct Reader<'a> {
    source: &'a Source,
    observer: &'a dyn Observer,
    rows: usize,
    most_rows: usize,
    extent: Option<Extent>,
    /// The last row that was read, and its token.
    last: Option<(i64, Row)>,
    /// The token of the last partition that was reported as cut.
    reported: Option<i64>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, observer: &'a dyn Observer, most_rows: usize) -> Self {
        Self {
            source,
            observer,
            rows: FIRST_ROWS.min(most_rows),
            most_rows,
            extent: None,
            last: None,
            reported: None,
        }
    }

    /// Takes the next page off `range`. `None` is the end.
    pub async fn next(&mut self, range: &mut Range) -> Result<Option<Page>> {
        let mut retries = BACKOFF.start(&self.source.env);
        while let Some(piece) = range.0.last() {
            let error = match self.source.page(piece, self.rows).await {
                Ok(reply) => return Ok(Some(self.advance(range, reply).await)),
                Err(error) => error,
            };
            let was_smallest = self.rows == 1;
            self.rows = (self.rows / SHRINK).max(1);
            match (database_error(&error), was_smallest) {
                (Some(DbError::ReadFailure { .. }), false) => {}
                (Some(DbError::ReadFailure { .. }), true) => {
                    if let Err(token) = range.cut(self.source.clustering()) {
                        return Ok(Some(Page { unread: Some(self.name(token).await), ..Page::default() }));
                    }
                }
                _ => {
                    let line = format!("trying again with smaller pages: {error}");
                    pause(&mut retries, error).await?;
                    self.observer.note(&line);
                }
            }
        }
        Ok(None)
    }

    /// Of the partition in which `range` stands.
    pub fn remainder(&self, range: &Range) -> Remainder {
        match (range.0.last(), &self.extent) {
            (Some(piece), _) if piece.clustering.is_some() => Remainder::Unknown,
            (Some(_), Some(extent)) => extent.remainder(),
            _ => Remainder::Few,
        }
    }

    async fn advance(&mut self, range: &mut Range, Reply { page, bytes, last_token, paging }: Reply) -> Page {
        if let Some(last) = last_token.zip(page.rows.last()) {
            self.last = Some((last.0, last.1[..self.source.schema.key().len()].into()));
        }
        if let Some(token) =
            last_token.filter(|_| range.0.last().is_some_and(|piece| piece.clustering.is_some()))
            && self.reported.replace(token) != Some(token)
        {
            let name = self.name(token).await;
            self.observer
                .note(&format!("{name} has too many tombstones for one read; reading it in smaller parts"));
        }
        let extent = self.extent.take();
        if let Some(mut piece) = range.0.pop().filter(|_| paging.is_some()) {
            piece.tokens.0 = last_token.unwrap_or(piece.tokens.0);
            piece.paging = paging;
            range.0.push(piece);
            let fitting = PAGE_BYTES * page.rows.len().max(1) / bytes.max(1);
            self.rows = fitting.min(self.rows * 2).clamp(1, self.most_rows);
            self.extent = Extent::after(extent, &page.rows, self.source).await;
        }
        page
    }

    /// Only a row shows a partition's key, and tombstones may hide them all.
    async fn name(&self, token: i64) -> String {
        let key = match &self.last {
            Some((last, row)) if *last == token => Some(row.clone()),
            _ => self.source.key_at(token).await,
        };
        match key {
            Some(key) => format!("the partition ({})", self.source.schema.name_of_partition(&key)),
            None => format!("the partition with the token {token} (the database's log has its key)"),
        }
    }
}
