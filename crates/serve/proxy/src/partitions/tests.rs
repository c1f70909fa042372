use unskew_cql::{Native, Type};

use super::*;
use crate::statements::{Column, TableId};

const ORDERS: [Measure; Measure::ORDERS] = [
    Measure::Reads,
    Measure::Writes,
    Measure::Bytes,
    Measure::Rows,
    Measure::Micros,
    Measure::TombstoneWarnings,
    Measure::Failures,
];

struct Fixture(Sketch, Arc<Table>);

impl Fixture {
    fn new() -> Self {
        let key = vec![Column { name: "k".into(), kind: Type::Native(Native::Text), is_descending: false }];
        let table = Table { id: TableId::new("a", "m"), key, clustering: vec![], statics: vec![] };
        Self(Sketch::new(Env::simulated(0)), table.into())
    }

    fn add(&self, key: &str, measure: Measure, amount: usize) {
        self.0.add(
            &Partition::new(&self.1, [key.as_bytes()].into_iter()),
            Figures::default().with(measure, amount),
        );
    }

    fn first(&self, order: Measure) -> (String, u64) {
        let tally = self.0.top(order, 1).remove(0);
        (tally.key.concat(), tally.figures[order])
    }
}

#[tokio::test(start_paused = true)]
async fn the_leader_of_each_order_is_found_among_any_number_of_keys() {
    let sketch = Fixture::new();
    for number in 0..210_000 {
        sketch.add(&number.to_string(), ORDERS[number % 7], 1);
        if number % 1_000 == 0 {
            ORDERS.iter().for_each(|order| sketch.add(&format!("{order:?}"), *order, 2));
            assert!(sketch.0.tracked() <= SHARDS * SHARD_KEYS);
        }
    }
    for order in ORDERS {
        assert_eq!(sketch.first(order), (format!("{order:?}"), 420));
    }
    assert!(sketch.0.shards.iter().all(|shard| shard.lock().keys.capacity() <= 2 * SHARD_KEYS));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_turns_hot_gets_past_those_that_have_long_been_warm() {
    let sketch = Fixture::new();
    for number in 0..3_000 {
        sketch.add(&format!("warm {number}"), Measure::Reads, 500);
    }
    for number in 0..200_000 {
        let key = if number % 100 == 0 { "hot".into() } else { number.to_string() };
        sketch.add(&key, Measure::Reads, 1);
    }
    assert_eq!(sketch.first(Measure::Reads).0, "hot");
}

#[tokio::test(start_paused = true)]
async fn figures_cover_a_minute_and_rates_the_last_seconds() {
    let sketch = Fixture::new();
    for _ in 0..25 {
        sketch.add("k", Measure::Reads, 100);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let seen =
        || sketch.0.top(Measure::Reads, 9).pop().map(|it| (it.figures[Measure::Reads], it.reads_per_second));
    assert_eq!(seen(), Some((2_500, 100.0)));
    assert!(sketch.0.top(Measure::Failures, 9).is_empty());
    tokio::time::sleep(Duration::from_secs(40)).await;
    assert_eq!(seen(), Some((1_500, 0.0)));
    tokio::time::sleep(Duration::from_secs(20)).await;
    assert_eq!(seen(), None);
}

#[tokio::test(start_paused = true)]
async fn only_the_start_of_a_long_key_is_kept() {
    let sketch = Fixture::new();
    sketch.add(&"é".repeat(30_000), Measure::Reads, 1);
    let tally = sketch.0.top(Measure::Reads, 1).remove(0);
    assert_eq!((tally.key, tally.is_key_cut), (vec!["é".repeat(32) + "…"], true));
}
