//! Single requests that show whether a server serves, and how soon. Their keys are none of the workload's.

use std::time::{Duration, Instant};

use futures::future::join_all;
use unskew_client::time::timestamp;
use unskew_client::{Batch, Client, Condition, Encoding, Error, RecordKey, v1};
use unskew_store::testing::unique;

use super::servers::Servers;
use crate::support::Seen;

pub const REQUESTS: [&str; 9] = [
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
pub const READS: [&str; 4] = ["Events/Read", "Records/Get", "Sets/Count", "Feeds/Timeline"];
/// From a fault until it is known, and from its end until every request succeeds.
pub const SOON: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Probe {
    pub method: &'static str,
    pub took: Duration,
    pub outcome: Result<(), Error>,
}

/// Each of these requests at once, through each of these servers, and on `keys` keys for each.
pub async fn round(
    servers: &Servers,
    through: impl Iterator<Item = usize>,
    methods: &[&'static str],
    keys: usize,
) -> Vec<Probe> {
    let timed = async |server: usize, method: &'static str, key: usize| {
        let began = Instant::now();
        let outcome = request(&servers[server].client(), method, format!("probe-{server}-{key}")).await;
        Probe { method, took: began.elapsed(), outcome }
    };
    let mut probes = Vec::new();
    for server in through {
        for &method in methods {
            probes.extend((0..keys).map(|key| timed(server, method, key)));
        }
    }
    join_all(probes).await
}

/// Waits until these servers are ready and all these requests succeed through them. Returns how long that took.
pub async fn await_service(
    servers: &Servers,
    through: impl Iterator<Item = usize> + Clone,
    methods: &[&'static str],
) -> Duration {
    let began = Instant::now();
    loop {
        let at = began.elapsed();
        let mut failed = round(servers, through.clone(), methods, 1).await;
        failed.retain(|probe| probe.outcome.is_err());
        let readiness: Vec<_> = through.clone().map(|server| servers[server].readiness()).collect();
        if failed.is_empty() && readiness.iter().all(|text| text == "ready") {
            return began.elapsed();
        }
        assert!(at < SOON, "there is no service: {readiness:?} {failed:#?}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn request(client: &Client, method: &str, key: String) -> Result<(), Error> {
    let namespace = method.split('/').next().unwrap().to_lowercase();
    let read = v1::ReadRequest { namespace: namespace.clone(), series: key.clone(), ..Default::default() };
    let record = RecordKey { namespace: "records", group: "", key: &key };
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
        "Sets/Add" => {
            // To add a member that is there takes no write.
            let members = vec![unique("member")];
            client.sets().add(v1::ChangeSetRequest { namespace, key, members }).await?;
        }
        "Sets/Count" => drop(client.sets().count(v1::SetRequest { namespace, key }).await?),
        "Feeds/Post" => {
            let id = key.clone();
            let time = Some(timestamp(0));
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
