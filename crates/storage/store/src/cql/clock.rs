//! Reading the clocks of the database's nodes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use scylla::cluster::Node;
use scylla::value::CqlTimestamp;

use super::Cql;
use super::link::unreadable;
use super::single_node::statement_for_node;
use crate::{Quorum, Result, StoreError};

/// So many clocks outvote two wrong ones, and with three racks outlive the loss of one.
pub(super) const PANEL: usize = 5;
/// Unlike `now()`, this follows a clock that is set back.
const SELECT: &str = "SELECT currentTimestamp() FROM system.local WHERE key = 'local'";

impl Cql {
    /// The addresses of the nodes whose clocks count. Every process that shares a quorum chooses the same.
    pub(super) fn panel(&self) -> Vec<Arc<str>> {
        let Ok(cluster) = self.link.session().map(|session| session.get_cluster_state()) else {
            return Vec::new();
        };
        let is_in_quorum = |node: &&Arc<Node>| {
            self.quorum != Quorum::Local || node.datacenter.as_ref() == Some(&self.link.dc)
        };
        let mut nodes: Vec<_> = cluster.get_nodes_info().iter().filter(is_in_quorum).collect();
        nodes.sort_by_key(|node| node.host_id);
        let mut panel = spread(nodes.clone(), |node| (&node.datacenter, &node.rack));
        if !panel.iter().any(|node| node.is_connected()) {
            panel.extend(nodes.into_iter().find(|node| node.is_connected()));
        }
        panel.into_iter().map(|node| node.address.to_string().into()).collect()
    }

    /// It waits behind no other request and is not repeated, because a slow answer says little.
    pub(super) async fn read_clock(&self, address: &str) -> Result<RangeInclusive<i64>> {
        let unavailable = |cause: String| StoreError::Unavailable(format!("{address}: {cause}"));
        let session = self.link.session()?;
        let cluster = session.get_cluster_state();
        let node = cluster.get_nodes_info().iter().find(|node| node.address.to_string() == address);
        let statement = statement_for_node(node.ok_or_else(|| unavailable("it has left".into()))?, SELECT);
        let reply =
            session.query_unpaged(statement, ()).await.map_err(|error| unavailable(error.to_string()))?;
        let (CqlTimestamp(millis),) =
            reply.into_rows_result().map_err(unreadable)?.first_row().map_err(unreadable)?;
        let micros = millis.saturating_mul(1_000);
        Ok(micros..=micros.saturating_add(999))
    }
}

/// An even number has no middle, so one is left out, unless there are only two.
pub(super) fn spread<N, R: Ord>(nodes: Vec<N>, rack: impl Fn(&N) -> R) -> Vec<N> {
    let size = nodes.len() - usize::from(nodes.len() > 2 && nodes.len().is_multiple_of(2));
    by_turns(nodes, rack).take(size.min(PANEL)).collect()
}

/// One node of each rack in turn.
pub(super) fn by_turns<N, R: Ord>(nodes: Vec<N>, rack: impl Fn(&N) -> R) -> impl Iterator<Item = N> {
    let mut taken = BTreeMap::new();
    let mut turn = |node: &N| *taken.entry(rack(node)).and_modify(|count| *count += 1).or_insert(0);
    let mut nodes: Vec<_> = nodes.into_iter().map(|node| (turn(&node), node)).collect();
    nodes.sort_by_key(|(turn, _)| *turn);
    nodes.into_iter().map(|(_, node)| node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_panel_is_odd_and_spread_over_the_racks() {
        let panel = |racks: &str| String::from_iter(spread(racks.chars().collect(), |rack| *rack));
        assert_eq!(["a", "aa", "aaa", "aaab", "aaaabbbccc"].map(panel), ["a", "aa", "aaa", "aba", "abcab"]);
    }
}
