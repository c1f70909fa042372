//! What follows from the database's nodes: the capacity of the gate, and which of them need no connection.
//!
//! Requests go to the local data centre. Of another, only the clocks are read, and on ScyllaDB a node coordinates that
//! data centre's quorum. A few nodes do for both.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::RwLock;
use scylla::cluster::ClusterState;
use scylla::cluster::metadata::Peer;
use scylla::policies::host_filter::HostFilter;
use unskew_base::gate::CAPACITY;
use uuid::Uuid;

use super::clock::{PANEL, by_turns};

/// So many nodes hold one set of replicas, and get the gate's usual capacity.
const FEWEST_NODES: usize = 3;
/// The driver closes a connection on which over 1,024 abandoned requests are unanswered. All that are in flight may be at
/// one slow node, which has two connections, and so 768 on each.
const MOST_NODES: usize = 9;

/// For so many nodes in the local data centre.
pub fn capacity(nodes: usize) -> usize {
    CAPACITY * nodes.clamp(FEWEST_NODES, MOST_NODES) / FEWEST_NODES
}

/// The driver asks it whenever it reads the list of nodes, which it does once a minute.
#[derive(Default)]
pub struct UnusedNodes(RwLock<BTreeSet<Uuid>>);

/// A node's id, data centre and rack.
type Placement<'a> = (Uuid, Option<&'a str>, Option<&'a str>);

impl UnusedNodes {
    pub fn update(&self, cluster: &ClusterState, local_dc: &str) {
        let nodes = cluster.get_nodes_info().iter();
        let nodes = nodes.map(|node| (node.host_id, node.datacenter.as_deref(), node.rack.as_deref()));
        *self.0.write() = unused(nodes.collect(), local_dc);
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }
}

impl HostFilter for UnusedNodes {
    fn accept(&self, peer: &Peer) -> bool {
        !self.0.read().contains(&peer.host_id)
    }
}

/// Each other data centre keeps the nodes that are first in the order from which the panel of clocks is chosen.
fn unused(mut nodes: Vec<Placement>, local_dc: &str) -> BTreeSet<Uuid> {
    nodes.retain(|(_, dc, _)| dc.is_some_and(|dc| dc != local_dc));
    nodes.sort_unstable();
    let mut kept = BTreeMap::<_, usize>::new();
    let is_surplus = |(_, dc, _): &Placement| {
        let count = kept.entry(dc.map(str::to_owned)).or_default();
        *count += 1;
        *count > PANEL
    };
    by_turns(nodes, |(_, dc, rack)| (*dc, *rack)).filter(is_surplus).map(|(id, ..)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cql::clock::spread;

    #[test]
    fn the_capacity_grows_with_the_nodes_up_to_a_bound() {
        assert_eq!([0, 1, 3, 6, 9, 300].map(capacity), [512, 512, 512, 1_024, 1_536, 1_536]);
    }

    #[test]
    fn every_local_node_and_every_clock_is_used_and_few_others() {
        let place = |id: usize| {
            let dc = ["here", "far", "farther"][id * id % 7 % 3];
            (Uuid::from_u128(id as u128), Some(dc), Some(["a", "b", "c"][id % 5 % 3]))
        };
        let nodes: Vec<_> = (0..90).map(place).collect();
        let unused = unused(nodes.clone(), "here");
        let count = |dc, is_used| {
            nodes.iter().filter(|node| node.1 == Some(dc) && unused.contains(&node.0) != is_used).count()
        };
        assert_eq!([count("here", false), count("far", true), count("farther", true)], [0, PANEL, PANEL]);
        assert!(spread(nodes, |node| (node.1, node.2)).iter().all(|clock| !unused.contains(&clock.0)));
    }
}
