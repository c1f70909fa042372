//! The store version, with the first release played by reads and writes of its format.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use unskew_base::format::Record;
use unskew_base::{Env, Result, Tasks};
use unskew_store::testing::{Intercepted, MemoryStore, TestStore, Verdict};
use unskew_store::{Position, Span, Store};

use crate::catalog::{key, partition};
use crate::{Backend, Kind, NamespaceEntry, Registers, VALIDITY};

struct World {
    env: Env,
    store: Arc<dyn Store>,
    /// The first release's way to the catalogue.
    old: Registers,
    tasks: Tasks,
}

impl World {
    async fn at_version_1(env: Env, store: Arc<dyn Store>) -> Self {
        let old = Registers::open(store.clone(), env.clone()).await.unwrap();
        let world = Self { env, store, old, tasks: Tasks::default() };
        world.old_creates("a").await;
        world.old_creates("b").await;
        world
    }

    async fn in_memory() -> Self {
        let env = Env::simulated(1);
        Self::at_version_1(env.clone(), MemoryStore::new(&env)).await
    }

    async fn open(&self) -> Result<Backend> {
        Backend::open(self.store.clone(), self.env.fork(), &self.tasks).await
    }

    async fn old_creates(&self, name: &str) {
        let entry =
            NamespaceEntry { name: name.into(), id: self.env.random() as i64, ..NamespaceEntry::default() };
        assert!(self.old.insert(&key("name", name).unwrap(), &entry).await.unwrap());
    }

    async fn old_refuses(&self, name: &str) -> bool {
        let read = self.old.get::<NamespaceEntry>(&key("name", name).unwrap()).await;
        read.is_err_and(|error| error.message.contains("namespace has format version 2"))
    }

    async fn old_lists(&self) -> Result<usize> {
        Ok(self.old.list::<NamespaceEntry>(partition(), Span::ALL, usize::MAX).await?.len())
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_store_is_at_the_known_version_at_once() {
    let env = Env::simulated(1);
    let tasks = Tasks::default();
    let began = env.instant();
    let backend = Backend::open(MemoryStore::new(&env), env.clone(), &tasks).await.unwrap();
    assert_eq!(backend.store_version(), 2);
    assert!(began.elapsed() < VALIDITY);
}

#[tokio::test]
async fn an_embedded_store_moves_when_it_is_opened() {
    let folder = TestStore::embedded();
    let world = World::at_version_1(Env::system(), folder.open().await).await;
    let backend = world.open().await.unwrap();
    assert_eq!(backend.store_version(), 2);
    assert!(world.old_refuses("a").await);
    assert_eq!(backend.catalog().list().await.unwrap().len(), 2);
    world.store.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_first_release_reads_everything_until_the_move_and_nothing_after_it() {
    let world = World::in_memory().await;
    let backend = world.open().await.unwrap();
    let catalog = backend.catalog();
    catalog.create("c", Kind::Records, Bytes::new()).await.unwrap();
    catalog.mark_deleting("b", Kind::Unknown).await.unwrap();
    assert_eq!((backend.store_version(), world.old_lists().await), (1, Ok(3)));

    let before = catalog.list().await.unwrap();
    let watch = async {
        world.env.sleep(VALIDITY / 100).await;
        assert!(world.old_refuses("a").await && world.old_refuses("b").await && world.old_refuses("c").await);
        let asked = world.env.instant();
        catalog.get("a").await.unwrap();
        assert_eq!(world.env.instant(), asked, "the move holds up no request");
        world.env.sleep(VALIDITY).await;
        assert_eq!(backend.store_version(), 1, "an older node's cache has only just run out");
    };
    tokio::join!(backend.move_store_on(), watch).0.unwrap();
    assert_eq!((backend.store_version(), catalog.list().await), (2, Ok(before)));

    catalog.create("d", Kind::Records, Bytes::new()).await.unwrap();
    catalog.update("a", |entry| Ok(std::mem::replace(&mut entry.has_tables, true))).await.unwrap();
    assert!(world.old_refuses("a").await && world.old_refuses("d").await && world.old_lists().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_move_that_breaks_off_at_any_step_is_finished_by_the_next_node() {
    for steps in 1..5 {
        let world = World::in_memory().await;
        let changes = AtomicUsize::new(0);
        let dying = Intercepted::new(world.store.clone(), move |call| {
            let is_swap = call.kind == unskew_store::testing::Kind::CompareAndSet
                && call.partition == Some(crate::catalog::partition());
            let is_dead = is_swap && changes.fetch_add(1, Ordering::SeqCst) >= steps;
            std::future::ready(if is_dead { Verdict::unavailable() } else { Verdict::Pass })
        });
        let first = Backend::open(dying, world.env.fork(), &world.tasks).await.unwrap();
        first.move_store_on().await.unwrap_err();
        assert_eq!(first.store_version(), 1);

        let began = world.env.instant();
        assert_eq!(world.open().await.unwrap().store_version(), 2);
        assert!(began.elapsed() >= VALIDITY && world.old_refuses("a").await && world.old_refuses("b").await);
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_older_node_creates_after_the_move_is_fenced_before_it_is_used() {
    let world = World::in_memory().await;
    let backend = world.open().await.unwrap();
    backend.move_store_on().await.unwrap();
    world.old_creates("read").await;
    world.old_creates("listed").await;

    let began = world.env.instant();
    backend.catalog().get("read").await.unwrap();
    assert!(began.elapsed() >= VALIDITY && world.old_refuses("read").await);
    assert_eq!(backend.catalog().list().await.unwrap().len(), 4);
    assert!(world.old_refuses("listed").await);
}

#[tokio::test(start_paused = true)]
async fn a_store_of_a_later_version_is_refused_by_name() {
    let world = World::in_memory().await;
    let running = world.open().await.unwrap();
    let version_3 = Some(Bytes::from_static(&[2, 8, 3]));
    let table = Registers::table();
    world.store.compare_and_set(&table, &partition(), &Position::at(-1), None, version_3).await.unwrap();
    let reading = Backend::existing(world.store.clone(), world.env.fork(), &world.tasks).await;
    for refusal in [world.open().await.err(), reading.err(), running.move_store_on().await.err()] {
        let message = refusal.unwrap().message;
        assert!(message.contains("the store is at version 3, and this unskew knows version 2"), "{message}");
    }
    assert_eq!(running.announced_store_version(), 3);

    let refusal = crate::fence::FencedEntry::from_bytes(&[3]).unwrap_err().message;
    assert!(refusal.contains("namespace has format version 3"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_start_waits_while_another_node_creates_the_table() {
    let world = World::in_memory().await;
    let calls = AtomicUsize::new(0);
    let lagging = Intercepted::new(world.store.clone(), move |_| {
        let lags = calls.fetch_add(1, Ordering::SeqCst) < 3;
        std::future::ready(if lags { Verdict::unavailable() } else { Verdict::Pass })
    });
    assert_eq!(Backend::open(lagging, world.env.fork(), &world.tasks).await.unwrap().store_version(), 1);
}
