//! Copies between stores in memory, on simulated time, under faults.

mod events;
mod intents;

use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use unskew_base::format::Record;
use unskew_base::{Env, ErrorKind, Result, Tasks};
use unskew_catalog::{Backend, Definition, Kind, Namespaces, Registers};
use unskew_sets::Settings;
use unskew_store::testing::{self, Intercepted, MemoryStore, Verdict};
use unskew_store::{Partition, Position, Query, Row, Shape, Store, StoreError, Table};

use crate::copy::{Copier, Options, Outcome, Progress, Source};

const NAME: &str = "likes";
/// Three tables, each with one wide partition and twenty narrow ones.
const ROWS: u64 = 3 * (250 + 20);

struct World {
    env: Env,
    tasks: Tasks,
    source: Backend,
    target: Backend,
}

impl World {
    async fn new(seed: u64) -> Self {
        let env = Env::simulated(seed);
        let tasks = Tasks::default();
        let source = Backend::open(MemoryStore::new(&env), env.clone(), &tasks).await.unwrap();
        let target = Backend::open(MemoryStore::new(&env), env.clone(), &tasks).await.unwrap();
        for table in create(&source).await {
            for (key, time) in (0..250).map(|time| (0, time)).chain((1..=20).map(|key| (key, 0))) {
                put(&source, &table, key, time, format!("{} {key} {time}", table.name)).await;
            }
        }
        Self { env, tasks, source, target }
    }

    /// A throttled run, which takes several checkpoints. It fails the test if it changes the source.
    async fn run(&self, target: Arc<dyn Store>, report: &(dyn Fn(Progress) + Sync)) -> Result<Outcome> {
        let source = Intercepted::new(self.source.store.clone(), |call| async move {
            assert!(!call.kind.is_change(), "{call:?}");
            Verdict::Pass
        });
        let source = Source::new(source, self.env.clone(), &self.tasks, false).await?;
        let target = Backend::open(target, self.env.clone(), &self.tasks).await?;
        let options = Options { parallel: NonZeroU8::new(4).unwrap(), rate: 150.try_into().ok() };
        Copier::new(source, target, &options).copy(NAME, report).await
    }

    async fn copy(&self) -> Result<Outcome> {
        self.run(self.target.store.clone(), &|_| ()).await
    }

    /// A run whose target applies `changes` changes, and no more. With `unheard`, the last one's reply is lost.
    async fn crash_after(&self, changes: u64, unheard: bool) -> Result<Outcome> {
        let made = Arc::new(AtomicU64::new(0));
        let target = Intercepted::new(self.target.store.clone(), move |call| {
            let number = call.kind.is_change().then(|| made.fetch_add(1, Ordering::Relaxed) + 1);
            std::future::ready(match number {
                Some(number) if number > changes => Verdict::Fail(StoreError::Refused("crashed".into())),
                Some(number) if number == changes && unheard => Verdict::LoseReply,
                _ => Verdict::Pass,
            })
        });
        self.run(target, &|_| ()).await
    }

    async fn assert_copied(&self) {
        assert_eq!(contents(&self.target).await, contents(&self.source).await);
    }
}

async fn create(backend: &Backend) -> Vec<Table> {
    let body = Settings { sequences: 1, dictionary_partitions: 1 }.to_bytes();
    Namespaces::<unskew_sets::Namespace>::new(backend.clone()).create(NAME, body).await.unwrap().tables()
}

async fn tables(backend: &Backend) -> Vec<Table> {
    unskew_sets::Namespace::parse(&backend.catalog().get(NAME).await.unwrap()).unwrap().tables()
}

async fn put(backend: &Backend, table: &Table, key: i64, time: i64, value: impl AsRef<[u8]>) {
    let partition = Partition::new("key", key, 0);
    let position = Position::new(time, "id");
    let store = &backend.store;
    let value = Bytes::copy_from_slice(value.as_ref());
    if table.shape == Shape::Registers {
        let held = store.get(table, &partition, &position).await.unwrap().map(|held| held.version);
        store.compare_and_set(table, &partition, &position, held, Some(value)).await.unwrap();
    } else {
        let stamp = backend.stamper.stamp().unwrap();
        store.write(table, stamp, vec![(partition, vec![Row { position, value }])]).await.unwrap();
    }
}

