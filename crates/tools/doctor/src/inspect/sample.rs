//! Walks a table's ring from a random token, until it is round or the time is up.
//!
//! A page of keys shows the narrow partitions whole. One that fills a page is then counted on its own.
//!
//! Tombstones are never returned, and a warning or a failure speaks of a whole read. So the partition is found by
//! reading fewer tokens, until one is left. Only a live row tells that partition's key, and a read may fail before it
//! reaches one. Then the partition is read in slices of its first clustering column.

use anyhow::{Result, bail};
use unskew_base::{Env, Instant};
use unskew_transfer::migrate::Role;

use super::axis::Axis;
use super::cursor::{Cursor, Span, length};
use super::reader::{Page, ReadError, Reader, TombstoneWarning};
use super::{PartitionReport, Settings, Source, TableReport};

/// No key has the least token.
const RING: Span = i64::MIN + 1..=i64::MAX;
const PAGE_ROWS: u64 = 1_000;
/// A database that times out on ever narrower reads is overloaded, and is left alone.
const MAX_TIMEOUTS_IN_A_ROW: u32 = 3;

pub struct Sampler<'a> {
    reader: Reader<'a>,
    settings: Settings,
    env: &'a Env,
    report: &'a mut TableReport,
    deadline: Instant,
    timeouts_in_a_row: u32,
    has_failed_read: bool,
    has_lost_warning: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(reader: Reader<'a>, settings: Settings, env: &'a Env, report: &'a mut TableReport) -> Self {
        let deadline = env.instant() + settings.time;
        Self {
            reader,
            settings,
            env,
            report,
            deadline,
            timeouts_in_a_row: 0,
            has_failed_read: false,
            has_lost_warning: false,
        }
    }

    pub async fn run(mut self) -> Result<()> {
        let start = (self.env.random() as i64).max(*RING.start());
        let mut tokens = 0;
        for arc in [start..=*RING.end(), *RING.start()..=start - 1] {
            self.walk(&arc, &mut tokens).await?;
        }
        for node in self.reader.unreachable_nodes().iter().filter(|_| tokens > 0) {
            let problem =
                format!("no connection to {node}, so its tombstones show only where they fail a read");
            self.report.problems.push(problem);
        }
        if self.has_lost_warning {
            let problem =
                "the database warned of tombstones, and the search for their partition was cut short";
            self.report.problems.push(problem.into());
        }
        if self.has_failed_read && !self.report.partitions.iter().any(|partition| partition.reads_fail) {
            let problem = "a scan failed on tombstones, of several partitions or of one that a longer --time would find";
            self.report.problems.push(problem.into());
        }
        Ok(())
    }

    /// Adds the number of tokens that it has read to `tokens`.
    async fn walk(&mut self, arc: &Span, tokens: &mut i128) -> Result<()> {
        let mut cursor = Cursor::new(arc);
        while let Some(span) = cursor.span().filter(|_| self.has_time(&cursor)) {
            let span = self.reader.on_one_node(&span);
            if let Some(last) = self.step(&span, &mut cursor).await? {
                cursor.pass(last);
                *tokens += length(&(*span.start()..=last));
                self.report.sampled_share = *tokens as f64 / length(&RING) as f64;
            }
        }
        Ok(())
    }

    /// The search for a partition that fails reads may run over.
    fn has_time(&self, cursor: &Cursor) -> bool {
        self.env.instant() < self.deadline + self.settings.time / 2 * u32::from(cursor.is_narrowed())
    }

    /// Reads from the start of `span`, and returns the last token that is done with.
    async fn step(&mut self, span: &Span, cursor: &mut Cursor) -> Result<Option<i64>> {
        let read = self.reader.first_rows(span, PAGE_ROWS).await;
        let is_timeout = matches!(read, Err(ReadError::TimedOut));
        self.timeouts_in_a_row = if is_timeout { self.timeouts_in_a_row + 1 } else { 0 };
        self.has_failed_read |= matches!(read, Err(ReadError::Tombstones));
        match read {
            Ok(page) => return self.take_page(span, page).await.map(Some),
            Err(ReadError::Other(error)) => return Err(error),
            Err(_) if self.timeouts_in_a_row >= MAX_TIMEOUTS_IN_A_ROW => bail!("reads time out"),
            Err(_) if length(span) > 1 => cursor.narrow(span),
            Err(_) => {
                self.measure(*span.start()).await?;
                cursor.widen();
                return Ok(Some(*span.end()));
            }
        }
        Ok(None)
    }

    /// The last partition of a full page may have more rows. It is left to the next page, unless it is the only one.
    async fn take_page(&mut self, span: &Span, mut page: Page) -> Result<i64> {
        let cut_short = page.partitions.last().filter(|_| page.rows() >= PAGE_ROWS).map(|last| last.token);
        page.partitions.retain(|partition| Some(partition.token) != cut_short);
        let last = cut_short.map_or(*span.end(), |token| token - 1);
        if let Some(warning) = page.warning {
            self.find_tombstones(*span.start()..=last, warning).await;
        }
        let wide = cut_short.filter(|_| page.partitions.is_empty());
        self.add_narrow_partitions(page);
        match wide {
            Some(token) => self.measure(token).await.map(|()| token),
            None => Ok(last),
        }
    }

    fn add_narrow_partitions(&mut self, page: Page) {
        self.report.sampled_partitions += page.partitions.len() as u64;
        self.report.sampled_rows += page.rows();
        let threshold = self.report.threshold(PartitionReport::width, self.settings.top).max(1);
        for found in page.partitions.into_iter().filter(|found| found.rows > threshold) {
            self.report.add(whole_partition(found.token, found.key, found.rows), self.settings.top);
        }
    }

    /// Reads ever smaller parts of `tokens`, which fit in a page, for as long as the database warns of them. A read
    /// that fails ends that, since the database may be overloaded.
    async fn find_tombstones(&mut self, tokens: Span, warning: TombstoneWarning) {
        let mut suspects = parts(&tokens, warning);
        while let Some(span) = suspects.pop() {
            let Some(mut page) = self.search(&span).await else {
                self.has_lost_warning = true;
                return;
            };
            let threshold = self.report.threshold(PartitionReport::tombstone_weight, self.settings.top);
            let Some(warning) = page.warning.filter(|warning| warning.tombstones > threshold) else {
                continue;
            };
            if length(&span) > 1 {
                suspects.extend(parts(&span, warning));
                continue;
            }
            let key = page.partitions.first_mut().map(|found| std::mem::take(&mut found.key));
            let partition = whole_partition(*span.start(), key.unwrap_or_default(), page.rows());
            self.report
                .add(PartitionReport { tombstones: warning.tombstones, ..partition }, self.settings.top);
        }
    }

    /// It may run over, as the search for a partition that fails reads may.
    async fn search(&self, span: &Span) -> Option<Page> {
        if self.env.instant() >= self.deadline + self.settings.time / 2 {
            return None;
        }
        self.reader.first_rows(span, PAGE_ROWS).await.ok()
    }

    /// Counts one partition, for up to half of the table's time.
    async fn measure(&mut self, token: i64) -> Result<()> {
        let deadline = self.env.instant() + self.settings.time / 2;
        let mut partition = whole_partition(token, Vec::new(), 0);
        match self.count(token, "", deadline, &mut partition).await {
            Ok(()) => {
                let row_bytes = self.reader.row_bytes(token).await;
                partition.bytes = row_bytes.zip(partition.rows).map(|(bytes, rows)| bytes * rows);
            }
            Err(ReadError::Tombstones) => partition = self.count_in_slices(token, deadline, partition).await,
            Err(ReadError::TimedOut) => {
                partition.all_rows_counted = false;
                self.report
                    .problems
                    .push(format!("a read of the partition with the token {token} timed out"));
            }
            Err(ReadError::Other(error)) => return Err(error),
        }
        self.report.sampled_partitions += u64::from(!partition.key.is_empty());
        self.report.sampled_rows += partition.rows.unwrap_or(0);
        self.report.add(partition, self.settings.top);
        Ok(())
    }

    /// Counts a partition whose read failed. `head` is what that read had found.
    async fn count_in_slices(&self, token: i64, deadline: Instant, head: PartitionReport) -> PartitionReport {
        let mut partition = PartitionReport { reads_fail: true, ..whole_partition(token, head.key, 0) };
        let first = self.reader.schema.columns.iter().find(|column| column.role == Role::Clustering);
        let axis = first.and_then(Axis::of);
        let mut is_done = axis.is_some();
        if let Some(axis) = &axis {
            for part in axis.first_parts() {
                is_done = is_done && self.count_along(axis, &part, token, deadline, &mut partition).await;
            }
        }
        partition.all_rows_counted &= is_done;
        partition.rows = partition.rows.max(head.rows);
        if partition.key.is_empty()
            && !partition.all_rows_counted
            && let Ok(mut page) = self.reader.first_rows(&(token..=token), 1).await
        {
            partition.key = page.partitions.pop().map(|found| found.key).unwrap_or_default();
        }
        partition
    }

    /// Tells whether it reached the end of `part`.
    async fn count_along(
        &self,
        axis: &Axis,
        part: &Span,
        token: i64,
        deadline: Instant,
        total: &mut PartitionReport,
    ) -> bool {
        let mut cursor = Cursor::new(part);
        while let Some(span) = cursor.span().filter(|_| self.env.instant() < deadline) {
            let before = (total.rows, total.tombstones);
            match self.count(token, &axis.filter(&span), deadline, total).await {
                Ok(()) => cursor.pass(*span.end()),
                Err(ReadError::Tombstones) if length(&span) > 1 => {
                    (total.rows, total.tombstones) = before;
                    cursor.narrow(&span);
                }
                Err(ReadError::Tombstones) => {
                    total.all_rows_counted = false;
                    cursor.pass(*span.end());
                    cursor.widen();
                }
                // A guardrail may forbid filtering.
                Err(_) => return false,
            }
        }
        cursor.span().is_none()
    }

    /// Adds the rows and the tombstones that pass `filter` to `total`.
    async fn count(
        &self,
        token: i64,
        filter: &str,
        deadline: Instant,
        total: &mut PartitionReport,
    ) -> Result<(), ReadError> {
        let mut from = None;
        loop {
            let mut page = self.reader.page(token, filter, from).await?;
            total.rows = Some(total.rows.unwrap_or(0) + page.rows());
            total.tombstones += page.tombstones();
            if let Some(found) = page.partitions.pop() {
                total.key = found.key;
            }
            from = page.next;
            if from.is_none() || self.env.instant() >= deadline {
                total.all_rows_counted &= from.is_none();
                return Ok(());
            }
        }
    }
}

fn whole_partition(token: i64, key: Vec<String>, rows: u64) -> PartitionReport {
    let blank = PartitionReport::new(Source::Sample);
    PartitionReport { token: Some(token), key, rows: Some(rows), all_rows_counted: true, ..blank }
}

/// The last partition that the read of `tokens` met, and the two halves of what lies before it.
fn parts(tokens: &Span, warning: TombstoneWarning) -> Vec<Span> {
    if tokens.is_empty() {
        return Vec::new();
    }
    let first = *tokens.start();
    let last = warning.last_token.filter(|token| tokens.contains(token)).unwrap_or(*tokens.end());
    let middle = first + (last.abs_diff(first) / 2) as i64;
    [first..=middle - 1, middle..=last - 1, last..=last].into_iter().filter(|part| !part.is_empty()).collect()
}
