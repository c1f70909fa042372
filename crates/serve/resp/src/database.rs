//! A Redis database is a sets namespace. The first write creates it, and until then it reads as empty.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use unskew_base::{Error, ErrorKind};
use unskew_sets::{Edit, KeyEntry, Namespace, SetKey, Sets, SettingsPatch, View};

use crate::commands::{Answer, Command};
use crate::failure::{Failure, Result};
use crate::reply::Reply;
use crate::server::Server;

/// The keys that one command changes at once.
const KEYS_AT_ONCE: usize = 256;

#[derive(Clone)]
pub struct Database<'a> {
    pub server: &'a Server,
    pub sets: View<'a>,
    pub number: usize,
    pub namespace: Option<Arc<Namespace>>,
}

impl<'a> Database<'a> {
    pub async fn open(server: &'a Server, number: usize, creates: bool) -> Result<Self, Error> {
        let sets = &*server.sets;
        let name = &server.databases[number];
        let namespace = match sets.namespaces().peek(name) {
            None => Box::pin(find(sets, name, creates)).await?,
            known => known,
        };
        Ok(Self { server, sets: sets.view(), number, namespace })
    }

    /// Another database, in the same transaction if this is in one.
    pub async fn other(&self, number: usize, creates: bool) -> Result<Self, Error> {
        Ok(Self { sets: self.sets.clone(), ..Self::open(self.server, number, creates).await? })
    }

    pub fn run<'b>(&'b self, command: &'b Command) -> BoxFuture<'b, Answer> {
        match command.spec.handler() {
            Some(handler) => handler(self, command.own_arguments()),
            None => {
                Box::pin(std::future::ready(Reply::Error(Failure::fixed("ERR not a command on data")).into()))
            }
        }
    }

    /// In milliseconds since 1970.
    pub fn now(&self) -> i64 {
        self.sets.now() / 1_000
    }

    /// `None` where the namespace does not exist.
    pub fn key(&self, name: &[u8]) -> Result<Option<SetKey>> {
        Ok(self.namespace.as_ref().map(|namespace| SetKey::new(namespace, name)).transpose()?)
    }

    /// None where the namespace does not exist.
    pub fn keys(&self, names: &[Bytes]) -> Result<Vec<SetKey>> {
        names.iter().filter_map(|name| self.key(name).transpose()).collect()
    }

    /// For the commands that write, before which the namespace is created.
    pub fn key_to_write(&self, name: &[u8]) -> Result<SetKey> {
        self.key(name)?.ok_or(Failure::fixed("ERR the database has no namespace"))
    }

    pub async fn entry(&self, name: &[u8]) -> Result<KeyEntry> {
        let Some(key) = self.key(name)? else { return Ok(KeyEntry::default()) };
        Ok(self.sets.entry(&key).await?)
    }

    pub async fn exists(&self, name: &[u8]) -> Result<bool> {
        let Some(key) = self.key(name)? else { return Ok(false) };
        Ok(self.sets.exists(&key).await?)
    }

    /// Changes a key atomically, unless `decide` fails. The change has its place in the key's queue after the first poll.
    pub async fn edit(
        &self,
        name: &[u8],
        decide: impl Fn(&KeyEntry) -> Result<(Edit, Reply)> + Send + Sync + 'static,
    ) -> Result<Reply> {
        let decide = move |entry: &KeyEntry| {
            decide(entry).unwrap_or_else(|failure| (Edit::Keep, Reply::Error(failure)))
        };
        Ok(self.sets.edit(&self.key_to_write(name)?, decide).await?)
    }

    /// Changes keys, and returns how many existed. Outside a transaction each changes on its own.
    pub async fn edit_each(&self, edits: Vec<(SetKey, Edit)>) -> Result<u64, Error> {
        let is_one = edits.len() == 1 || self.sets.is_transaction();
        let mut existed = 0;
        let apply = |(key, edit): (SetKey, Edit)| async move { self.sets.overwrite(&key, edit).await };
        let mut outcomes = stream::iter(edits).map(apply).buffer_unordered(KEYS_AT_ONCE);
        while let Some(outcome) = outcomes.next().await {
            existed += u64::from(outcome.map_err(|error| if is_one { error } else { error.uncertain() })?);
            tokio::task::consume_budget().await;
        }
        Ok(existed)
    }
}

async fn find(sets: &Sets, name: &str, creates: bool) -> Result<Option<Arc<Namespace>>, Error> {
    match sets.namespaces().get(name).await {
        Err(error) if error.kind == ErrorKind::NotFound && creates => {
            create(sets, name).await.map(Some).map_err(Error::not_applied)
        }
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(Error::not_applied),
    }
}

async fn create(sets: &Sets, name: &str) -> Result<Arc<Namespace>, Error> {
    match sets.create_namespace(name, SettingsPatch::default()).await {
        Err(error) if error.kind == ErrorKind::AlreadyExists => sets.namespaces().fetch(name).await,
        created => created.inspect(|_| crate::audit::log_creation(name)),
    }
}
