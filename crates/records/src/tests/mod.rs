//! Clusters of records services on one store, with a network that a test can cut.

mod cache;
mod faults;
mod values;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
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
    /// It beats, and refuses its peers.
    Deaf,
    /// It neither reaches the store nor answers.
    Frozen,
}

type Listener = (Weak<Records>, Arc<Controls>);

#[derive(Default)]
struct Network(Mutex<HashMap<String, Listener>>);

#[async_trait]
impl Peers for Network {
    async fn invalidate(&self, address: &str, invalidation: Invalidation) -> Result<(), Undelivered> {
        let (records, controls) = self.0.lock().get(address).cloned().ok_or(Undelivered::Refused)?;
        let health = *controls.health.lock();
        match (records.upgrade(), health) {
            (Some(records), Health::Well) => records.invalidate(&invalidation),
            (Some(_), Health::Frozen) => std::future::pending().await,
            _ => return Err(Undelivered::Refused),
        }
        Ok(())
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
}

impl Controls {
    fn judge(&self, call: &Call) -> Verdict {
        if *self.health.lock() == Health::Frozen {
            return Verdict::unavailable();
        }
        if !call.table_name().starts_with("records_") {
            return Verdict::Pass;
        }
        self.queries.fetch_add(usize::from(!call.kind.is_change()), Ordering::SeqCst);
        self.trap.lock().take_if(|(kind, _)| *kind == call.kind).map_or(Verdict::Pass, |(_, verdict)| verdict)
    }
}

struct Node {
    records: Arc<Records>,
    cluster: Arc<Cluster>,
    controls: Arc<Controls>,
    namespace: String,
    _tasks: Tasks,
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
    async fn of<const N: usize>(settings: SettingsPatch) -> (Self, [Node; N]) {
        let env = Env::simulated(N as u64);
        let world = Self::on(env.clone(), MemoryStore::new(&env), "n".into());
        let mut nodes = Vec::new();
        for number in 0..N {
            nodes.push(world.serving(number).await);
        }
        nodes[0].records.create_namespace("n", &settings).await.unwrap();
        env.sleep(16 * SECOND).await;
        (world, nodes.try_into().ok().unwrap())
    }

    async fn starting(&self, number: usize) -> Node {
        let (tasks, controls, address) =
            (Tasks::default(), Arc::<Controls>::default(), format!("{}-{number}:1", self.namespace));
        let judge = controls.clone();
        let store = Intercepted::new(self.store.clone(), move |call| std::future::ready(judge.judge(&call)));
        let backend = Backend::open(store, self.env.fork(), &tasks).await.unwrap();
        let config = Config { hot_rate: 100.0, ..Config::new(&address) };
        let cluster = Cluster::join(backend.clone(), config, &tasks).await.unwrap();
        let records = Arc::new(Records::start(backend, cluster.clone(), self.network.clone(), 4 << 20));
        self.network.0.lock().insert(address, (Arc::downgrade(&records), controls.clone()));
        Node { records, cluster, controls, namespace: self.namespace.clone(), _tasks: tasks }
    }

    async fn serving(&self, number: usize) -> Node {
        let node = self.starting(number).await;
        node.cluster.serve().await;
        node
    }
}

impl Node {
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
