//! Clusters of records services on one store, with a network that a test can cut.

mod cache;
mod faults;
mod gate;
mod unreachable;
mod values;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use unskew_base::{Env, Tasks};
use unskew_catalog::Backend;
use unskew_cluster::{Cluster, Config, Key};
use unskew_store::Store;
use unskew_store::testing::{Call, Intercepted, Kind, MemoryStore, Verdict};

use crate::{Condition, Invalidation, Peers, Records, SettingsPatch, Undelivered};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq)]
enum Health {
    #[default]
    Well,
    /// It neither reaches the store nor answers.
    Frozen,
    /// It writes its beats, and cannot read the others'.
    Blind,
    /// It reads the others' beats, and cannot write its own.
    Mute,
}

/// What becomes of one node's calls to another.
#[derive(Clone, Copy, Debug)]
enum CallFault {
    Refused,
    Lost,
    /// They reach some other node.
    Misled,
}

#[derive(Clone)]
struct Listener {
    records: Weak<Records>,
    controls: Arc<Controls>,
    incarnation: u64,
}

#[derive(Default)]
struct Network {
    listeners: Mutex<HashMap<String, Listener>>,
    ways: Mutex<HashMap<[String; 2], Option<CallFault>>>,
}

impl Network {
    fn set_way(&self, from: &TestNode, to: &TestNode, way: Option<CallFault>) {
        self.ways.lock().insert([from.address.clone(), to.address.clone()], way);
    }
}

/// One node's end of the network.
struct Caller {
    network: Arc<Network>,
    address: String,
}

#[async_trait]
impl Peers for Caller {
    async fn invalidate(
        &self,
        address: &str,
        invalidation: Invalidation,
    ) -> Result<Option<u64>, Undelivered> {
        let way = self.network.ways.lock().get(&[self.address.clone(), address.into()]).copied().flatten();
        let listener = self.network.listeners.lock().get(address).cloned().ok_or(Undelivered)?;
        let is_frozen = *listener.controls.health.lock() == Health::Frozen;
        match way {
            Some(CallFault::Refused) => return Err(Undelivered),
            Some(CallFault::Misled) => return Ok(Some(!listener.incarnation)),
            None if !is_frozen || listener.records.strong_count() == 0 => {}
            _ => std::future::pending().await,
        }
        listener.records.upgrade().ok_or(Undelivered)?.invalidate(&invalidation);
        Ok(Some(listener.incarnation))
    }

    fn announce(&self, _: &Key) {}
}

