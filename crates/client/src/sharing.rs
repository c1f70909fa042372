//! Calls on one client that share a request.
//!
//! A call joins only a request that has not been sent, so it still sees every write that was acknowledged before it.
//! A call that finds nothing under way is sent at once, unless its owner has just refused one for the load.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::oneshot;
use tonic::Code;
use unskew_base::coalesce::{Coalescer, KeyQueue, KeyQueues};
use unskew_base::{Backoff, Env, ErrorKind};
use unskew_proto::methods::{Subject, Target};
use unskew_proto::v1;

use crate::transport::RoutedLike;
use crate::{Client, Error, Page, RecordKey, Result, Versioned};

const LONGEST_WAIT: Duration = Duration::from_millis(2);
const KEYS_A_REQUEST: usize = 128;
const AFTER_REFUSAL: Backoff =
    Backoff::starting_at(Duration::from_millis(4)).up_to(Duration::from_millis(128));

/// An owner, a namespace and a group.
type Destination = (u64, String, String);
type Wanted = (String, oneshot::Sender<Result<Option<Versioned>>>);

pub(crate) struct Sharing {
    reads: Coalescer<Vec<u8>, Result<Page>>,
    gets: KeyQueues<Destination, Wanted>,
    refusals: Arc<Refusals>,
}

/// How many requests in a row an owner has refused in a namespace.
struct Refusals {
    env: Env,
    counts: Mutex<HashMap<(u64, String), u32>>,
}

impl Refusals {
    fn note(&self, (owner, namespace, _): &Destination, is_refused: bool) {
        let mut counts = self.counts.lock();
        if is_refused {
            let count = counts.entry((*owner, namespace.clone())).or_default();
            *count = count.saturating_add(1);
        } else if !counts.is_empty() {
            counts.remove(&(*owner, namespace.clone()));
        }
    }

    /// Calls gather meanwhile, so the owner gets fewer requests.
    async fn back_off(&self, (owner, namespace, _): &Destination) {
        let count = self
            .counts
            .lock()
            .iter()
            .find(|((of, name), _)| of == owner && name == namespace)
            .map(|(_, count)| *count);
        if let Some(count) = count {
            self.env.sleep(AFTER_REFUSAL.pause_after(&self.env, count - 1)).await;
        }
    }
}

impl Default for Sharing {
    fn default() -> Self {
        let refusals = Refusals { env: Env::system(), counts: Mutex::default() }.into();
        Self { reads: Coalescer::new(Env::system()), gets: KeyQueues::default(), refusals }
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
            tokio::spawn(gather(client.unshared(), self.refusals.clone(), queue));
        }
        Some(answer)
    }
}

/// After a request the queue waits for its end, so that calls gather, but never long: one miss must not hold up hits.
async fn gather(client: Client, refusals: Arc<Refusals>, mut queue: KeyQueue<Destination, Wanted>) {
    while !queue.end() {
        refusals.back_off(queue.key()).await;
        let mut waiting = queue.take();
        let mut last = None;
        while !waiting.is_empty() {
            let some = waiting.drain(..KEYS_A_REQUEST.min(waiting.len())).collect();
            let client = client.clone();
            let refusals = refusals.clone();
            let destination = queue.key().clone();
            last = Some(tokio::spawn(async move { fetch(&client, &refusals, destination, some).await }));
        }
        let _ = tokio::time::timeout(LONGEST_WAIT, OptionFuture::from(last)).await;
    }
}

async fn fetch(client: &Client, refusals: &Refusals, destination: Destination, wanted: Vec<Wanted>) {
    let (_, namespace, group) = &destination;
    let found = match &wanted[..] {
        [(key, _)] => {
            let found = client.fetch_record(RecordKey { namespace, group, key }, false).await;
            found.map(|found| found.map(|record| (key.clone(), record)).into_iter().collect())
        }
        _ => fetch_many(client, &destination, wanted.iter().map(|(key, _)| key.clone()).collect()).await,
    };
    refusals.note(&destination, found.as_ref().is_err_and(|error| error.code() == Code::ResourceExhausted));
    // Any other failure may be one key's. To ask again after a passing one would multiply the load that caused it.
    if wanted.len() == 1 || found.as_ref().err().is_none_or(Error::may_pass) {
        for (key, reply) in wanted {
            let _ = reply.send(found.as_ref().map(|found| found.get(&key).cloned()).map_err(Error::clone));
        }
    }
}

async fn fetch_many(
    client: &Client,
    (_, namespace, group): &Destination,
    mut keys: Vec<String>,
) -> Result<HashMap<String, Versioned>> {
    let like = RoutedLike {
        namespace: namespace.clone(),
        key: if group.is_empty() { &keys[0] } else { group }.clone(),
    };
    keys.sort_unstable();
    keys.dedup();
    let request = v1::GetManyRecordsRequest {
        namespace: namespace.clone(),
        group: group.clone(),
        keys,
        consistent: false,
    };
    let mut request = tonic::Request::new(request);
    request.extensions_mut().insert(like);
    let found = client.records().get_many(request).await?.into_inner().records.into_iter();
    Ok(found.map(|v1::Record { key, value, version, .. }| (key, Versioned { value, version })).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::future::join_all;
    use tokio::net::TcpListener;

    use super::*;

    /// Fails every call on records with `code`, and counts them.
    async fn failing(code: Code) -> (Client, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let calls = Arc::<AtomicUsize>::default();
        let counted = calls.clone();
        tokio::spawn(async move {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            while let Some(Ok((request, mut reply))) = connection.accept().await {
                let is_on_records = request.uri().path().contains("Records");
                counted.fetch_add(is_on_records.into(), Relaxed);
                let status = tonic::Status::new(if is_on_records { code } else { Code::Unimplemented }, "no");
                tokio::spawn(async move {
                    let mut body = request.into_body();
                    while body.data().await.is_some() {}
                    drop(reply.send_response(status.into_http(), true));
                });
            }
        });
        (Client::connect_only(&address).await.unwrap(), calls)
    }

    async fn get(client: &Client, key: usize) -> Code {
        client
            .get_record(RecordKey { namespace: "n", group: "", key: &key.to_string() })
            .await
            .unwrap_err()
            .code()
    }

    #[tokio::test]
    async fn only_a_failure_that_may_be_one_keys_is_tried_again_for_each() {
        for (code, requests) in [(Code::ResourceExhausted, 1), (Code::InvalidArgument, 21)] {
            let (client, calls) = failing(code).await;
            assert_eq!(join_all((0..20).map(|key| get(&client, key))).await, [code; 20]);
            assert_eq!(calls.load(Relaxed), requests);
        }
    }

    #[tokio::test]
    async fn refusals_in_a_row_make_the_next_request_wait() {
        let (client, _) = failing(Code::ResourceExhausted).await;
        for key in 0..6 {
            get(&client, key).await;
        }
        let began = unskew_base::Instant::now();
        get(&client, 0).await;
        assert!(began.elapsed() >= Duration::from_millis(64));
    }
}
