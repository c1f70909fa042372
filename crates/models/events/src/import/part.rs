//! Packs one part of an import, and stores it.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_store::{Position, Row, Span};

use super::{ImportTarget, Importer, KEPT_FOR};
use crate::layout::{Bucket, SizeClass};
use crate::limits;
use crate::split::{Destination, Reason, Section, Split, Upload, backfill_bits, registry, write_part};
use crate::splitter::{Cutter, Planned, pack_sealed};
use crate::write::Batch;

const CONCURRENT_RANGES: usize = 4;

/// All of a bucket's events in `[start, end)`. The parts of an upload are numbered in their order, and tile the bucket.
pub struct ImportPart {
    pub number: u32,
    /// `None` is the bucket's own.
    pub start: Option<Position>,
    pub end: Option<Position>,
    pub events: Batch,
}

impl Importer {
    /// False if the upload has been cancelled.
    pub fn add<'a>(
        &'a self,
        target: ImportTarget<'a>,
        upload: i64,
        part: ImportPart,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let ImportPart { number, start, end, events } = part;
            let mut memory = self.backend.store.gate().current().reservation();
            memory.resize(events.bytes_at_work());
            let Some((mut bucket, _)) = self.locate(target).await? else { return Ok(false) };
            let span = span_of(&bucket, start, end)?;
            events.check(&bucket.namespace, self.backend.env.now())?;
            let rows = events.into_rows_of(&bucket.series, &span)?;
            let split = registry::get(&self.backend, &bucket).await?.unwrap_or_default();
            let Some(upload) = split.upload().filter(|open| open.attempt == upload) else { return Ok(false) };
            self.renew(&bucket, upload).await?;
            // The class bounds the rows that a thaw will write.
            bucket.class = SizeClass::of(&rows);
            self.opener.open(&bucket.namespace, vec![&bucket]).await?;

            let lanes = split.attempts.iter().find(|own| own.id == upload.attempt).map_or(1, |own| own.lanes);
            let lane = (number % lanes.max(1)) as i32;
            // A part that is sent again, perhaps with other cuts, must not meet its earlier blocks.
            let first = (self.backend.env.random() >> 2) as i64;
            let pack = |(planned, number): (Planned, i64)| {
                let backfills = backfill_bits(&planned.rows, |_| upload.as_of.is_none());
                let destination = Destination { attempt: upload.attempt, lane, number };
                pack_sealed(&self.backend, &bucket, destination, planned, backfills)
            };
            let packs: Vec<_> = self.cut(span, rows).into_iter().zip(first..).map(pack).collect();
            let ranges = match stream::iter(packs).buffered(CONCURRENT_RANGES).try_collect().await {
                Err(error)
                    if error.kind == ErrorKind::Damaged && !self.is_open(&bucket, upload.attempt).await? =>
                {
                    return Ok(false);
                }
                ranges => ranges?,
            };
            write_part(&self.backend, &bucket, upload.attempt, number, &Section { ranges })
                .await
                .map(|()| true)
        })
    }

    fn cut(&self, span: Span, rows: Vec<Row>) -> Vec<Planned> {
        let mut cutter = Cutter::new(span, self.sizes.block_bytes);
        let mut ranges: Vec<_> = rows.into_iter().filter_map(|row| cutter.push(row)).collect();
        ranges.extend(cutter.finish());
        ranges
    }

    async fn renew(&self, bucket: &Bucket, upload: Upload) -> Result<()> {
        let expires = self.backend.env.now() + micros(KEPT_FOR);
        if expires - upload.expires < micros(KEPT_FOR / 2) {
            return Ok(());
        }
        let renew = |split: &mut Split| {
            let open = split.run.iter_mut().flat_map(|run| &mut run.upload);
            open.filter(|open| open.attempt == upload.attempt).for_each(|open| open.expires = expires);
            Ok(())
        };
        registry::update(&self.backend, bucket, Reason::Imported, renew).await.map(drop)
    }
}

fn span_of(bucket: &Bucket, start: Option<Position>, end: Option<Position>) -> Result<Span> {
    let whole = bucket.span();
    let span = Span { start: start.unwrap_or(whole.start.clone()), end: end.unwrap_or(whole.end.clone()) };
    Error::at_most("start.id", span.start.id.len(), limits::ID_BYTES, "bytes")?;
    Error::at_most("end.id", span.end.id.len(), limits::ID_BYTES, "bytes")?;
    if span.is_empty() || !whole.covers(&span) {
        return Err(Error::invalid("start, end", "must lie in the bucket, in this order"));
    }
    Ok(span)
}
