//! Schema agreement behind gateways.
//!
//! After a change of the schema, a driver waits until all hosts report one version. With one gateway it sees one host,
//! and would go on at once, over a connection to a node that has not heard of the change. So the gateway waits too:
//! before it answers the change, and again before it answers the driver's check. Each wait is shorter than drivers'
//! timeouts. Nodes that do not answer the gateway are not waited for.

use std::time::Duration;

use parking_lot::Mutex;
use unskew_base::Instant;

use super::Snapshot;
use crate::relay::{Call, Link, within};
use crate::wire::{Envelope, Version};

const HOLD_CHANGE: Duration = Duration::from_millis(750);
const HOLD_CHECK: Duration = Duration::from_millis(1500);
/// A check is held only this soon after a change.
const RECENT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

/// When the last one passed through.
#[derive(Default)]
pub struct SchemaChanges(Mutex<Option<Instant>>);

pub fn answer_once_agreed(call: Call, answer: Envelope) {
    let relay = call.link.relay.clone();
    if !relay.nodes.spreads_clients() {
        return call.answer(answer);
    }
    *relay.schema_changes.0.lock() = Some(relay.env.instant());
    relay.tasks.spawn("schema agreement", async move {
        wait(&call.link, answer.version, HOLD_CHANGE).await;
        call.answer(answer);
    });
}

pub async fn hold_check(link: &Link, version: Version) {
    let changed = *link.relay.schema_changes.0.lock();
    if changed.is_some_and(|at| link.relay.env.instant() < at + RECENT) {
        wait(link, version, HOLD_CHECK).await;
    }
}

async fn wait(link: &Link, version: Version, limit: Duration) {
    let env = &link.relay.env;
    let agreed = async {
        while Snapshot::read(link, version).await.is_some_and(|snapshot| dissent(link, &snapshot).is_some()) {
            env.sleep(POLL).await;
        }
    };
    within(env, limit, agreed).await;
}

/// The version of a node in use that differs from this connection's node.
pub fn dissent<'a>(link: &Link, snapshot: &'a Snapshot) -> Option<&'a [u8]> {
    let peers = snapshot.peers.iter().filter(|peer| link.relay.nodes.is_up(peer.address));
    let own = snapshot.local.cell("schema_version");
    peers.filter_map(|peer| peer.cell("schema_version")).find(|version| Some(*version) != own)
}
