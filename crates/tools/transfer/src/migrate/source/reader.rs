//! Reads ranges in pages of a size that works: it grows while pages are light, and shrinks when one fails.

use anyhow::{Error, Result};
use scylla::errors::DbError;

use super::errors::{database_error, pause};
use super::range::Range;
use super::table::{Reply, Row, Source};
use crate::migrate::Observer;
use crate::migrate::retry::BACKOFF;

/// Pages count rows, and nothing is known of their size at first.
const FIRST_ROWS: usize = 32;
const PAGE_BYTES: usize = 2 << 20;
const SHRINK: usize = 8;

pub struct Reader<'a> {
    source: &'a Source,
    observer: &'a dyn Observer,
    rows: usize,
    most_rows: usize,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, observer: &'a dyn Observer, most_rows: usize) -> Self {
        Self { source, observer, rows: FIRST_ROWS.min(most_rows), most_rows }
    }

    /// Takes the next page, which may be empty, off `range`. `None` is the end.
    pub async fn next(&mut self, range: &mut Range) -> Result<Option<Vec<Row>>> {
        let mut retries = BACKOFF.start(&self.source.env);
        while let Some(piece) = range.0.last() {
            let error = match self.source.page(piece, self.rows).await {
                Ok(reply) => return Ok(Some(self.advance(range, reply))),
                Err(error) => error,
            };
            let was_smallest = self.rows == 1;
            self.rows = (self.rows / SHRINK).max(1);
            match (database_error(&error), was_smallest) {
                (Some(DbError::ReadFailure { .. }), false) => {}
                (Some(DbError::ReadFailure { .. }), true) => self.cut(range, error)?,
                _ => {
                    let line = format!("trying again with smaller pages: {error}");
                    pause(&mut retries, error).await?;
                    self.observer.note(&line);
                }
            }
        }
        Ok(None)
    }

    fn advance(&mut self, range: &mut Range, Reply { rows, bytes, last_token, paging }: Reply) -> Vec<Row> {
        if let Some(mut piece) = range.0.pop().filter(|_| paging.is_some()) {
            piece.tokens.0 = last_token.unwrap_or(piece.tokens.0);
            piece.paging = paging;
            range.0.push(piece);
            let fitting = PAGE_BYTES * rows.len().max(1) / bytes.max(1);
            self.rows = fitting.min(self.rows * 2).clamp(1, self.most_rows);
        }
        rows
    }

    fn cut(&self, range: &mut Range, error: Error) -> Result<()> {
        let Some(piece) = range.0.pop() else { return Ok(()) };
        let Some(parts) = piece.parts(self.source.by_slice.as_ref().map(|slice| slice.0)) else {
            return Err(error.context(format!(
                "the partition with the token {} cannot be read; if tombstones are the cause, compact the table \
                 or raise tombstone_failure_threshold",
                piece.tokens.0
            )));
        };
        if range.0.is_empty() {
            self.observer.note(&format!("reading a range in smaller parts, as tombstones may need: {error}"));
        }
        range.0.extend(parts.into_iter().rev());
        Ok(())
    }
}
