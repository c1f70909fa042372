//! The cluster of proxies that a driver sees.
//!
//! A sidecar stands for its node. A gateway's connections go to many nodes, yet a driver must find the same host behind
//! an address each time. So the gateways, in the order of their addresses, take the host ids, racks and tokens of the
//! local nodes, in the order of their host ids. Every gateway works that out alike. Where there are more gateways than
//! nodes, the rest get a host id and a token from their address.

use std::net::SocketAddr;

use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_128;

use super::agreement;
use super::snapshot::{Cells, DatabaseNode, Snapshot};
use crate::relay::{Link, Mode, Sidecar};
use crate::wire::Put;

pub struct View {
    pub own: Proxy,
    pub others: Vec<Proxy>,
}

pub struct Proxy {
    pub address: SocketAddr,
    /// Those of the node that it stands for.
    pub cells: Cells,
}

impl View {
    pub fn new(link: &Link, snapshot: &Snapshot) -> Self {
        match &link.relay.config.mode {
            Mode::Gateway { peers } => Self::of_gateways(link, snapshot, peers),
            Mode::Sidecar { peers } => {
                let proxy = |node: &DatabaseNode| {
                    let address = sidecar_of(node.address, link, peers);
                    if address.is_none() {
                        tracing::warn!(node = %node.address, "a node is hidden from drivers: name its sidecar in --peers");
                    }
                    Some(Proxy { address: address?, cells: node.cells.clone() })
                };
                let own = Proxy { address: link.address, cells: snapshot.local.cells.clone() };
                Self { own, others: snapshot.peers.iter().filter_map(proxy).collect() }
            }
        }
    }

    fn of_gateways(link: &Link, snapshot: &Snapshot, peers: &[SocketAddr]) -> Self {
        let data_center = snapshot.local.data_center();
        let is_member =
            |node: &&DatabaseNode| node.data_center() == data_center && node.cell("tokens").is_some();
        let mut nodes: Vec<_> = snapshot.nodes().filter(is_member).collect();
        nodes.sort_by_key(|node| node.cell("host_id"));
        let mut addresses = [peers, &[link.address]].concat();
        addresses.sort();
        addresses.dedup();
        // The node that a gateway stands for may be down, and its version then says nothing.
        let version = agreement::dissent(link, snapshot).or(snapshot.local.cell("schema_version"));
        let gateway = |address: SocketAddr| {
            let node = addresses.binary_search(&address).ok().and_then(|rank| nodes.get(rank));
            let mut cells = node.map_or_else(
                || invented(address, nodes.first().unwrap_or(&&snapshot.local)),
                |node| node.cells.clone(),
            );
            cells.extend(version.map(|version| ("schema_version".into(), version.into())));
            Proxy { address, cells }
        };
        let others = addresses.iter().copied().filter(|address| *address != link.address);
        Self { own: gateway(link.address), others: others.map(gateway).collect() }
    }
}

fn invented(address: SocketAddr, like: &DatabaseNode) -> Cells {
    let hash = xxh3_128(address.to_string().as_bytes());
    let mut host_id = hash.to_be_bytes();
    host_id[6] = host_id[6] & 0x0F | 0x40;
    host_id[8] = host_id[8] & 0x3F | 0x80;
    // Eighteen digits are a token of every partitioner.
    let lowest = 10u128.pow(17);
    let mut tokens = Vec::new();
    tokens.put_i32(1);
    tokens.put_long_string(&(lowest + hash % (9 * lowest)).to_string());
    let mut cells = like.cells.clone();
    cells.extend([("host_id".into(), host_id.into()), ("tokens".into(), tokens)]);
    cells
}

/// `None` if the rule would name the node itself.
pub fn sidecar_of(node: SocketAddr, link: &Link, peers: &[Sidecar]) -> Option<SocketAddr> {
    let listed = peers.iter().find(|peer| peer.node == node.ip()).map(|peer| peer.proxy);
    let beside = SocketAddr::new(node.ip(), link.address.port());
    (node == link.node).then_some(link.address).or(listed).or((beside != node).then_some(beside))
}
