//! Where the queue's entries lie.
//!
//! Cassandra reads through every deleted row of a partition, and each node polls the queue once a second. So the
//! entries are hashed into a fixed number of registers, the shards, which are overwritten and never removed.
//!
//! Nodes of store version 1 know only the first queue, which has a row for each entry. It is used until the store moves
//! on. Its entries are then moved to the shards, and it is looked at again, ever more seldom, for those that came late.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Backend, STORE_VERSION_2};
use unskew_store::Span;

use super::request::SplitRequest;
use crate::namespace::Namespace;
use crate::recovered::{Recovered, Work};
use crate::{keys, limits};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3_600);

#[derive(Clone, PartialEq, Message)]
struct Shard {
    #[prost(message, repeated, tag = "1")]
    requests: Vec<SplitRequest>,
}

impl Record for Shard {
    const NAME: &'static str = "shard of the split queue";
}

impl Shard {
    /// Applies `change` to the entry of the bucket of `like`. A full shard takes no further entry.
    fn change(&mut self, like: &SplitRequest, change: impl Fn(&mut Option<SplitRequest>)) -> Result<()> {
        let place = self.requests.iter().position(|stored| {
            (stored.namespace_id, stored.bucket_start, &stored.series)
                == (like.namespace_id, like.bucket_start, &like.series)
        });
        let mut request = place.map(|place| self.requests.remove(place));
        change(&mut request);
        if place.is_none() && request.is_some() && self.encoded_len() >= limits::QUEUE_SHARD_BYTES {
            let limit = limits::QUEUE_SHARD_BYTES;
            let problem =
                format!("the queue of splits is full; the limit of each of its shards is {limit} bytes");
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        if let Some(request) = request {
            self.requests.insert(place.unwrap_or(self.requests.len()), request);
        }
        Ok(())
    }
}

/// Applies `change` atomically to the entry of the bucket of `like`.
pub(super) async fn update(
    backend: &Backend,
    like: &SplitRequest,
    change: impl Fn(&mut Option<SplitRequest>),
) -> Result<()> {
    if backend.store_version() < STORE_VERSION_2 {
        return update_first(backend, like, change).await;
    }
    let update = |stored: &mut Option<Shard>| stored.get_or_insert_default().change(like, &change);
    let key = keys::queue_shard(like.namespace_id, &like.series, like.bucket_start);
    backend.registers.update(&key, update).await.map(drop)
}

async fn update_first(
    backend: &Backend,
    like: &SplitRequest,
    change: impl Fn(&mut Option<SplitRequest>),
) -> Result<()> {
    let update = |stored: &mut Option<SplitRequest>| {
        change(stored);
        Ok(())
    };
    backend.registers.update(&like.key(), update).await.map(drop)
}

/// The entries of one namespace, or of all.
pub(super) async fn list(backend: &Backend, namespace_id: Option<i64>) -> Result<Vec<SplitRequest>> {
    if backend.store_version() < STORE_VERSION_2 {
        return list_first(backend, namespace_id).await;
    }
    let shards = backend.registers.list::<Shard>(keys::queue(), Span::ALL, usize::MAX).await?;
    let all = shards.into_iter().flat_map(|(_, shard)| shard.requests);
    Ok(all.filter(|request| namespace_id.is_none_or(|id| id == request.namespace_id)).collect())
}

async fn list_first(backend: &Backend, namespace_id: Option<i64>) -> Result<Vec<SplitRequest>> {
    let span = namespace_id.map_or(Span::ALL, |id| Span::times(id, id.saturating_add(1)));
    let requests = backend.registers.list(keys::first_queue(), span, usize::MAX).await?;
    Ok(requests.into_iter().map(|(_, request)| request).collect())
}

/// Enters a request from another queue. Its bucket may have an entry here already.
async fn merge(backend: &Backend, request: &SplitRequest) -> Result<()> {
    let merge = |stored: &mut Option<SplitRequest>| {
        let stored = stored.get_or_insert_with(|| request.clone());
        request.triggers.iter().for_each(|trigger| stored.add(*trigger));
        stored.touches += 1;
    };
    update(backend, request, merge).await
}

pub(crate) async fn migrate_forever(backend: Backend, recovered: Arc<Recovered>) {
    let mut pause = FIRST_PAUSE;
    loop {
        if backend.store_version() >= STORE_VERSION_2 {
            let migrated = migrate(&backend).await;
            let migrated = migrated.inspect_err(|error| recovered.note(Work::PollQueue, None, error));
            pause = if migrated == Ok(0) { (4 * pause).min(LONGEST_PAUSE) } else { FIRST_PAUSE };
        }
        backend.env.sleep(pause).await;
    }
}

/// Moves the entries of the first queue to the shards, and returns how many there were.
async fn migrate(backend: &Backend) -> Result<usize> {
    let requests = list_first(backend, None).await?;
    for request in &requests {
        merge(backend, request).await?;
        update_first(backend, request, |stored| drop(stored.take_if(|stored| stored == request))).await?;
    }
    Ok(requests.len())
}

/// Gives a copy of a namespace the requests of its original.
pub(crate) async fn copy_requests(
    source: &Backend,
    original: &Namespace,
    target: &Backend,
    copy: &Namespace,
) -> Result<()> {
    let mut requests = list_first(source, Some(original.id)).await?;
    if source.store_version() >= STORE_VERSION_2 {
        requests.extend(list(source, Some(original.id)).await?);
    }
    for request in requests {
        merge(target, &SplitRequest { namespace_id: copy.id, ..request }).await?;
    }
    Ok(())
}
