//! The parts of an import, each stored as a section once its blocks are. They are the import's checkpoint.
//!
//! No manifest names them, so they go with the first cleanup.

use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::{Order, Position, Query, Reach, Row, Scan, Span};
use xxhash_rust::xxh3::xxh3_64;

use super::copier::{WRITTEN, partition};
use super::{decode_section, encode_section};
use crate::keys::SECTIONS_LANE;
use crate::layout::Bucket;
use crate::split::manifest::{Range, Section};

const PAGE: usize = 64;

/// A part that is sent twice is stored twice, and either will do.
pub(crate) async fn write_part(
    backend: &Backend,
    bucket: &Bucket,
    attempt: i64,
    number: u32,
    section: &Section,
) -> Result<()> {
    let value = encode_section(section)?;
    let position = Position::new(-1 - i64::from(number), xxh3_64(&value).to_be_bytes().to_vec());
    let rows = vec![(partition(bucket, attempt, SECTIONS_LANE), vec![Row { position, value: value.into() }])];
    Ok(backend.store.write(&bucket.splits_table(), WRITTEN, rows).await?)
}

/// The parts that tile the bucket from its start, as far as they do.
pub(crate) struct UploadedParts {
    scan: Scan,
    page: std::vec::IntoIter<Row>,
    /// Where those so far end.
    pub reached: Position,
    /// The number of the part after them.
    pub next_number: u32,
}

impl UploadedParts {
    pub fn new(backend: &Backend, bucket: &Bucket, attempt: i64) -> Self {
        let scan = backend.scan(Query {
            span: Span::times(i64::MIN, 0),
            order: Order::Descending,
            rows: PAGE,
            reach: Reach::Everywhere,
            ..Query::new(&bucket.splits_table(), partition(bucket, attempt, SECTIONS_LANE))
        });
        Self { scan, page: Default::default(), reached: Position::at(bucket.start), next_number: 0 }
    }

    /// The ranges of the next part.
    pub async fn next(&mut self) -> Result<Option<Vec<Range>>> {
        loop {
            for Row { position, value } in self.page.by_ref() {
                let checksum = position.id[..].try_into().map_or(0, u64::from_be_bytes);
                let ranges = decode_section(&value, checksum).unwrap_or_default().ranges;
                if let Some(last) = ranges.last().filter(|_| ranges[0].span().start == self.reached) {
                    self.reached = last.span().end;
                    self.next_number = u32::try_from(-position.time).unwrap_or(u32::MAX);
                    return Ok(Some(ranges));
                }
            }
            let Some(page) = self.scan.next().await? else { return Ok(None) };
            self.page = page.into_iter();
        }
    }
}
