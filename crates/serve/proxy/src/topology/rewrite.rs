//! Puts the proxies in the nodes' places, in the rows of an answer.

use super::read::{Filter, Table, TopologyRead};
use super::snapshot::octets;
use super::view::{Proxy, View};
use crate::wire::{Cursor, Envelope, Metadata, Put, Request, Rows};

const ADDRESSES: [&str; 6] =
    ["rpc_address", "native_address", "broadcast_address", "listen_address", "peer", "preferred_ip"];
const PORTS: [&str; 6] =
    ["rpc_port", "native_port", "broadcast_port", "listen_port", "peer_port", "preferred_port"];
/// What tells one host from another.
const IDENTITY: [&str; 3] = ["host_id", "tokens", "rack"];

pub fn is_replaced(column: &str) -> bool {
    ADDRESSES.contains(&column) || PORTS.contains(&column) || IDENTITY.contains(&column)
}

pub fn rewrite(
    read: &TopologyRead,
    request: &Envelope,
    answer: &Envelope,
    rows: Rows,
    view: &View,
) -> Option<Envelope> {
    let sources = read.sources(&rows);
    let (Request::Query { parameters, .. } | Request::Execute { parameters, .. }) =
        Request::parse(request).ok()?
    else {
        return None;
    };
    let columns: Option<Vec<_>> = sources.iter().copied().collect();
    let mut cells = Vec::new();
    let rows = match (read.table, columns, read.filter(parameters.values)) {
        (Table::Peers | Table::PeersV2, Some(columns), Some(filter)) => {
            let peers = peers(read.table, view, &filter);
            for peer in &peers {
                columns.iter().for_each(|column| put(&mut cells, peer, column, peer.cell(column)));
            }
            Rows {
                metadata: Metadata { paging_state: None, ..rows.metadata },
                count: peers.len(),
                cells: &cells,
            }
        }
        _ => {
            for row in rows.iter() {
                patch(&mut cells, row.ok()?, &sources, read.table, view)?;
            }
            Rows { cells: &cells, ..rows }
        }
    };
    answer.with_rows(&rows).ok()
}

/// `system.peers` has no ports, and its readers dial the one that they began with. At any other address that port may
/// be the database's.
fn peers<'a>(table: Table, view: &'a View, filter: &Filter) -> Vec<&'a Proxy> {
    let port = if table == Table::Peers { Some(view.own.address.port().into()) } else { filter.port };
    let is_wanted = |peer: &&Proxy| {
        filter.ip.is_none_or(|ip| ip == peer.address.ip())
            && port.is_none_or(|port| port == i32::from(peer.address.port()))
    };
    view.others
        .iter()
        .filter(is_wanted)
        .take(filter.limit.map_or(usize::MAX, |limit| limit as usize))
        .collect()
}

/// Keeps the database's row, and changes only the cells that would give a node away.
fn patch(cells: &mut Vec<u8>, row: &[u8], sources: &[Option<&str>], table: Table, view: &View) -> Option<()> {
    let mut row = Cursor(row);
    let row = sources.iter().map(|source| Some((source.unwrap_or_default(), row.bytes().ok()?)));
    let row: Vec<_> = row.collect::<Option<_>>()?;
    let is_its = |peer: &&Proxy| row.iter().any(|(column, cell)| names(peer, column, *cell));
    let proxy = view.others.iter().filter(|_| table != Table::Local).find(is_its).unwrap_or(&view.own);
    for (column, cell) in row {
        match table {
            Table::Local if IDENTITY.contains(&column) => cells.put_cell(proxy.cell(column)),
            _ => put(cells, proxy, column, cell),
        }
    }
    Some(())
}

/// Whether the cell names the node that `proxy` stands for. The two tables of peers call an address differently.
fn names(proxy: &Proxy, column: &str, cell: Option<&[u8]>) -> bool {
    let has = |column: &&str| cell.is_some() && proxy.cell(column) == cell;
    if ADDRESSES.contains(&column) { ADDRESSES.iter().any(has) } else { column == "host_id" && has(&column) }
}

/// `cell` is the value that the node has.
fn put(cells: &mut Vec<u8>, proxy: &Proxy, column: &str, cell: Option<&[u8]>) {
    match column {
        "preferred_ip" | "preferred_port" if cell.is_none() => cells.put_cell(None),
        _ if ADDRESSES.contains(&column) => cells.put_cell(Some(&octets(proxy.address.ip()))),
        _ if PORTS.contains(&column) => cells.put_cell(Some(&i32::from(proxy.address.port()).to_be_bytes())),
        _ => cells.put_cell(cell),
    }
}

impl Proxy {
    fn cell(&self, column: &str) -> Option<&[u8]> {
        self.cells.get(column).map(Vec::as_slice)
    }
}
