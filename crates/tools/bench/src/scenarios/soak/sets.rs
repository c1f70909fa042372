//! Sets that take four new strings at a time, and are asked for a member and for a member of another set.

use std::sync::Arc;

use anyhow::{Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Client, Error, v1};

use super::keys::{Ledger, zipf};
use crate::data::uri;
use crate::server::Server;
use crate::testbed::Testbed;
use crate::timing::in_parallel;

const NAMESPACE: &str = "likes";
const SETS: usize = 1_000;
const BATCH: usize = 4;

pub struct Sets {
    client: Client,
    sets: Vec<Mutex<Ledger>>,
}

impl Sets {
    pub async fn create(testbed: &Testbed, server: &Server) -> Result<Arc<Self>> {
        server.create(NAMESPACE, Kind::Sets(Default::default())).await?;
        let sets = (0..testbed.scaled(SETS).max(2)).map(|_| Mutex::default()).collect();
        let sets = Arc::new(Self { client: server.client.clone(), sets });
        let shared = sets.clone();
        in_parallel(16, sets.sets.len(), move |set| {
            let sets = shared.clone();
            async move { sets.add_to(set).await }
        })
        .await?;
        Ok(sets)
    }

    fn member(&self, set: usize, number: usize) -> String {
        uri(number * self.sets.len() + set)
    }

    pub async fn add(&self, rng: &mut Rng) -> Result<()> {
        self.add_to(zipf(rng, self.sets.len())).await
    }

    async fn add_to(&self, set: usize) -> Result<()> {
        let write = self.sets[set].lock().begin();
        let members = (0..BATCH).map(|index| self.member(set, write * BATCH + index)).collect();
        let request = v1::ChangeSetRequest { namespace: NAMESPACE.into(), key: set.to_string(), members };
        self.client.sets().add(request).await.map_err(Error::from)?;
        self.sets[set].lock().acknowledge(write);
        Ok(())
    }

    pub async fn test(&self, rng: &mut Rng) -> Result<()> {
        let set = zipf(rng, self.sets.len());
        let settled = self.sets[set].lock().settled() * BATCH;
        let members = vec![
            self.member(set, settled - 1),
            self.member(set, rng.usize(..settled)),
            self.member((set + 1) % self.sets.len(), 0),
        ];
        let request = v1::ContainsRequest { namespace: NAMESPACE.into(), key: set.to_string(), members };
        let found = self.client.sets().contains(request).await.map_err(Error::from)?.into_inner().contains;
        ensure!(found == [true, true, false], "a set answered {found:?} for two members and a stranger");
        Ok(())
    }
}
