//! The mock's `system.local`, `system.peers` and `system.peers_v2`. It ignores `WHERE`, and whatever is computed is 42.

use std::net::{IpAddr, SocketAddr};

use unskew_cql::{Statement, Verb};

use super::database::State;
use super::{Received, rows};
use crate::wire::{Envelope, code};

const SHARED: &str = "data_center rack host_id tokens schema_version from_the_future";

#[derive(Clone)]
pub struct MockNode {
    /// Makes its host id and its tokens.
    pub number: u8,
    pub address: SocketAddr,
    pub data_center: &'static str,
    pub schema_version: u8,
}

impl MockNode {
    pub fn new(number: u8, address: SocketAddr) -> Self {
        Self { number, address, data_center: "east", schema_version: 0 }
    }

    pub fn cell(&self, column: &str) -> Option<Vec<u8>> {
        let IpAddr::V4(ip) = self.address.ip() else { panic!("a mock has an IPv4 address") };
        Some(match column {
            "preferred_ip" => return None,
            "peer" | "rpc_address" | "native_address" | "broadcast_address" | "listen_address" => {
                ip.octets().into()
            }
            "rpc_port" | "native_port" => i32::from(self.address.port()).to_be_bytes().into(),
            "peer_port" => 7000i32.to_be_bytes().into(),
            "data_center" => self.data_center.into(),
            "host_id" => vec![self.number; 16],
            "schema_version" => vec![self.schema_version; 16],
            "rack" | "tokens" | "from_the_future" => format!("{column} of {}", self.number).into(),
            _ => vec![42],
        })
    }
}

pub fn read(state: &State, received: &Received) -> Option<Envelope> {
    let version = received.request.version;
    let Verb::Select(select) = Statement::parse(&received.text).verb else { return None };
    let table =
        format!("{}.{}", select.table.keyspace.as_ref().or(received.keyspace.as_ref())?, select.table.table);
    let (nodes, own) = match table.as_str() {
        "system.local" => {
            (std::slice::from_ref(&state.local), "rpc_address rpc_port broadcast_address listen_address")
        }
        "system.peers" => (&state.peers[..], "peer rpc_address preferred_ip"),
        "system.peers_v2" if state.has_peers_v2 => {
            (&state.peers[..], "peer peer_port native_address native_port")
        }
        "system.peers_v2" => {
            return Some(Envelope::error(version, code::INVALID, "unconfigured table peers_v2"));
        }
        _ => return None,
    };
    let (names, sources): (Vec<_>, Vec<_>) = match &select.selectors[..] {
        [] => own.split(' ').chain(SHARED.split(' ')).map(|name| (name, name)).unzip(),
        selectors => selectors
            .iter()
            .map(|selector| {
                let name = received.text[selector.span.clone()].rsplit(' ').next().unwrap();
                (name, selector.column.as_deref().unwrap_or_default())
            })
            .unzip(),
    };
    let row = |node: &MockNode| sources.iter().map(|source| node.cell(source)).collect();
    Some(rows(version, &table, &names, &nodes.iter().map(row).collect::<Vec<_>>()))
}
