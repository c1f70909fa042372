//! Turns each change into one atomic batch, so that the greatest stamp wins.
//!
//! fjall keeps whatever arrived last, so a write would have to look for a newer row or trace first. Nearly none
//! does: the engine remembers the greatest stamp in each stripe of partitions, and a write above it has nothing to
//! lose to. After a restart every stripe starts at the greatest stamp of all, which is stored.

use std::collections::VecDeque;
use std::path::Path;

use fjall::{Keyspace, OwnedWriteBatch, Slice};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::change::{Change, Group, Swapped};
use super::disk::{Disk, Space};
use super::journal::Synced;
use super::layout::{self, MARK_KEY, NEXT_TABLE_KEY, RangeTombstone, TABLE_PREFIX, TableId};
use super::sweep::Sweep;
use crate::{Expect, Position, Shape, Span, Stamp, Table, Version};

const STRIPES: usize = 1 << 14;

pub enum Outcome {
    Done,
    Conflict,
    /// Done once the sweep with this number is.
    Sweeping(u64),
}

pub struct Applier {
    /// It is dropped first, while `disk` still locks the folder.
    pub synced: Synced,
    pub disk: Disk,
    pub greatest: i64,
    marks: Vec<i64>,
    pub sweeps: VecDeque<Sweep>,
    next_sweep: u64,
    /// How many keys each [`Space`] has lost since the last look at what that frees.
    pub removed: [u64; 4],
}

fn stripe(prefix: &[u8]) -> usize {
    xxh3_64(prefix) as usize % STRIPES
}

fn stored_stamp(keyspace: &Keyspace, key: &[u8]) -> fjall::Result<Option<i64>> {
    keyspace.get(key)?.map(|value| Ok(layout::split_value(&value)?.0)).transpose()
}

impl Applier {
    pub fn open(folder: &Path) -> fjall::Result<Self> {
        let (disk, end) = Disk::open(folder)?;
        let synced = Synced::new(folder, end);
        let greatest = disk.number(MARK_KEY)?.map_or(i64::MIN, i64::from_be_bytes);
        let sweeps = Sweep::load(&disk)?;
        let next_sweep = sweeps.last().map_or(0, |sweep| sweep.number + 1);
        let marks = vec![greatest; STRIPES];
        Ok(Self { synced, disk, greatest, marks, sweeps: sweeps.into(), next_sweep, removed: [0; 4] })
    }

    /// Makes the change visible. It is not yet synced.
    pub fn apply(&mut self, table: &Table, change: Change) -> fjall::Result<Outcome> {
        let mut batch = self.disk.batch();
        let rows = self.disk.space(Space::of(table)).clone();
        self.removed[Space::of(table) as usize] += change.removals();
        let outcome = match change {
            Change::CreateTable => self.create_table(&mut batch, table),
            Change::DropTable => self.drop_table(&mut batch, table),
            Change::Write(stamps, groups) => self.write(&mut batch, &rows, stamps, groups),
            Change::Delete(stamp, groups) => self.delete(&mut batch, &rows, stamp, groups),
            Change::DeleteSpan { stamp, prefix, span } => {
                self.delete_span(&mut batch, table, stamp, &prefix, &span)
            }
            Change::Swap(swaps) => swap(&mut batch, &rows, &[], swaps),
            Change::SwapAcross(checks, swaps) => swap(&mut batch, &rows, &checks, swaps),
        }?;
        self.commit(batch)?;
        Ok(outcome)
    }

    /// Gives the next sweep its turn, and returns its number if that finished it.
    pub fn sweep(&mut self) -> fjall::Result<Option<u64>> {
        let Some(mut sweep) = self.sweeps.pop_front() else { return Ok(None) };
        let mut batch = self.disk.batch();
        let more = sweep.step(&self.disk, &mut batch, &mut self.removed)?;
        self.commit(batch)?;
        if !more {
            return Ok(Some(sweep.number));
        }
        self.sweeps.push_back(sweep);
        Ok(None)
    }

