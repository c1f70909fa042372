//! What a driver is told of the cluster.
//!
//! A driver learns addresses from `system.local`, `system.peers`, `system.peers_v2` and events, and goes round the proxy
//! if any of them names a node. So each such `read` runs on the database, which gives it its columns, its errors and
//! every value that is no address. Then `rewrite` puts the proxies in the nodes' places, as the `view` of the mode has
//! them. The view is made from a `snapshot` of those tables, read on the client's own connection.
//!
//! A driver behind gateways cannot see whether the nodes agree on the schema, so `agreement` waits for that.

mod agreement;
mod read;
mod rewrite;
mod snapshot;
#[cfg(test)]
mod tests;
mod view;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

pub use agreement::{SchemaChanges, answer_once_agreed};
pub use read::{TopologyRead, is_read_of_it};
pub use snapshot::Snapshot;

use self::view::View;
use crate::relay::{Call, Link, Mode};
use crate::wire::{Cursor, Envelope, Outcome, Put, Response, Version, code};

/// A proxy reads the topology at a login if it has not for this long. An event makes it read sooner.
const OLD: Duration = Duration::from_secs(30);
/// Every driver's connection brings the same event, and the tables change a moment after it.
const AFTER_EVENT: Duration = Duration::from_secs(1);

/// Answers a read of one of the three tables.
pub fn answer(call: Call, read: Arc<TopologyRead>) {
    let relay = call.link.relay.clone();
    relay.tasks.spawn("topology read", async move {
        match rewritten(&call, &read).await {
            Some(answer) => call.answer(answer),
            None if call.is_closed() => {}
            None => call.refuse(code::OVERLOADED, "The proxy could not read the topology"),
        }
    });
}

async fn rewritten(call: &Call, read: &TopologyRead) -> Option<Envelope> {
    let link = &call.link;
    let version = call.request().version;
    if read.checks_agreement() {
        agreement::hold_check(link, version).await;
    }
    let with_metadata = call.request().asking_for_metadata();
    let skips_metadata = with_metadata.is_some();
    let mut answer = link.ask(with_metadata.unwrap_or_else(|| call.request().clone())).await.ok()?;
    if let Outcome::Rows(rows) = Response::parse(&answer).ok()?.outcome
        && read.needs_view()
    {
        let view = View::new(link, &learn(link, version).await?);
        answer = rewrite::rewrite(read, call.request(), &answer, rows, &view)?;
    }
    match Response::parse(&answer).ok()?.outcome {
        Outcome::Rows(rows) if skips_metadata => Some(answer.without_metadata(rows)),
        _ => Some(answer),
    }
}

async fn learn(link: &Link, version: Version) -> Option<Snapshot> {
    let snapshot = Snapshot::read(link, version).await?;
    if let Mode::Sidecar { peers } = &link.relay.config.mode {
        let sidecars = snapshot.peers.iter().filter_map(|node| view::sidecar_of(node.address, link, peers));
        *link.relay.sidecars.lock() = Some(sidecars.collect());
    }
    link.relay.nodes.learn(&snapshot).await;
    Some(snapshot)
}

pub fn refresh_if_old(link: &Arc<Link>, version: Version) {
    if link.relay.nodes.claim_refresh(OLD) {
        refresh(link.clone(), version, Duration::ZERO);
    }
}

fn refresh(link: Arc<Link>, version: Version, delay: Duration) {
    link.relay.clone().tasks.spawn("topology refresh", async move {
        if !delay.is_zero() {
            link.relay.env.sleep(delay).await;
        }
        learn(&link, version).await;
    });
}

/// The event as the client should get it, if at all.
pub fn event(link: &Arc<Link>, event: Envelope) -> Option<Envelope> {
    let Outcome::Other(body) = Response::parse(&event).ok()?.outcome else { return None };
    let body = &mut Cursor(body);
    let kind = body.string().ok()?;
    if !matches!(kind, "TOPOLOGY_CHANGE" | "STATUS_CHANGE") {
        return Some(event);
    }
    let Mode::Sidecar { peers } = &link.relay.config.mode else {
        if link.relay.nodes.claim_refresh(AFTER_EVENT) {
            refresh(link.clone(), event.version, AFTER_EVENT);
        }
        return None;
    };
    let change = body.string().ok()?;
    let length = body.byte().ok()?;
    let ip = snapshot::ip(body.take(length.into()).ok()?)?;
    let node = SocketAddr::new(ip, body.int().ok()?.try_into().ok()?);
    let proxy = view::sidecar_of(node, link, peers)?;
    let octets = snapshot::octets(proxy.ip());
    let mut body = Vec::new();
    body.put_string(kind);
    body.put_string(change);
    body.put_u8(octets.len() as u8);
    body.put_slice(&octets);
    body.put_i32(proxy.port().into());
    Some(Envelope { flags: 0, body: body.into(), ..event })
}
