//! Records of 1 KB. A read must give a whole value of its key, no older than the last acknowledged one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Client, Condition, RecordKey};

use super::keys::zipf;
use crate::server::Server;
use crate::testbed::Testbed;
use crate::timing::in_parallel;

const NAMESPACE: &str = "profiles";
const RECORDS: usize = 10_000;

pub struct Records {
    client: Client,
    /// The highest acknowledged version of each.
    versions: Vec<AtomicU64>,
}

/// It starts with the `seed`, from which a reader can make the rest.
fn value(key: usize, seed: [u8; 8]) -> Vec<u8> {
    let mut value = vec![0; 1_000];
    Rng::with_seed(u64::from_le_bytes(seed) ^ key as u64).fill(&mut value);
    value[..8].copy_from_slice(&seed);
    value
}

fn named(key: &str) -> RecordKey<'_> {
    RecordKey { namespace: NAMESPACE, group: "", key }
}

impl Records {
    pub async fn create(testbed: &Testbed, server: &Server) -> Result<Arc<Self>> {
        server.create(NAMESPACE, Kind::Records(Default::default())).await?;
        let versions = (0..testbed.scaled(RECORDS)).map(|_| 0.into()).collect();
        let records = Arc::new(Self { client: server.client.clone(), versions });
        let shared = records.clone();
        in_parallel(32, records.versions.len(), move |key| {
            let records = shared.clone();
            async move { records.put_to(key, 0).await }
        })
        .await?;
        Ok(records)
    }

    pub async fn put(&self, rng: &mut Rng) -> Result<()> {
        self.put_to(zipf(rng, self.versions.len()), rng.u64(..)).await
    }

    async fn put_to(&self, key: usize, seed: u64) -> Result<()> {
        let value = value(key, seed.to_le_bytes());
        let version = self.client.put_record(named(&key.to_string()), value, Condition::None).await?;
        self.versions[key].fetch_max(version, Ordering::SeqCst);
        Ok(())
    }

    pub async fn get(&self, rng: &mut Rng) -> Result<()> {
        let key = zipf(rng, self.versions.len());
        let acknowledged = self.versions[key].load(Ordering::SeqCst);
        let found = self.client.get_record(named(&key.to_string())).await?.context("a record is missing")?;
        ensure!(found.version >= acknowledged, "a record was older than an acknowledged write");
        let is_whole = found.value.first_chunk().is_some_and(|seed| found.value == value(key, *seed));
        ensure!(is_whole, "a record had a value that was never written to it");
        Ok(())
    }
}
