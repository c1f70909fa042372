//! Three real servers on one keyspace: routing, and faults under load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::process::Signal;
use serde_json::json;
use tokio::task::JoinSet;
use unskew_client::{Batch, Client, Condition, Error, RecordKey, v1};

use crate::support::{Server, Site, eventually};

const OPTIONS: &[&str] = &["--ramp", "2s"];
const KEYS: usize = 6;

pub async fn members(server: &Server) -> Vec<v1::Member> {
    server.client.cluster().members(v1::ListMembersRequest {}).await.unwrap().into_inner().members
}

pub async fn stats(server: &Server) -> v1::NodeStats {
    server.client.cluster().stats(v1::NodeStatsRequest {}).await.unwrap().into_inner()
}

/// Waits until each of these servers knows of them all, at their full weights, and of no other.
pub async fn settle<'a>(servers: impl IntoIterator<Item = &'a Server>) {
    let servers = Vec::from_iter(servers);
    for server in &servers {
        let is_settled = |known: Vec<v1::Member>| {
            known.len() == servers.len() && known.iter().all(|member| member.routing_weight == member.weight)
        };
        eventually("the members to settle", async || is_settled(members(server).await).then_some(())).await;
    }
}

async fn three(site: &Site) -> Vec<Server> {
    let first = Server::start(&site.location, OPTIONS).await;
    for flags in ["r --owners 2", "e", "s --kind sets"] {
        first.run(&format!("namespace create {flags}")).text();
    }
    let (second, third) =
        tokio::join!(Server::start(&site.location, OPTIONS), Server::start(&site.location, OPTIONS));
    let servers = vec![first, second, third];
    settle(&servers).await;
    servers
}

/// Each key is a record, a series and a set, and has one writer, who counts upwards in all three.
#[derive(Default)]
struct Load {
    acknowledged: [AtomicU64; KEYS],
    reads: AtomicU64,
    failures: std::sync::Mutex<Vec<Error>>,
    is_over: AtomicBool,
}

impl Load {
    async fn write(client: &Client, key: &str, number: u64) -> Result<(), Error> {
        // With a condition, an attempt that a frozen node still holds cannot undo a later one.
        let record = RecordKey { namespace: "r", group: "", key };
        let held = client
            .get_record_consistent(record)
            .await?
            .map_or(Condition::Absent, |held| Condition::Version(held.version));
        client.put_record(record, number.to_string(), held).await?;
        let mut batch = Batch::new();
        batch.push(key, number as i64, "", [], b"");
        client.write("e", batch).await?;
        client
            .sets()
            .add(v1::ChangeSetRequest {
                namespace: "s".into(),
                key: key.into(),
                members: vec![number.to_string()],
            })
            .await?;
        Ok(())
    }

    /// The newest number in the record, the series and the set.
    async fn read(client: &Client, key: &str) -> Result<[u64; 3], Error> {
        let record = client.get_record(RecordKey { namespace: "r", group: "", key }).await?;
        let page = client
            .read(v1::ReadRequest {
                namespace: "e".into(),
                series: key.into(),
                limit: 1,
                ..Default::default()
            })
            .await?;
        let set = client
            .sets()
            .members(v1::MembersRequest {
                namespace: "s".into(),
                key: key.into(),
                page_size: 100_000,
                ..Default::default()
            })
            .await?;
        Ok([
            record.map_or(0, |record| str::from_utf8(&record.value).unwrap().parse().unwrap()),
            page.events().next()?.map_or(0, |event| event.time() as u64),
            set.into_inner().members.len() as u64,
        ])
    }