async fn contents(backend: &Backend) -> Vec<(Partition, Vec<Row>)> {
    let mut all = Vec::new();
    for table in tables(backend).await {
        for partition in backend.store.partitions(&table, None, 100).await.unwrap().partitions {
            let rows = backend.scan(Query::new(&table, partition.clone())).collect().await.unwrap();
            all.push((partition, rows));
        }
    }
    all
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_change_shows_nothing_or_all_and_the_next_run_finishes() {
    for changes in 1.. {
        let world = World::new(changes).await;
        let crashed = world.crash_after(changes, changes % 2 == 0).await;
        if !world.target.catalog().list().await.unwrap().is_empty() {
            world.assert_copied().await;
        }
        if let Outcome::Copied { rows, .. } = world.copy().await.unwrap() {
            assert_eq!(rows, ROWS, "after {changes} changes");
        }
        world.assert_copied().await;
        if crashed.is_ok() {
            assert!(changes > 80, "only {changes} changes were tried");
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_goes_on_inside_a_wide_partition_at_the_rate_asked() {
    let world = World::new(1).await;
    world.crash_after(17, false).await.unwrap_err();
    let skipped = AtomicU64::new(0);
    let began = world.env.instant();
    let report = |progress| {
        if let Progress::Resumed { rows } = progress {
            skipped.store(rows, Ordering::Relaxed);
        }
    };
    world.run(world.target.store.clone(), &report).await.unwrap();
    let skipped = skipped.into_inner();
    assert!((100..250).contains(&skipped), "{skipped}");
    let took = (world.env.instant() - began).as_secs_f64();
    let due = (2 * ROWS - skipped) as f64 / 150.0;
    assert!((took - due).abs() < 0.5, "{took} s against {due}");
    world.assert_copied().await;
}

#[tokio::test(start_paused = true)]
async fn lost_replies_and_short_pages_do_not_end_a_run() {
    let world = World::new(2).await;
    let chance = world.env.clone();
    let target = Intercepted::new(world.target.store.clone(), move |call| {
        let is_data = call.kind != testing::Kind::Time && !call.table_name().starts_with("unskew_");
        std::future::ready(match chance.random() % 10 {
            0 if is_data => Verdict::LoseReply,
            1 if is_data => Verdict::unavailable(),
            2 => Verdict::Shorten(3),
            _ => Verdict::Pass,
        })
    });
    assert!(matches!(world.run(target, &|_| ()).await, Ok(Outcome::Copied { rows: ROWS, .. })));
    world.assert_copied().await;
}

#[tokio::test(start_paused = true)]
async fn a_source_that_changed_between_two_runs_is_never_published() {
    for (time, cause) in [(249, "in the rows of records_likes"), (999, "270 rows of records_likes")] {
        let world = World::new(3).await;
        world.crash_after(60, false).await.unwrap_err();
        put(&world.source, &tables(&world.source).await[0], 0, time, "changed").await;
        let error = world.copy().await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        assert!(world.target.catalog().list().await.unwrap().is_empty());
        world.copy().await.unwrap();
        world.assert_copied().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_copy_is_made_again_in_other_tables_and_a_strangers_name_is_refused() {
    let world = World::new(4).await;
    let namespaces = Namespaces::<unskew_sets::Namespace>::new(world.target.clone());
    world.copy().await.unwrap();
    let first = tables(&world.target).await;
    put(&world.target, &first[2], 0, 0, "a later write").await;
    let written = contents(&world.target).await;
    assert_ne!(written, contents(&world.source).await);
    assert!(matches!(world.copy().await, Ok(Outcome::Earlier { .. })));
    assert_eq!(contents(&world.target).await, written);

    namespaces.delete(NAME).await.unwrap();
    world.copy().await.unwrap();
    world.assert_copied().await;
    assert!(tables(&world.target).await.iter().all(|table| !first.contains(table)));

    namespaces.delete(NAME).await.unwrap();
    world.target.catalog().create(NAME, Kind::Records, Bytes::new()).await.unwrap();
    assert_eq!(world.copy().await.unwrap_err().kind, ErrorKind::AlreadyExists);
}

#[tokio::test(start_paused = true)]
async fn the_later_of_two_runs_takes_over() {
    let world = World::new(5).await;
    let later = async {
        world.env.sleep(std::time::Duration::from_millis(2_500)).await;
        world.copy().await
    };
    let (earlier, later) = tokio::join!(world.copy(), later);
    assert!(earlier.unwrap_err().message.contains("taken it over"));
    later.unwrap();
    world.assert_copied().await;
}

#[tokio::test(start_paused = true)]
async fn discarding_drops_an_unfinished_copy_and_never_a_published_one() {
    let world = World::new(6).await;
    world.crash_after(60, false).await.unwrap_err();
    let begun =
        crate::copy::checkpoint::Checkpoint::find(&world.target.registers, NAME).await.unwrap().unwrap();
    let table = unskew_sets::Namespace::parse(&begun.copies().unwrap()[0]).unwrap().tables().remove(0);
    assert!(world.target.store.partitions(&table, None, 1).await.is_ok());
    assert_eq!(crate::copy::discard(&world.target, &[]).await.unwrap(), [NAME]);
    assert!(matches!(world.target.store.partitions(&table, None, 1).await, Err(StoreError::MissingTable(_))));

    world.copy().await.unwrap();
    assert_eq!(
        crate::copy::discard(&world.target, &[NAME.into()]).await.unwrap_err().kind,
        ErrorKind::NotFound
    );
    world.assert_copied().await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_goes_to_a_later_store_version_and_not_to_an_earlier() {
    let mut world = World::new(7).await;
    let old = MemoryStore::new(&world.env);
    Registers::open(old.clone(), world.env.clone()).await.unwrap();
    let refusal = world.run(old.clone(), &|_| ()).await.unwrap_err().message;
    assert!(refusal.contains("the source is at store version 2, and the target at 1"), "{refusal}");

    world.source = Backend::open(old, world.env.clone(), &world.tasks).await.unwrap();
    put(&world.source, &create(&world.source).await[0], 0, 0, "old").await;
    world.copy().await.unwrap();
    world.assert_copied().await;
    assert_eq!(world.source.store_version(), 1);
}