    /// Makes a write that changes nothing.
    pub fn touch(&mut self) -> fjall::Result<()> {
        let mut batch = self.disk.batch();
        batch.insert(&self.disk.meta, layout::FORMAT_KEY, layout::FORMAT.to_be_bytes());
        self.commit(batch)
    }

    fn commit(&mut self, batch: OwnedWriteBatch) -> fjall::Result<()> {
        if !batch.is_empty() {
            self.synced.note_write(self.disk.database.seqno());
        }
        batch.commit()
    }

    fn create_table(&self, batch: &mut OwnedWriteBatch, table: &Table) -> fjall::Result<Outcome> {
        if self.disk.tables.id(table).is_err() {
            let id = self.disk.number(NEXT_TABLE_KEY)?.map_or(0, TableId::from_be_bytes);
            let next = id.checked_add(1).ok_or_else(|| std::io::Error::other("the table ids are used up"))?;
            batch.insert(&self.disk.meta, NEXT_TABLE_KEY, next.to_be_bytes());
            batch.insert(&self.disk.meta, [TABLE_PREFIX, table.name.as_bytes()].concat(), id.to_be_bytes());
            self.disk.tables.insert(table.name.clone(), id);
        }
        Ok(Outcome::Done)
    }

    /// Nobody can name the table's id again, so the caller need not wait for the sweeps.
    fn drop_table(&mut self, batch: &mut OwnedWriteBatch, table: &Table) -> fjall::Result<Outcome> {
        if let Some(id) = self.disk.tables.remove(&table.name) {
            batch.remove(&self.disk.meta, [TABLE_PREFIX, table.name.as_bytes()].concat());
            for space in Space::ALL {
                self.start_sweep(batch, space, RangeTombstone::of_table(id))?;
            }
        }
        Ok(Outcome::Done)
    }

    fn write(
        &mut self,
        batch: &mut OwnedWriteBatch,
        rows: &Keyspace,
        (least, greatest): (Stamp, Stamp),
        groups: Vec<Group<(Slice, Slice)>>,
    ) -> fjall::Result<Outcome> {
        let stripes: Vec<_> = groups.iter().map(|group| stripe(&group.prefix)).collect();
        for (group, stripe) in groups.into_iter().zip(&stripes) {
            let blind = least.0 > self.marks[*stripe];
            let spans = if blind { Vec::new() } else { self.deleted_spans(&group.prefix, group.earliest)? };
            for (key, value) in group.items {
                let (stamp, _) = layout::split_value(&value)?;
                let hidden = spans.iter().any(|(_, span)| span.hides(&key, stamp));
                if blind || (!hidden && self.wins(rows, &key, &value)?) {
                    batch.insert(rows, key, value);
                }
            }
        }
        self.raise(batch, stripes, greatest);
        Ok(Outcome::Done)
    }

    fn wins(&self, rows: &Keyspace, key: &[u8], value: &[u8]) -> fjall::Result<bool> {
        let new = layout::split_value(value)?;
        match rows.get(key)? {
            // A stored row has already beaten every trace.
            Some(held) => Ok(new > layout::split_value(&held)?),
            None => Ok(Some(new.0) > stored_stamp(self.disk.space(Space::DeletedRows), key)?),
        }
    }

    fn delete(
        &mut self,
        batch: &mut OwnedWriteBatch,
        rows: &Keyspace,
        stamp: Stamp,
        groups: Vec<Group<Slice>>,
    ) -> fjall::Result<Outcome> {
        let stripes: Vec<_> = groups.iter().map(|group| stripe(&group.prefix)).collect();
        let traces = self.disk.space(Space::DeletedRows);
        for (group, stripe) in groups.into_iter().zip(&stripes) {
            let blind = stamp.0 > self.marks[*stripe];
            for key in group.items {
                if blind || stored_stamp(rows, &key)?.max(stored_stamp(traces, &key)?) <= Some(stamp.0) {
                    batch.insert(traces, key.clone(), stamp.0.to_be_bytes());
                    batch.remove(rows, key);
                }
            }
        }
        self.raise(batch, stripes, stamp);
        Ok(Outcome::Done)
    }

