//! A copy of a namespace that seals has its wide past buckets as sealed blocks, and never as rows.
//!
//! They are packed before anything else is copied, while no server of the target knows of the namespace, so there is nobody
//! to wait for. A bucket's register is its checkpoint. One that the source has sealed is copied as it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use unskew_base::{RateLimiter, Result};
use unskew_catalog::{Backend, Definition, NamespaceEntry, STORE_VERSION_2};
use unskew_store::{Order, Partition, Position, Reach, Row};

use super::Role;
use crate::config::Config;
use crate::keys;
use crate::layout::{Bucket, Directory, RowScan};
use crate::namespace::{Namespace, Strategy};
use crate::split::{
    Attempt, Copies, Destination, Digest, Manifest, Reason, Section, Split, backfills_among, copier_for,
    lost, registry,
};
use crate::splitter::{Cutter, Planned, pack_sealed};

/// Few enough for an even load under a throttle.
const ROUND_ROWS: usize = 1_000;

/// Packs the wide buckets of one namespace.
pub struct WideBuckets<'a> {
    source: &'a Backend,
    target: &'a Backend,
    original: Arc<Namespace>,
    copy: Arc<Namespace>,
    pace: RateLimiter,
    directory: Directory,
    copies: Copies,
}

/// What the rest of the copy leaves out, in the source and in the target.
#[derive(Default)]
pub struct Packed {
    /// By series and start.
    buckets: BTreeSet<(Arc<str>, i64)>,
    /// Those of both sides, by series.
    attempts: BTreeSet<(Arc<str>, i64)>,
}

impl Packed {
    pub fn has_partition(&self, role: Role, partition: &Partition) -> bool {
        let key = (partition.key.clone(), partition.bucket);
        match role {
            Role::Events => partition.lane >= 0 && self.buckets.contains(&key),
            Role::Copies => partition.lane >= keys::SECTIONS_LANE && self.attempts.contains(&key),
            _ => false,
        }
    }

    pub fn has_row(&self, role: Role, Position { time, id }: &Position) -> bool {
        role == Role::Registry && self.buckets.contains(&(String::from_utf8_lossy(id).into(), *time))
    }
}

