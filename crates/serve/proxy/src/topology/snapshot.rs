//! The cluster as one node describes it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use crate::relay::Link;
use crate::wire::{Cursor, Envelope, Outcome, Request, Response, Version};

pub struct Snapshot {
    pub local: DatabaseNode,
    pub peers: Vec<DatabaseNode>,
}

#[derive(Clone)]
pub struct DatabaseNode {
    /// Where it serves clients.
    pub address: SocketAddr,
    pub cells: Cells,
}

/// A row's values that are not null, by their columns' names.
pub type Cells = BTreeMap<String, Vec<u8>>;

impl Snapshot {
    /// Every role may read these tables.
    pub async fn read(link: &Link, version: Version) -> Option<Self> {
        let ask = |text| link.ask(Request::query(text).encode(version));
        let local = ask("SELECT * FROM system.local WHERE key = 'local'");
        let peers = match rows(&ask("SELECT * FROM system.peers_v2").await.ok()?) {
            Some(peers) => peers,
            None => rows(&ask("SELECT * FROM system.peers").await.ok()?)?,
        };
        let local = DatabaseNode { address: link.node, cells: rows(&local.await.ok()?)?.pop()? };
        let peers = peers.into_iter().filter_map(|cells| DatabaseNode::peer(cells, link.node.port()));
        Some(Self { local, peers: peers.collect() })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &DatabaseNode> {
        [&self.local].into_iter().chain(&self.peers)
    }
}

impl DatabaseNode {
    /// `None` for the remains of a node, which drivers ignore too.
    fn peer(cells: Cells, usual_port: u16) -> Option<Self> {
        let mut addresses =
            ["native_address", "rpc_address", "peer"].into_iter().filter_map(|name| ip(cells.get(name)?));
        let ip = addresses.find(|ip| !ip.is_unspecified())?;
        let port = cells.get("native_port").and_then(|port| Cursor(port).int().ok()?.try_into().ok());
        let address = SocketAddr::new(ip, port.filter(|port| *port != 0).unwrap_or(usual_port));
        cells.contains_key("host_id").then_some(Self { address, cells })
    }

    pub fn cell(&self, name: &str) -> Option<&[u8]> {
        self.cells.get(name).map(Vec::as_slice)
    }

    pub fn data_center(&self) -> &[u8] {
        self.cell("data_center").unwrap_or_default()
    }
}

fn rows(answer: &Envelope) -> Option<Vec<Cells>> {
    let Outcome::Rows(rows) = Response::parse(answer).ok()?.outcome else { return None };
    let columns = rows.metadata.columns();
    let cells = |row| {
        let mut row = Cursor(row);
        columns.iter().filter_map(|column| Some((column.name.into(), row.bytes().ok()??.into()))).collect()
    };
    rows.iter().map(|row| row.ok().map(cells)).collect()
}

pub fn ip(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

pub fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}