#[derive(Default)]
struct Controls {
    health: Mutex<Health>,
    /// The reads of records.
    queries: AtomicUsize,
    /// For the next call of this kind on records.
    trap: Mutex<Option<(Kind, Verdict)>>,
    /// How long its next compare-and-set on a table with this prefix takes to reach the store.
    held_up: Mutex<Option<(&'static str, Duration)>>,
    /// A change that its next serial read applies.
    undecided: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Controls {
    async fn intercept(self: Arc<Self>, call: Call) -> Verdict {
        let verdict = self.judge(&call);
        let has_passed = matches!(verdict, Verdict::Pass);
        let passes = |kind, table| has_passed && call.kind == kind && call.table_name().starts_with(table);
        let delay = self.held_up.lock().take_if(|(table, _)| passes(Kind::CompareAndSet, *table));
        let undecided = self.undecided.lock().take_if(|_| passes(Kind::Settle, "records_"));
        if let Some((_, delay)) = delay {
            tokio::time::sleep(delay).await;
        }
        if let Some(change) = undecided {
            change.await;
        }
        verdict
    }

    fn judge(&self, call: &Call) -> Verdict {
        let fails = match *self.health.lock() {
            Health::Well => false,
            Health::Frozen => true,
            Health::Blind => call.table_name() == "unskew_cluster" && !call.kind.is_change(),
            Health::Mute => call.table_name() == "unskew_cluster" && call.kind.is_change(),
        };
        if fails {
            return Verdict::unavailable();
        }
        if !call.table_name().starts_with("records_") {
            return Verdict::Pass;
        }
        self.queries.fetch_add(usize::from(!call.kind.is_change()), Ordering::SeqCst);
        self.trap.lock().take_if(|(kind, _)| *kind == call.kind).map_or(Verdict::Pass, |(_, verdict)| verdict)
    }
}

struct TestNode {
    records: Arc<Records>,
    cluster: Arc<Cluster>,
    controls: Arc<Controls>,
    namespace: String,
    address: String,
    tasks: Tasks,
}

struct World {
    env: Env,
    store: Arc<dyn Store>,
    network: Arc<Network>,
    namespace: String,
}

impl World {
    fn on(env: Env, store: Arc<dyn Store>, namespace: String) -> Self {
        Self { env, store, network: Arc::default(), namespace }
    }

    /// Settled nodes on a store in memory, for a test whose time is paused.
    async fn of<const N: usize>(settings: SettingsPatch) -> (Self, [TestNode; N]) {
        Self::seeded(N as u64, settings).await
    }

    async fn seeded<const N: usize>(seed: u64, settings: SettingsPatch) -> (Self, [TestNode; N]) {
        let env = Env::simulated(seed);
        let world = Self::on(env.clone(), MemoryStore::new(&env), "n".into());
        let mut nodes = Vec::new();
        for number in 0..N {
            nodes.push(world.serving(number).await);
        }
        nodes[0].records.create_namespace("n", &settings).await.unwrap();
        env.sleep(16 * SECOND).await;
        (world, nodes.try_into().ok().unwrap())
    }

    async fn starting(&self, number: usize) -> TestNode {
        let tasks = Tasks::default();
        let controls = Arc::<Controls>::default();
        let address = format!("{}-{number}:1", self.namespace);
        let judge = controls.clone();
        let gate = self.store.gate().clone();
        let store = Intercepted::new(self.store.clone(), move |call| {
            let gate = gate.clone();
            let verdict = judge.clone().intercept(call);
            async move {
                gate.permit(1).await.unwrap();
                verdict.await
            }
        });
        let backend = Backend::open(store, self.env.fork(), &tasks).await.unwrap();
        let config = Config { hot_rate: 100.0, ..Config::new(&address) };
        let cluster = Cluster::join(backend.clone(), config, &tasks).await.unwrap();
        let peers = Arc::new(Caller { network: self.network.clone(), address: address.clone() });
        let records = Arc::new(Records::start(backend, cluster.clone(), peers, 4 << 20));
        let listener = Listener {
            records: Arc::downgrade(&records),
            controls: controls.clone(),
            incarnation: cluster.incarnation(),
        };
        self.network.listeners.lock().insert(address.clone(), listener);
        TestNode { records, cluster, controls, namespace: self.namespace.clone(), address, tasks }
    }

    async fn serving(&self, number: usize) -> TestNode {
        let node = self.starting(number).await;
        node.cluster.serve().await;
        node
    }
}

impl TestNode {
    /// `name` is `KEY` or `GROUP/KEY`.
    fn key(&self, name: &str) -> Key {
        let (group, name) = name.split_once('/').unwrap_or(("", name));
        crate::key(&self.namespace, group, name).unwrap()
    }

    async fn put(&self, name: &str, value: impl ToString) -> u64 {
        self.records.put(self.key(name), value.to_string().into(), Condition::None).await.unwrap()
    }

    async fn get(&self, name: &str) -> Option<u64> {
        let found = self.records.get(&self.key(name), false).await.unwrap()?;
        Some(str::from_utf8(&found.value).unwrap().parse().unwrap())
    }

    /// Whether the second of two reads costs no query.
    async fn caches(&self, name: &str) -> bool {
        self.get(name).await;
        self.queries();
        self.get(name).await;
        self.queries() == 0
    }

    /// Ends its beats and its use of the store, even while a call still holds it.
    fn kill(&self) {
        self.tasks.abort();
        self.set_health(Health::Frozen);
    }

    /// How many queries it has made since it was last asked.
    fn queries(&self) -> usize {
        self.controls.queries.swap(0, Ordering::SeqCst)
    }

    fn trap(&self, kind: Kind, verdict: Verdict) {
        *self.controls.trap.lock() = Some((kind, verdict));
    }

    fn set_health(&self, health: Health) {
        *self.controls.health.lock() = health;
    }
}

fn owners(owners: u32) -> SettingsPatch {
    SettingsPatch { owners: Some(owners), ..SettingsPatch::default() }
}
