//! Walks over a model of Cassandra's range reads, whose threshold is low.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::Position;

const THRESHOLD: usize = 50;

struct Stored {
    token: i64,
    partition: Partition,
    /// Greatest first, each with whether it is alive.
    rows: Vec<(Position, bool)>,
}

struct Model {
    partitions: Vec<Stored>,
    threshold: usize,
    time_per_tombstone: Duration,
    queries: AtomicUsize,
    tombstones: AtomicUsize,
}

impl Model {
    fn new(partitions: impl IntoIterator<Item = (String, Vec<(Position, bool)>)>) -> Self {
        let stored = |(key, mut rows): (String, Vec<_>)| {
            let partition = Partition::new(key, 0, 0);
            rows.sort_by(|a, b| Ord::cmp(b, a));
            Stored { token: token(&partition), partition, rows }
        };
        let mut partitions: Vec<_> = partitions.into_iter().map(stored).collect();
        partitions.sort_by_key(|stored| stored.token);
        Self {
            partitions,
            threshold: THRESHOLD,
            time_per_tombstone: Duration::ZERO,
            queries: 0.into(),
            tombstones: 0.into(),
        }
    }

    fn live(&self) -> Vec<(Partition, Position)> {
        let last = |stored: &Stored| {
            Some((stored.partition.clone(), stored.rows.iter().find(|(_, is_live)| *is_live)?.0.clone()))
        };
        self.partitions.iter().filter_map(last).collect()
    }

    /// The answer, and the tombstones that it took.
    fn read(&self, tokens: &Tokens, span: &Span, limit: usize) -> (Result<Listing<Position>>, usize) {
        let (start, end) = match tokens {
            Tokens::All => (i64::MIN, i64::MAX),
            Tokens::Of(partition) => (token(partition) - 1, token(partition)),
            Tokens::After(partition) => (token(partition), i64::MAX),
            Tokens::Between(start, end) => (*start, *end),
        };
        let first = self.partitions.partition_point(|stored| stored.token <= start);
        let mut found = Vec::new();
        let mut dead = 0;
        for stored in self.partitions[first..].iter().take_while(|stored| stored.token <= end) {
            for (position, is_live) in stored.rows.iter().filter(|(position, _)| span.contains(position)) {
                if *is_live {
                    found.push((stored.partition.clone(), position.clone()));
                    break;
                }
                dead += 1;
                if dead > self.threshold {
                    return (Err(StoreError::Tombstones("too many".into())), dead);
                }
            }
            if found.len() == limit {
                return (Ok(Listing { next: last_of(&found), found }), dead);
            }
        }
        (Ok(Listing { found, next: None }), dead)
    }

    /// All that a walk finds, and the time of its slowest page.
    async fn walk(&self, limit: usize) -> (Vec<(Partition, Position)>, Duration) {
        let env = Env::simulated(0);
        let mut walk = Walk { lister: self, env: &env, width: WHOLE_RING };
        let mut all = Vec::new();
        let mut after = None;
        let mut slowest = Duration::ZERO;
        loop {
            let began = env.instant();
            let page = walk.page(after.as_ref(), limit).await.unwrap();
            slowest = slowest.max(env.instant() - began);
            assert!(page.found.len() <= limit);
            all.extend(page.found);
            after = page.next;
            if after.is_none() {
                return (all, slowest);
            }
        }
    }
}

impl Lister for Model {
    type Item = Position;

    async fn list(&self, tokens: &Tokens, span: &Span, limit: usize) -> Result<Listing<Position>> {
        let (answer, dead) = self.read(tokens, span, limit);
        self.queries.fetch_add(1, Ordering::Relaxed);
        self.tombstones.fetch_add(dead, Ordering::Relaxed);
        tokio::time::sleep(self.time_per_tombstone * dead as u32).await;
        answer
    }
}

fn keys(prefix: &str, count: usize, is_live: bool) -> impl Iterator<Item = (String, Vec<(Position, bool)>)> {
    (0..count).map(move |number| (format!("{prefix}{number}"), vec![(Position::at(0), is_live)]))
}

#[tokio::test(start_paused = true)]
async fn deleted_partitions_are_read_only_a_few_times_over() {
    for limit in [1, 2, 1_000] {
        let model = Model::new(keys("dead", 5_000, false).chain(keys("live", 3, true)));
        assert_eq!(model.walk(limit).await.0, model.live());
        assert!(model.tombstones.load(Ordering::Relaxed) < 3 * 5_000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_is_found_behind_its_own_deleted_rows() {
    let rows = |position: fn(i64) -> Position, live| (0..300).map(|n| (position(n), n == live)).collect();
    let spread = |n| Position::at(1_700_000_000_000_000 + n * 1_000);
    let instant = |n| Position::new(0, format!("event-{n:04}"));
    let wide = [("a", rows(spread, 7)), ("b", rows(instant, 0)), ("c", rows(spread, -1))];
    let wide = wide.into_iter().map(|(key, rows)| (key.to_owned(), rows));
    let model = Model::new(wide.chain(keys("dead", 200, false)).chain(keys("live", 20, true)));
    for limit in [1, 7, 1_000] {
        assert_eq!(model.walk(limit).await.0, model.live());
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_ends_in_time_where_nothing_is_alive() {
    let model = Model::new(keys("dead", 20_000, false).chain(keys("live", 2, true)));
    let model = Model { threshold: 100, time_per_tombstone: Duration::from_millis(5), ..model };
    let (found, slowest) = model.walk(10).await;
    assert_eq!(found, model.live());
    assert!(slowest < 2 * PAGE_TIME, "{slowest:?}");
}

#[tokio::test(start_paused = true)]
async fn a_tombstone_that_no_query_gets_past_gives_an_error() {
    let model = Model { threshold: 0, ..Model::new(keys("dead", 1, false)) };
    let env = Env::simulated(0);
    let outcome = Walk { lister: &model, env: &env, width: WHOLE_RING }.page(None, 10).await;
    assert!(matches!(outcome, Err(StoreError::Tombstones(_))));
    assert!(model.queries.load(Ordering::Relaxed) < 10_000);
}

#[test]
fn listings_are_merged_only_as_far_as_all_reach() {
    let all: Vec<_> = Model::new(keys("live", 4, true)).live().into_iter().map(|found| found.0).collect();
    let listing = |indices: &[usize], item, has_more: bool| {
        let found: Vec<_> = indices.iter().map(|index| (all[*index].clone(), item)).collect();
        Listing { next: last_of(&found).filter(|_| has_more), found }
    };
    let merged = merge(vec![listing(&[1, 3], 'a', false), listing(&[0, 1], 'b', true)], 10);
    assert_eq!(merged.found, [(all[0].clone(), 'b'), (all[1].clone(), 'a')]);
    assert_eq!(merged.next.as_ref(), Some(&all[1]));
}
