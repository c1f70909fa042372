//! The database without a quorum: every kind of request fails quickly and says that nothing happened, the servers
//! turn unready, and all of it comes back by itself.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rustix::process::Signal;
use unskew_client::time::timestamp;
use unskew_client::{Batch, Client, Code, Condition, Encoding, Error, RecordKey, v1};

use super::stage::Database;
use super::work::Journal;
use crate::support::{Seen, Server, eventually};

/// What a request may take to fail once the outage is known.
const QUICK: Duration = Duration::from_secs(2);
/// From the fault until then, and from the database's return until every request succeeds.
const SOON: Duration = Duration::from_secs(30);
const REQUESTS: [&str; 9] = [
    "Events/Write",
    "Events/Read",
    "Events/Scan",
    "Records/Put",
    "Records/Get",
    "Sets/Add",
    "Sets/Count",
    "Feeds/Post",
    "Feeds/Timeline",
];

/// Makes a request on a key that the workload leaves alone.
async fn request(client: &Client, method: &str) -> Result<(), Error> {
    let (namespace, key) = (method.split('/').next().unwrap().to_lowercase(), "probe".to_owned());
    let read = v1::ReadRequest { namespace: namespace.clone(), series: key.clone(), ..Default::default() };
    let record = RecordKey { namespace: "records", group: "", key: "probe" };
    match method {
        "Events/Write" => {
            let mut batch = Batch::new();
            batch.push(&key, 0, "", [], b"");
            client.write(&namespace, batch).await?;
        }
        "Events/Read" => drop(client.read(read).await?),
        "Events/Scan" => drop(Seen::scan(client, read, Encoding::Plain).await?),
        "Records/Put" => drop(client.put_record(record, "", Condition::None).await?),
        "Records/Get" => drop(client.get_record(record).await?),
        "Sets/Add" => drop(
            client.sets().add(v1::ChangeSetRequest { namespace, members: vec![key.clone()], key }).await?,
        ),
        "Sets/Count" => drop(client.sets().count(v1::SetRequest { namespace, key }).await?),
        "Feeds/Post" => {
            let (id, time) = (key.clone(), Some(timestamp(0)));
            client
                .feeds()
                .post(v1::PostRequest { namespace, author: key, id, time, ..Default::default() })
                .await?;
        }
        _ => drop(
            client
                .feeds()
                .timeline(v1::TimelineRequest { namespace, user: key, ..Default::default() })
                .await?,
        ),
    }
    Ok(())
}

pub struct Outages<'a> {
    pub database: &'a Database,
    pub servers: &'a [Server],
    pub journal: &'a Journal,
}

impl Outages<'_> {
    pub async fn freeze(&self, nodes: usize) {
        (0..nodes).for_each(|node| self.database.signal(node, Signal::STOP));
        self.fails(&format!("{nodes} nodes frozen")).await;
        (0..nodes).for_each(|node| self.database.signal(node, Signal::CONT));
        self.recovers("thawed").await;
    }

    pub async fn kill(&self, nodes: usize) {
        join_all((0..nodes).map(|node| self.database.kill(node))).await;
        self.fails(&format!("{nodes} nodes killed")).await;
    }

    pub async fn revive(&self) {
        self.database.revive().await;
        self.recovers("restarted").await;
    }

    /// Every request on every server at once, with how long each took.
    async fn round(&self) -> Vec<(&'static str, Duration, Result<(), Error>)> {
        let timed = async |(server, method): (&Server, &'static str)| {
            let began = Instant::now();
            let outcome = request(&server.client.unshared(), method).await;
            (method, began.elapsed(), outcome)
        };
        join_all(self.servers.iter().flat_map(|server| REQUESTS.map(|method| (server, method))).map(timed))
            .await
    }

    fn all_say(&self, readiness: &str) -> bool {
        self.servers.iter().all(|server| server.get("/readyz").trim_end() == readiness)
    }

    async fn fails(&self, fault: &str) {
        let (began, mut longest) = (Instant::now(), Duration::ZERO);
        let is_clear = |error: &Error| error.code() == Code::Unavailable && error.message().contains("store");
        let known = eventually("requests to fail quickly", async || {
            let (at, round) = (began.elapsed(), self.round().await);
            longest = round.iter().map(|(_, took, _)| *took).fold(longest, Duration::max);
            let is_quick =
                round.iter().all(|(_, took, outcome)| *took < QUICK && outcome.as_ref().is_err_and(is_clear));
            assert!(at < SOON, "{fault}: {round:#?}");
            (is_quick && self.all_say("the store does not answer")).then_some(at)
        })
        .await;
        let mut slowest = Duration::ZERO;
        for _ in 0..10 {
            for (method, took, outcome) in self.round().await {
                assert!(
                    took < QUICK && outcome.as_ref().is_err_and(is_clear),
                    "{fault}: {method} took {took:?}: {outcome:?}"
                );
                slowest = slowest.max(took);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let error = request(&self.servers[0].client, REQUESTS[0]).await.unwrap_err();
        self.journal.note(format!(
            "{fault}: requests took up to {longest:.1?} to fail, and after {known:.1?} up to {slowest:.1?}: {error}"
        ));
    }

    async fn recovers(&self, remedy: &str) {
        let began = Instant::now();
        eventually("service to return", async || {
            let (at, round) = (began.elapsed(), self.round().await);
            assert!(at < SOON, "{remedy}: {round:#?}");
            tokio::time::sleep(Duration::from_millis(200)).await;
            (round.iter().all(|(.., outcome)| outcome.is_ok()) && self.all_say("ready")).then_some(())
        })
        .await;
        self.journal.note(format!("{remedy}: every request succeeds after {:.1?}", began.elapsed()));
    }
}
