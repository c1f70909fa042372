//! The contract's tests, run on the store in memory and on the real one that `UNSKEW_TEST_STORE` chooses.
//!
//! Tables are slow to make on Cassandra, so the cases share three, each in a partition of its own.

mod differential;
mod registers;
mod rows;
mod stamps;
mod tables;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use unskew_base::Env;

use crate::testing::{MemoryStore, TestStore, unique};
use crate::{Location, Order, Partition, Position, Query, Row, Scan, Shape, Span, Stamp, Store, Table};

const ORDERS: [Order; 2] = [Order::Ascending, Order::Descending];

/// What one case works on.
#[derive(Clone)]
pub struct Case {
    pub store: Arc<dyn Store>,
    /// Three handles on the same data, separate ones where the engine allows that.
    handles: Vec<Arc<dyn Store>>,
    pub rows: Table,
    blobs: Table,
    pub registers: Table,
    pub partition: Partition,
}

pub fn at(time: i64, id: impl AsRef<[u8]>) -> Position {
    Position::new(time, Bytes::copy_from_slice(id.as_ref()))
}

pub fn row(position: Position, value: impl AsRef<[u8]>) -> Row {
    Row { position, value: Bytes::copy_from_slice(value.as_ref()) }
}

/// A stamp `offset` microseconds after a moment in 2025.
pub fn stamp(offset: i64) -> Stamp {
    Stamp(1_750_000_000_000_000 + offset)
}

impl Case {
    pub async fn new(handles: Vec<Arc<dyn Store>>) -> Self {
        let [rows, blobs, registers] =
            [Shape::Rows, Shape::Blobs, Shape::Registers].map(|shape| Table::new(unique("contract"), shape));
        let store = handles[0].clone();
        for table in [&rows, &blobs, &registers] {
            store.create_table(table).await.unwrap();
        }
        Self { store, handles, rows, blobs, registers, partition: Partition::new("case", 0, 0) }
    }

    pub async fn write(&self, stamp: Stamp, rows: impl IntoIterator<Item = Row>) {
        let groups = vec![(self.partition.clone(), rows.into_iter().collect())];
        self.store.write(&self.rows, stamp, groups).await.unwrap();
    }

    pub async fn delete(&self, stamp: Stamp, positions: impl IntoIterator<Item = Position>) {
        let groups = vec![(self.partition.clone(), positions.into_iter().collect())];
        self.store.delete(&self.rows, stamp, groups).await.unwrap();
    }

    pub async fn delete_span(&self, stamp: Stamp, span: Span) {
        self.store.delete_span(&self.rows, stamp, &self.partition, &span).await.unwrap();
    }

    pub fn query(&self) -> Query {
        Query::new(&self.rows, self.partition.clone())
    }

    async fn scan(&self, query: Query) -> Vec<Row> {
        Scan::new(self.store.clone(), query).collect().await.unwrap()
    }

    pub async fn all(&self) -> Vec<Row> {
        self.scan(self.query()).await
    }

    /// Of the whole table, in the order of the partitions' keys.
    pub async fn last_rows(&self, limit: usize) -> Vec<(Partition, Row)> {
        let mut found = Vec::new();
        let mut after = None;
        loop {
            let page = self.store.last_rows(&self.rows, after.as_ref(), limit).await.unwrap();
            assert!(page.rows.len() <= limit);
            found.extend(page.rows);
            after = page.next;
            if after.is_none() {
                found.sort_by(|a, b| a.0.cmp(&b.0));
                return found;
            }
        }
    }

    async fn passes<F: Future<Output = ()>>(&self, name: &str, case: impl FnOnce(Self) -> F) -> bool {
        let own = Self { partition: Partition::new(name, -7, 3), ..self.clone() };
        AssertUnwindSafe(case(own).boxed_local()).catch_unwind().await.is_ok()
    }

    pub async fn finish(self, failed: &[&str]) {
        for table in [&self.rows, &self.blobs, &self.registers] {
            self.store.drop_table(table).await.unwrap();
        }
        assert!(failed.is_empty(), "these cases failed: {failed:#?}");
    }
}

/// Runs each case, and gives the names of those that failed.
macro_rules! failures {
    ($shared:expr, $($case:path),+ $(,)?) => {{
        let outcomes = [$((stringify!($case), $shared.passes(stringify!($case), $case).await)),+];
        outcomes.into_iter().filter(|(_, passed)| !passed).map(|(name, _)| name).collect::<Vec<_>>()
    }};
}

async fn run(shared: &Case) -> Vec<&'static str> {
    failures![
        shared,
        rows::order_is_by_time_then_by_the_bytes_of_the_id,
        rows::pages_end_by_rows_and_by_bytes,
        rows::the_largest_keys_and_values_fit_and_larger_ones_are_refused,
        rows::partitions_with_similar_keys_stay_apart,
        rows::a_peek_tells_of_the_two_greatest_rows_of_each_partition,
        rows::a_scan_and_a_walk_get_past_deleted_rows_spread_over_time,
        rows::a_scan_gets_past_deleted_rows_in_one_instant,
        stamps::the_greatest_stamp_wins_then_a_delete_then_the_greater_value,
        stamps::a_backfill_loses_to_earlier_and_later_changes,
        stamps::the_rows_of_one_write_can_each_have_their_own_stamp,
        stamps::a_delete_leaves_a_trace_where_nothing_was_stored,
        stamps::a_wide_span_delete_spares_newer_rows,
        stamps::a_row_tells_its_stamp,
        registers::a_register_changes_only_from_the_expected_version,
        registers::a_swap_changes_all_its_registers_or_none,
        registers::racing_increments_are_all_counted,
        registers::registers_are_read_and_deleted_by_span,
        tables::a_walk_lists_each_live_partition_once,
        tables::racing_creates_make_one_table_and_a_drop_removes_it,
        differential::random_changes_agree_with_a_plain_map,
    ]
}

#[tokio::test]
async fn the_memory_store_keeps_the_contract() {
    let store: Arc<dyn Store> = MemoryStore::new(&Env::system());
    let shared = Case::new(vec![store; 3]).await;
    let failed = run(&shared).await;
    shared.finish(&failed).await;
}

#[tokio::test]
async fn the_real_store_keeps_the_contract() {
    let real = TestStore::new().await;
    let handles = match real.location() {
        Location::Embedded(_) => vec![real.open().await; 3],
        Location::Cql(_) => futures::future::join_all([real.open(), real.open(), real.open()]).await,
    };
    let shared = Case::new(handles).await;
    let mut failed = run(&shared).await;
    if let Location::Cql(location) = real.location() {
        let faults = |case| crate::cql::tests::timeouts_and_failures_are_told_apart(case, location.clone());
        let replies =
            |case| crate::cql::tests::replies_of_other_servers_are_understood(case, location.clone());
        failed.extend(failures![shared, faults, replies]);
    }
    shared.finish(&failed).await;
}
