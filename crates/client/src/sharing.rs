//! Calls on one client that share a request.
//!
//! A call joins only a request that has not been sent, so it still sees every write that was acknowledged before it.
//! A call that finds nothing under way is sent at once.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::OptionFuture;
use prost::Message;
use tokio::sync::oneshot;
use tonic::Code;
use unskew_base::coalesce::{Coalescer, KeyQueue, KeyQueues};
use unskew_base::{Env, ErrorKind};
use unskew_proto::methods::{Subject, Target};
use unskew_proto::v1;

use crate::transport::RoutedLike;
use crate::{Client, Error, Page, RecordKey, Result, Versioned};

const LONGEST_WAIT: Duration = Duration::from_millis(2);
const KEYS_A_REQUEST: usize = 128;

/// An owner, a namespace and a group.
type Destination = (u64, String, String);
type Wanted = (String, oneshot::Sender<Result<Option<Versioned>>>);

pub(crate) struct Sharing {
    reads: Coalescer<Vec<u8>, Result<Page>>,
    gets: KeyQueues<Destination, Wanted>,
}

impl Default for Sharing {
    fn default() -> Self {
        Self { reads: Coalescer::new(Env::system()), gets: KeyQueues::default() }
    }
}

impl std::fmt::Debug for Sharing {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Sharing").field("reads", &self.reads.counts()).finish_non_exhaustive()
    }
}

impl Sharing {
    pub async fn read(&self, client: Client, request: v1::ReadRequest) -> Result<Page> {
        let identity = request.encode_to_vec();
        let shared = self.reads.read(identity, || async move { Ok(client.read_alone(request).await) });
        shared.await.map_err(|error| {
            let code =
                if error.kind == ErrorKind::Overloaded { Code::ResourceExhausted } else { Code::Unavailable };
            Error::new(code, error.message)
        })?
    }

    /// `None`, or an answer that never comes, tells the caller to ask alone.
    pub fn get_record(
        &self,
        client: &Client,
        record: RecordKey<'_>,
    ) -> Option<oneshot::Receiver<Result<Option<Versioned>>>> {
        let RecordKey { namespace, group, key } = record;
        let target = Target::new(namespace, if group.is_empty() { key } else { group }.as_bytes());
        let owner = client.transport.0.choose(Subject::Record, Some(&target), &[])?;
        let (reply, answer) = oneshot::channel();
        if let Some(queue) =
            self.gets.push((owner.hash, namespace.into(), group.into()), (key.into(), reply)).ok()?
        {
            tokio::spawn(gather(client.unshared(), queue));
        }
        Some(answer)
    }
}

/// After a request the queue waits for its end, so that calls gather, but never long: one miss must not hold up hits.
async fn gather(client: Client, mut queue: KeyQueue<Destination, Wanted>) {
    while !queue.end() {
        let mut waiting = queue.take();
        let mut last = None;
        while !waiting.is_empty() {
            let some = waiting.drain(..KEYS_A_REQUEST.min(waiting.len())).collect();
            let client = client.clone();
            let (_, namespace, group) = queue.key().clone();
            last = Some(tokio::spawn(async move { fetch(&client, namespace, group, some).await }));
        }
        let _ = tokio::time::timeout(LONGEST_WAIT, OptionFuture::from(last)).await;
    }
}

async fn fetch(client: &Client, namespace: String, group: String, mut wanted: Vec<Wanted>) {
    let like = RoutedLike {
        namespace: namespace.clone(),
        key: if group.is_empty() { wanted[0].0.clone() } else { group.clone() },
    };
    if wanted.len() == 1
        && let Some((key, reply)) = wanted.pop()
    {
        let _ = reply.send(
            client.fetch_record(RecordKey { namespace: &namespace, group: &group, key: &key }, false).await,
        );
        return;
    }
    let mut keys: Vec<_> = wanted.iter().map(|(key, _)| key.clone()).collect();
    keys.sort_unstable();
    keys.dedup();
    let mut request =
        tonic::Request::new(v1::GetManyRecordsRequest { namespace, group, keys, consistent: false });
    request.extensions_mut().insert(like);
    let Ok(answer) = client.records().get_many(request).await else { return };
    let found = answer.into_inner().records.into_iter();
    let found: HashMap<_, _> =
        found.map(|v1::Record { key, value, version, .. }| (key, Versioned { value, version })).collect();
    for (key, reply) in wanted {
        let _ = reply.send(Ok(found.get(&key).cloned()));
    }
}
