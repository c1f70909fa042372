//! The stored copies of ranges, and the sections that name them. Neither ever changes, so both are cached.
//!
//! An attempt writes everything with one low stamp, and removal uses a higher one. So a write that a deposed splitter
//! sends after its keys were removed does not bring them back.

mod blocks;
mod cache;
mod copier;
mod lanes;
mod parts;

use std::sync::Arc;
use std::time::Duration;

use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_block::Block;
use unskew_catalog::Backend;
use unskew_store::{Position, Query, Reach, Row, Span, Stamp};
use xxhash_rust::xxh3::xxh3_64;

use self::cache::CopyCache;
use self::copier::partition;
use super::manifest::{Digest, Range, Section, SectionRef};
use crate::keys;
use crate::layout::Bucket;
use crate::namespace::{Namespace, Strategy};

pub use self::cache::CacheCounts;
pub use self::copier::FaultKind;
pub(crate) use self::copier::{Copier, Destination, Fetched, RangeCopy, WRITTEN, numbered};

pub(crate) use self::parts::{UploadedParts, write_part};

const REMOVED: Stamp = Stamp(2);
const SECTION_CACHE_BYTES: u64 = 32 << 20;
const MAX_SECTION_BYTES: usize = 4 << 20;
/// How long a copy stays in memory at most, so that what was erased from the store leaves every cache too.
const CACHED_FOR: Duration = Duration::from_secs(540);

pub(crate) fn copier_for(strategy: Strategy) -> &'static dyn Copier {
    match strategy {
        Strategy::Blocks => &blocks::Blocks,
        Strategy::Lanes => &lanes::Lanes,
    }
}

/// The rows that the copy of `range` stands for, oldest first: read past the cache, and checked against their checksum.
pub(crate) async fn stored_rows(
    backend: &Backend,
    bucket: &Bucket,
    strategy: Strategy,
    range: &Range,
    reach: Reach,
) -> Result<Result<Vec<Row>, FaultKind>> {
    if range.piece.is_none() {
        return Ok(Ok(Vec::new()));
    }
    let (mut copies, _) = copier_for(strategy).read(backend, bucket, &[range], reach).await?;
    let copy = copies.pop().unwrap_or(Err(FaultKind::Missing));
    let digest = range.digest;
    let decode = move || {
        let rows = copy?.into_rows()?;
        if Digest::of(&rows) == digest { Ok(rows) } else { Err(FaultKind::Damaged) }
    };
    Ok(backend.env.compute(decode).await)
}

pub(crate) struct Copies {
    backend: Backend,
    blocks: CopyCache<Block>,
    sections: CopyCache<Arc<Section>>,
}

impl Copies {
    pub fn new(backend: Backend, block_cache_bytes: u64) -> Self {
        let blocks = CopyCache::new(backend.env.clone(), block_cache_bytes);
        Self { blocks, sections: CopyCache::new(backend.env.clone(), SECTION_CACHE_BYTES), backend }
    }

    pub fn cache_counts(&self) -> CacheCounts {
        self.blocks.counts()
    }

    /// As [`Copier::read`], through the block cache.
    pub async fn read(
        &self,
        bucket: &Bucket,
        strategy: Strategy,
        ranges: &[&Range],
    ) -> Result<(Vec<Fetched>, u32)> {
        let key = |range: &Range| range.piece.map_or((0, 0), |piece| (piece.attempt, piece.number));
        let cached: Vec<_> = ranges.iter().map(|range| self.blocks.get(key(range))).collect();
        let absent: Vec<_> =
            ranges.iter().zip(&cached).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect();
        let (fetched, queries) =
            copier_for(strategy).read(&self.backend, bucket, &absent, Reach::Local).await?;
        for (range, copy) in absent.iter().zip(&fetched) {
            if let Ok(RangeCopy::Block(block)) = copy {
                self.blocks.insert(bucket, key(range), block.bytes().len(), || blocks::detached(block));
            }
        }
        let mut fetched = fetched.into_iter();
        let copies = cached.into_iter().map(|block| match block {
            Some(block) => Ok(RangeCopy::Block(block)),
            None => fetched.next().unwrap_or(Err(FaultKind::Missing)),
        });
        Ok((copies.collect(), queries))
    }

    /// A section, through the cache.
    pub async fn section(
        &self,
        bucket: &Bucket,
        name: &SectionRef,
    ) -> Result<Result<Arc<Section>, FaultKind>> {
        if let Some(section) = self.sections.get((name.attempt, name.number)) {
            return Ok(Ok(section));
        }
        let section = match self.fetch_section(bucket, name, Reach::Local).await? {
            Ok(section) => section,
            Err(fault) => return Ok(Err(fault)),
        };
        let bytes = section
            .ranges
            .iter()
            .map(|range| size_of::<Range>() + range.summary.len() + range.backfills.len())
            .sum();
        let section = Arc::new(section);
        self.sections.insert(bucket, (name.attempt, name.number), bytes, || Some(section.clone()));
        Ok(Ok(section))
    }

    /// A section, as the store has it now.
    pub async fn fetch_section(
        &self,
        bucket: &Bucket,
        name: &SectionRef,
        reach: Reach,
    ) -> Result<Result<Section, FaultKind>> {
        let query = Query::new(&bucket.splits_table(), partition(bucket, name.attempt, keys::SECTIONS_LANE));
        let query = Query { span: numbered(name.number, name.number), rows: 2, reach, ..query };
        let Some(row) = self.backend.scan(query).collect().await?.pop() else {
            return Ok(Err(FaultKind::Missing));
        };
        Ok(decode_section(&row.value, name.checksum))
    }

    pub async fn write_section(
        &self,
        bucket: &Bucket,
        attempt: i64,
        number: i64,
        section: &Section,
    ) -> Result<SectionRef> {
        let value = encode_section(section)?;
        let name = section.name(attempt, number, xxh3_64(&value));
        let row = Row { position: Position::at(number), value: value.into() };
        let rows = vec![(partition(bucket, attempt, keys::SECTIONS_LANE), vec![row])];
        self.backend.store.write(&bucket.splits_table(), WRITTEN, rows).await?;
        Ok(name)
    }

    pub async fn remove(&self, bucket: &Bucket, attempt: i64, lane: i32, span: &Span) -> Result<()> {
        Ok(self
            .backend
            .store
            .delete_span(&bucket.splits_table(), REMOVED, &partition(bucket, attempt, lane), span)
            .await?)
    }

    /// Empties the caches of one series, or of the whole namespace.
    pub fn forget(&self, namespace: &Namespace, series: Option<&str>) {
        self.blocks.forget(namespace, series);
        self.sections.forget(namespace, series);
    }

    pub async fn expire_forever(&self) {
        loop {
            self.backend.env.sleep(Duration::from_secs(60)).await;
            self.blocks.expire(CACHED_FOR);
            self.sections.expire(CACHED_FOR);
        }
    }
}

fn encode_section(section: &Section) -> Result<Vec<u8>> {
    zstd::bulk::compress(&section.to_bytes(), 1).map_err(|error| Error::new(ErrorKind::Internal, error))
}

fn decode_section(stored: &[u8], checksum: u64) -> Result<Section, FaultKind> {
    let whole = Some(stored).filter(|stored| xxh3_64(stored) == checksum);
    let bytes = whole.and_then(|stored| zstd::bulk::decompress(stored, MAX_SECTION_BYTES).ok());
    bytes.and_then(|bytes| Section::from_bytes(&bytes).ok()).ok_or(FaultKind::Damaged)
}
