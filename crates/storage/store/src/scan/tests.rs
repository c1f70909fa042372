use std::future::ready;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use unskew_base::Env;

use super::*;
use crate::testing::{Call, Intercepted, MemoryStore, Verdict};
use crate::{Partition, Shape, Stamp, Table};

const ORDERS: [Order; 2] = [Order::Ascending, Order::Descending];

async fn filled(positions: &[Position], order: Order) -> (Arc<dyn Store>, Query, Vec<Row>) {
    let store = MemoryStore::new(&Env::simulated(0));
    let table = Table::new("t", Shape::Rows);
    let partition = Partition::new("p", 0, 0);
    let row = |position: &Position| Row { position: position.clone(), value: "v".into() };
    let mut rows: Vec<_> = positions.iter().map(row).collect();
    store.create_table(&table).await.unwrap();
    store.write(&table, Stamp(1), vec![(partition.clone(), rows.clone())]).await.unwrap();
    rows.sort_by(|a, b| order.compare(&a.position, &b.position));
    (store, Query { order, rows: 7, ..Query::new(&table, partition) }, rows)
}

#[tokio::test]
async fn a_failing_span_is_divided_and_never_tried_again() {
    let prefix = "a long prefix that all the ids share \0\u{ff}".repeat(4);
    let spread: Vec<_> = (-100..100).map(|time| Position::at(time * 1_000)).collect();
    let instant: Vec<_> = (0..200).map(|id| Position::new(5, format!("{prefix}{id}"))).collect();
    for (positions, order) in [&spread, &instant].into_iter().flat_map(|all| ORDERS.map(|order| (all, order)))
    {
        let (store, query, expected) = filled(positions, order).await;
        let dead = positions.clone();
        let failed = parking_lot::Mutex::new(Vec::new());
        let store = Intercepted::new(store, move |call: Call| {
            let span = call.span.unwrap();
            assert!(!failed.lock().iter().any(|wide| span.covers(wide)));
            let fails = dead.iter().filter(|position| span.contains(position)).count() > 20;
            failed.lock().extend(fails.then_some(span));
            ready(if fails { Verdict::tombstones() } else { Verdict::Pass })
        });
        let mut scan = Scan::new(store, query);
        let mut rows = Vec::new();
        while let Some(page) = scan.next().await.unwrap() {
            rows.extend(page);
            let unread = |row: &&Row| scan.rest().is_some_and(|rest| rest.contains(&row.position));
            assert_eq!(expected.iter().filter(unread).count(), expected.len() - rows.len());
        }
        assert_eq!(rows, expected);
        assert!(scan.met_tombstones() && scan.rest().is_none());
    }
}

#[tokio::test]
async fn a_replica_that_fails_every_read_gives_an_error() {
    for order in ORDERS {
        let (store, query, _) = filled(&[], order).await;
        let mut scan = Scan::new(Intercepted::new(store, |_| ready(Verdict::tombstones())), query);
        assert!(
            matches!(scan.next().await, Err(StoreError::Tombstones(cause)) if cause.contains("\"p\" in t"))
        );
        assert!(scan.queries() <= MAX_FAILURES_IN_A_ROW);
        assert_eq!(scan.rest(), Some(Span::ALL));
    }
}

#[tokio::test(start_paused = true)]
async fn short_pages_empty_pages_and_dropped_calls_lose_nothing() {
    let positions: Vec<_> = (0..50).map(Position::at).collect();
    let (store, query, expected) = filled(&positions, Order::Descending).await;
    let calls = AtomicU32::new(0);
    let store = Intercepted::new(store, move |_| {
        ready(match calls.fetch_add(1, Ordering::Relaxed) % 3 {
            0 => Verdict::EmptyPage,
            1 => Verdict::Shorten(2),
            _ => Verdict::HoldReply(Box::pin(std::future::pending())),
        })
    });
    let mut scan = Scan::new(store, query);
    let mut rows = Vec::new();
    while scan.rest().is_some() {
        if let Ok(page) = tokio::time::timeout(Duration::from_secs(1), scan.next()).await {
            rows.extend(page.unwrap().unwrap());
        }
    }
    assert_eq!(rows, expected);
}
