//! A small table-metadata service on records, of the kind that query engines ask before every query.
//!
//! A table is a group: its schema, its current snapshot and its partitions have the same owners, are listed together,
//! and are cached for as long as suits each. Writers commit snapshots by compare-and-set, so none is lost.
//!
//! ```text
//! unskew serve &
//! cargo run -p unskew-client --example table_metadata -- 127.0.0.1:7070
//! ```

use std::error::Error;
use std::time::Duration;

use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Client, Code, Condition, RecordKey, time, v1};

const NAMESPACE: &str = "table-metadata";

#[derive(Clone)]
struct Table {
    client: Client,
    name: &'static str,
}

impl Table {
    fn key<'a>(&self, key: &'a str) -> RecordKey<'a> {
        RecordKey { namespace: NAMESPACE, group: self.name, key }
    }

    /// Adds a partition, and makes it part of the next snapshot, whose number it returns.
    async fn commit(&self, day: u32) -> unskew_client::Result<u64> {
        let partition = format!("partition/2026-03-{day:02}");
        self.client
            .put_record(self.key(&partition), format!("s3://lake/{}/{day}", self.name), Condition::None)
            .await?;
        loop {
            let (number, condition) = match self.client.get_record(self.key("snapshot")).await? {
                Some(current) => (snapshot_number(&current.value) + 1, Condition::Version(current.version)),
                None => (1, Condition::Absent),
            };
            match self.client.put_record(self.key("snapshot"), number.to_be_bytes().to_vec(), condition).await
            {
                // Another writer was first.
                Err(error) if error.code() == Code::FailedPrecondition => {}
                outcome => return outcome.map(|_| number),
            }
        }
    }

    async fn partitions(&self) -> unskew_client::Result<Vec<String>> {
        let mut request = v1::ListRecordsRequest {
            namespace: NAMESPACE.into(),
            group: self.name.into(),
            ..Default::default()
        };
        let mut days = Vec::new();
        loop {
            let page = self.client.records().list(request.clone()).await?.into_inner();
            days.extend(
                page.records
                    .iter()
                    .filter_map(|record| record.key.strip_prefix("partition/"))
                    .map(String::from),
            );
            if page.next_page_token.is_empty() {
                return Ok(days);
            }
            request.page_token = page.next_page_token;
        }
    }
}

fn snapshot_number(value: &[u8]) -> u64 {
    value.try_into().map_or(0, u64::from_be_bytes)
}

async fn create_namespace(client: &Client) -> unskew_client::Result<()> {
    let class = |pattern: &str, seconds| v1::TtlClass {
        pattern: pattern.into(),
        ttl: Some(time::duration(Duration::from_secs(seconds))),
        ..Default::default()
    };
    let ttl_classes = vec![class("schema", 4 * 3_600), class("snapshot", 600), class("partition/*", 60)];
    let kind = Some(Kind::Records(v1::RecordsSettings { ttl_classes, ..Default::default() }));
    match client
        .namespaces()
        .create(v1::CreateNamespaceRequest { name: NAMESPACE.into(), kind, workload: None })
        .await
    {
        Err(status) if status.code() != Code::AlreadyExists => Err(status.into()),
        _ => Ok(()),
    }
}

/// Returns what a reader finds in the end.
pub async fn run(url: &str) -> Result<String, Box<dyn Error>> {
    let table = Table { client: Client::connect(url).await?, name: "sales.orders" };
    create_namespace(&table.client).await?;
    table
        .client
        .put_record(table.key("schema"), "id bigint, total decimal, day date", Condition::None)
        .await?;
    futures::future::try_join_all((1..=8).map(|day| table.commit(day))).await?;

    // Before a burst of queries: from now on the table's records come from its owners' memory.
    table
        .client
        .records()
        .prefetch(v1::PrefetchRequest { namespace: NAMESPACE.into(), group: table.name.into() })
        .await?;
    let schema = table.client.get_record(table.key("schema")).await?.ok_or("the table has no schema")?;
    let snapshot =
        table.client.get_record(table.key("snapshot")).await?.ok_or("the table has no snapshot")?;
    let columns = String::from_utf8_lossy(&schema.value);
    let partitions = table.partitions().await?.len();
    Ok(format!(
        "{} ({columns}) is at snapshot {}, with {partitions} partitions",
        table.name,
        snapshot_number(&snapshot.value)
    ))
}

#[cfg(not(test))]
#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", run(&std::env::args().nth(1).unwrap_or("127.0.0.1:7070".into())).await?);
    Ok(())
}