    async fn check(&self, client: &Client, key: usize) -> Result<(), Error> {
        let least = self.acknowledged[key].load(Ordering::SeqCst);
        let found = Self::read(client, &format!("k{key}")).await?;
        assert!(
            found.iter().all(|found| *found >= least),
            "k{key} was read as {found:?} after {least} was acknowledged"
        );
        self.reads.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    /// The failures of `client` are noted. Those of the `pinned` clients are expected, as their nodes come and go.
    fn start(self: &Arc<Self>, client: &Client, pinned: impl Iterator<Item = Client>) -> JoinSet<()> {
        let mut callers = JoinSet::new();
        for key in 0..KEYS {
            let load = self.clone();
            let client = client.clone();
            callers.spawn(async move {
                while !load.is_over.load(Ordering::SeqCst) {
                    let next = load.acknowledged[key].load(Ordering::SeqCst) + 1;
                    let written = Self::write(&client, &format!("k{key}"), next).await;
                    let outcome = written.map(|()| load.acknowledged[key].store(next, Ordering::SeqCst));
                    let failure = outcome.and(load.check(&client, (key + 1) % KEYS).await).err();
                    load.failures.lock().unwrap().extend(failure);
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            });
        }
        for client in pinned {
            let load = self.clone();
            callers.spawn(async move {
                for key in (0..KEYS).cycle().take_while(|_| !load.is_over.load(Ordering::SeqCst)) {
                    let _ = load.check(&client, key).await;
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            });
        }
        callers
    }

    /// Waits until `keys` of the keys have each taken three more writes.
    async fn goes_on(&self, keys: usize) {
        let now = || self.acknowledged.each_ref().map(|number| number.load(Ordering::SeqCst));
        let before = now();
        let moved = || now().iter().zip(before).filter(|(now, before)| **now >= before + 3).count();
        eventually("the load to go on", async || (moved() >= keys).then_some(())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn no_read_is_stale_through_a_rolling_restart_a_freeze_and_a_kill() {
    let site = Site::shared().await;
    let mut servers = three(&site).await;
    let load = Arc::new(Load::default());
    let client = Client::connect(&servers[0].url).await.unwrap();
    let callers = load.start(&client, servers.iter().map(|server| server.client.clone()));
    load.goes_on(KEYS).await;

    for _ in 0..3 {
        let old = servers.remove(0);
        let address = old.address().to_owned();
        assert!(old.end_with(Signal::TERM).await.success());
        servers.push(Server::start_at(&address, &site.location, OPTIONS).await);
        settle(&servers).await;
    }
    load.goes_on(KEYS).await;
    assert!(load.failures.lock().unwrap().is_empty(), "{:?}", load.failures);
    assert!(stats(&servers[2]).await.prewarmed > 0);

    servers[1].signal(Signal::STOP);
    settle([&servers[0], &servers[2]]).await;
    for key in 0..KEYS {
        load.check(&client, key).await.unwrap();
    }
    // A change that had reached the frozen node waits for it.
    Load::write(&client, "another", 1).await.unwrap();
    servers[1].signal(Signal::CONT);
    settle(&servers).await;
    load.goes_on(KEYS).await;

    servers.remove(0).end_with(Signal::KILL).await;
    load.goes_on(KEYS).await;
    settle(&servers).await;
    load.is_over.store(true, Ordering::SeqCst);
    callers.join_all().await;
    assert!(load.reads.load(Ordering::SeqCst) > 100);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Cassandra"]
async fn requests_reach_their_owners_in_one_hop_at_most() {
    let site = Site::shared().await;
    let servers = three(&site).await;
    let total = async |count: fn(&v1::NodeStats) -> u64| {
        futures::future::join_all(servers.iter().map(stats)).await.iter().map(count).sum::<u64>()
    };
    let names: Vec<_> = (0..60).map(|number| format!("k{number}")).collect();
    let count = async |client: &Client| {
        for name in &names {
            client.sets().count(v1::SetRequest { namespace: "s".into(), key: name.clone() }).await.unwrap();
        }
    };
    count(&Client::connect(&servers[0].url).await.unwrap()).await;
    assert_eq!(total(|stats| stats.forwarded).await, 0);
    for server in &servers {
        count(&server.client).await;
    }
    assert_eq!(total(|stats| stats.forwarded).await, 2 * 60);

    // A node that is not the owner by its own view still answers what was forwarded to it.
    for server in &servers {
        let mut request = tonic::Request::new(v1::ReadRequest {
            namespace: "e".into(),
            series: "k".into(),
            ..Default::default()
        });
        request.metadata_mut().insert(unskew_proto::methods::FORWARDED, "1".parse().unwrap());
        server.client.events().read(request).await.unwrap();
    }
    assert_eq!(total(|stats| stats.forwarded).await, 2 * 60);

    for name in &names {
        servers[0]
            .client
            .put_record(RecordKey { namespace: "r", group: "", key: name }, name.clone(), Condition::None)
            .await
            .unwrap();
    }
    let all_are_cached = async || {
        let found = servers[1].call("Records/GetMany", json!({"namespace": "r", "keys": names}));
        assert!(
            found["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["key"].as_str().unwrap())
                .eq(&names)
        );
        (total(|stats| stats.cache_entries).await == 60).then_some(())
    };
    eventually("each record to be cached once", all_are_cached).await;

    let address = servers[2].address();
    let shares = async || {
        members(&servers[0])
            .await
            .iter()
            .map(|member| (member.address.clone(), member.share))
            .collect::<Vec<_>>()
    };
    servers[0].run(&format!("cluster weight {address} 2")).text();
    eventually("the weight", async || shares().await.contains(&(address.into(), 0.5)).then_some(())).await;
    servers[0].run("cluster weight nowhere:1 2").fails(1, "no member");
    servers[2].signal(Signal::TERM);
    eventually("the drain", async || {
        shares().await.iter().all(|(other, share)| other != address || *share == 0.0).then_some(())
    })
    .await;
}