impl<'a> WideBuckets<'a> {
    /// `None` unless the namespace seals. `pace` counts the rows that are read from the source.
    pub fn of(
        (source, original): (&'a Backend, &NamespaceEntry),
        (target, copy): (&'a Backend, &NamespaceEntry),
        pace: RateLimiter,
    ) -> Result<Option<Self>> {
        let original = Arc::new(Namespace::parse(original)?);
        let seals = original.settings.seals() && target.store_version() >= STORE_VERSION_2;
        let copy = Namespace::parse(copy)?.into();
        let directory = Directory::new(source.clone());
        let copies = Copies::new(target.clone(), 0);
        Ok(seals.then_some(Self { source, target, original, copy, pace, directory, copies }))
    }

    /// A partition of events that is larger is wide.
    pub fn wide_bytes(&self) -> u64 {
        self.original.settings.threshold_bytes
    }

    /// Packs the bucket of this partition of events, unless it is live, sealed, meant to keep its rows, or done.
    pub async fn pack(&self, partition: &Partition) -> Result<()> {
        let Some((from, split)) = self.source_bucket(&partition.key, partition.bucket).await? else {
            return Ok(());
        };
        let to = self.target_bucket(&from);
        if from.end + self.original.settings.live_lag > self.source.env.now()
            || split.has_sealed()
            || split.dropped
            || split.paused
            || split.keeps_rows
            || registry::get(self.target, &to).await?.is_some()
        {
            return Ok(());
        }
        self.target.store.create_table(&to.splits_table()).await?;
        // Above those of the source, so that its amendments and requests do not count.
        let draft = Manifest { generation: split.generation + 1, upto: to.end, ..Manifest::default() };
        let attempt = Attempt { id: attempt_for(&self.copy, &to.series, to.start), lanes: 0, kept: None };
        let mut packer = Packer {
            wide: self,
            from: &from,
            to: &to,
            draft,
            attempt,
            ranges: Section::default(),
            pieces: 0,
        };
        packer.pack_all().await?;
        let row_epoch = split.row_epoch + 1;
        let sealed = Split {
            generation: packer.draft.generation,
            upto: to.end,
            published: Some(packer.draft),
            attempts: vec![packer.attempt],
            row_epoch,
            oldest_row_epoch: row_epoch,
            changed_at: Some(self.target.env.now()),
            ..Split::new(&to, Reason::Imported)
        };
        self.target.registers.insert(&registry::key(&to), &sealed).await.map(drop)
    }

    /// What this run or an earlier one has packed.
    pub async fn packed(&self) -> Result<Packed> {
        let mut packed = Packed::default();
        for Pair { from, split, attempt, .. } in self.pairs().await? {
            let attempts = split.attempts.iter().map(|attempt| attempt.id).chain([attempt]);
            packed.attempts.extend(attempts.map(|attempt| (from.series.clone(), attempt)));
            packed.buckets.insert((from.series, from.start));
        }
        Ok(packed)
    }

    /// Reads the source's rows again. Returns their number and size, or a series whose rows are others now.
    pub async fn check(&self) -> Result<Result<(u64, u64), Arc<str>>> {
        let mut total = Digest::default();
        for Pair { from, manifest, .. } in self.pairs().await? {
            let to = self.target_bucket(&from);
            let mut expected = Digest::default();
            for name in &manifest.sections {
                let section = self.copies.fetch_section(&to, name, Reach::Everywhere).await?;
                let section = section.map_err(|fault| lost(&to, &name.bounds.span(), fault))?;
                section.ranges.iter().for_each(|range| expected.add(range.digest));
            }
            let mut found = Digest::default();
            let mut scan =
                RowScan::new(self.source, &from, from.span(), Order::Descending, Reach::Everywhere);
            while let Some(rows) = self.next_rows(&mut scan).await? {
                found.add(Digest::of(&rows));
            }
            if found != expected {
                return Ok(Err(from.series));
            }
            total.add(found);
        }
        Ok(Ok((total.events, total.bytes)))
    }

    async fn pairs(&self) -> Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        let mut registered = registry::Walk::new(self.target, &self.copy);
        while let Some((series, start, Split { published, attempts, .. })) = registered.next().await? {
            let attempt = attempt_for(&self.copy, &series, start);
            if let Some(manifest) = published.filter(|_| attempts.iter().any(|own| own.id == attempt))
                && let Some((from, split)) = self.source_bucket(&series, start).await?
            {
                pairs.push(Pair { from, split, manifest, attempt });
            }
        }
        Ok(pairs)
    }

    async fn source_bucket(&self, series: &Arc<str>, start: i64) -> Result<Option<(Bucket, Split)>> {
        let found = self.directory.find(&self.original, series, start).await?;
        let Some(bucket) = found else { return Ok(None) };
        let split = registry::get(self.source, &bucket).await?.unwrap_or_default();
        Ok(Some((split.rows_of(&bucket), split)))
    }

    fn target_bucket(&self, from: &Bucket) -> Bucket {
        let salt = self.original.id ^ self.copy.id;
        Bucket { namespace: self.copy.clone(), group: from.group ^ salt, ..from.clone() }
    }

    async fn next_rows(&self, scan: &mut RowScan) -> Result<Option<Vec<Row>>> {
        if scan.is_done() {
            return Ok(None);
        }
        let rows = scan.next(ROUND_ROWS).await?;
        self.pace.wait(rows.len()).await;
        Ok(Some(rows))
    }
}

/// A bucket of the source with its register, and what the target has for it.
struct Pair {
    from: Bucket,
    split: Split,
    manifest: Manifest,
    attempt: i64,
}

/// It is the same in every run, so a bucket that was left half packed gets the same blocks under the same keys.
fn attempt_for(copy: &Namespace, series: &str, start: i64) -> i64 {
    (keys::bucket_hash(copy.id, series, start) >> 1) as i64
}

struct Packer<'a> {
    wide: &'a WideBuckets<'a>,
    from: &'a Bucket,
    to: &'a Bucket,
    draft: Manifest,
    attempt: Attempt,
    /// Those that no section has yet.
    ranges: Section,
    pieces: i64,
}

impl Packer<'_> {
    async fn pack_all(&mut self) -> Result<()> {
        let span = self.from.span();
        let mut cutter = Cutter::new(span.clone(), Config::default().block_bytes);
        let mut scan = RowScan::new(self.wide.source, self.from, span, Order::Ascending, Reach::Everywhere);
        while let Some(rows) = self.wide.next_rows(&mut scan).await? {
            for planned in rows.into_iter().filter_map(|row| cutter.push(row)).collect::<Vec<_>>() {
                self.pack(planned).await?;
            }
        }
        for planned in cutter.finish() {
            self.pack(planned).await?;
        }
        Ok(())
    }

    async fn pack(&mut self, planned: Planned) -> Result<()> {
        let WideBuckets { source, target, copies, .. } = self.wide;
        let settings = &self.to.namespace.settings;
        let copier = copier_for(Strategy::Blocks);
        let pending = self.ranges.ranges.iter().filter_map(|range| range.piece).map(|piece| piece.bytes);
        let filled = (self.draft.bytes_after() + pending.sum::<u64>()) / copier.lane_bytes(settings);
        let lane = (filled % u64::from(copier.most_lanes(settings))) as u32;
        self.attempt.lanes = self.attempt.lanes.max(lane + 1);
        let destination = Destination { attempt: self.attempt.id, lane: lane as i32, number: self.pieces };
        self.pieces += 1;
        let backfills = backfills_among(source, self.from, &planned.rows).await?;
        let range = pack_sealed(target, self.to, destination, planned, backfills).await?;
        let is_last = range.span().end == self.to.span().end;
        self.ranges.ranges.push(range);
        if is_last || self.ranges.ranges.len() >= Config::default().section_ranges {
            let number = self.draft.sections.len() as i64;
            let section = std::mem::take(&mut self.ranges);
            self.draft.sections.push(copies.write_section(self.to, self.attempt.id, number, &section).await?);
        }
        Ok(())
    }
}