    fn delete_span(
        &mut self,
        batch: &mut OwnedWriteBatch,
        table: &Table,
        stamp: Stamp,
        prefix: &[u8],
        span: &Span,
    ) -> fjall::Result<Outcome> {
        if table.shape == Shape::Registers {
            return self.start_sweep(batch, Space::Rows, RangeTombstone::of_span(prefix, span, i64::MAX));
        }
        let tombstone = RangeTombstone::of_span(prefix, span, stamp.0);
        let traces = self.disk.space(Space::DeletedSpans);
        let known = self.deleted_spans(prefix, span.start.time)?;
        if !known.iter().any(|(_, other)| other.covers(&tombstone)) {
            for (key, _) in known.into_iter().filter(|(_, other)| tombstone.covers(other)) {
                batch.remove(traces, key);
            }
            let trace = tombstone.encode();
            let name = Position::new(span.end.time, xxh3_128(&trace).to_be_bytes().to_vec());
            batch.insert(traces, layout::row_key(prefix, &name), trace);
        }
        self.raise(batch, [stripe(prefix)], stamp);
        self.start_sweep(batch, Space::DeletedRows, tombstone.clone())?;
        self.start_sweep(batch, Space::of(table), tombstone)
    }

    /// The traces of a partition's deleted spans that end at `time` or later, with their keys.
    fn deleted_spans(&self, prefix: &[u8], time: i64) -> fjall::Result<Vec<(Slice, RangeTombstone)>> {
        let range = layout::row_key(prefix, &Position::at(time))..layout::prefix_end(prefix);
        let decode = |entry: fjall::Guard| {
            let (key, value) = entry.into_inner()?;
            Ok((key, RangeTombstone::decode(&value)?))
        };
        self.disk.space(Space::DeletedSpans).range(range).map(decode).collect()
    }

    fn start_sweep(
        &mut self,
        batch: &mut OwnedWriteBatch,
        space: Space,
        tombstone: RangeTombstone,
    ) -> fjall::Result<Outcome> {
        let number = self.next_sweep;
        self.next_sweep += 1;
        let mut sweep = Sweep::new(number, space, tombstone);
        if !sweep.step(&self.disk, batch, &mut self.removed)? {
            return Ok(Outcome::Done);
        }
        self.sweeps.push_back(sweep);
        Ok(Outcome::Sweeping(number))
    }

    fn raise(&mut self, batch: &mut OwnedWriteBatch, stripes: impl IntoIterator<Item = usize>, stamp: Stamp) {
        for stripe in stripes {
            self.marks[stripe] = self.marks[stripe].max(stamp.0);
        }
        if stamp.0 > self.greatest {
            self.greatest = stamp.0;
            batch.insert(&self.disk.meta, MARK_KEY, stamp.0.to_be_bytes());
        }
    }
}

fn swap(
    batch: &mut OwnedWriteBatch,
    rows: &Keyspace,
    checks: &[Swapped],
    swaps: Vec<Swapped>,
) -> fjall::Result<Outcome> {
    for (key, expected, _) in
        checks.iter().chain(&swaps).filter(|(_, expected, _)| *expected != Expect::Anything)
    {
        if !expected.is_met_by(stored_stamp(rows, key)?.map(Version)) {
            return Ok(Outcome::Conflict);
        }
    }
    for (key, _, value) in swaps {
        match value {
            Some(value) => batch.insert(rows, key, value),
            None => batch.remove(rows, key),
        }
    }
    Ok(Outcome::Done)
}
