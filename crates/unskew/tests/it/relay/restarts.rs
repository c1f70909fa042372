//! Real drivers stay connected through proxies of both modes, while real nodes join, fail and restart.

use std::net::SocketAddr;
use std::sync::Arc;

use scylla::client::session_builder::SessionBuilder;
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::response::query_result::QueryRowsResult;
use unskew_store::Security;

use super::Proxy;
use super::clients::{Drivers, known_hosts};
use super::drivers::{addresses, direct_session, gateways};
use crate::faults::database::{Database, NODES};
use crate::support::eventually;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `cargo xtask drivers`"]
async fn drivers_go_on_through_a_join_and_restarts_of_three_nodes() {
    let database = Database::unproxied();
    let nodes = database.addresses();
    eventually("two nodes", async || (known_hosts(&direct_session().await).len() == 2).then_some(())).await;
    let gateways = gateways(60);
    let sidecars = sidecars_beside(&nodes);
    let mut clients = [
        (Drivers::new(&gateways, Security::default()).with_replicas(NODES).start().await, &gateways),
        (Drivers::new(&sidecars[..2], Security::default()).with_replicas(NODES).start().await, &sidecars),
    ];

    eprintln!("The third node joins");
    database.revive().await;
    for (running, proxies) in &mut clients {
        running.go_on(proxies, proxies.len()).await;
    }
    for gateway in &gateways {
        let is_third = async || node_behind(gateway).await.filter(|node| *node == nodes[2]);
        eventually("a gateway to use the new node", is_third).await;
    }

    // A node prepares again at its start what this table holds.
    direct_session().await.query_unpaged("TRUNCATE system.prepared_statements", ()).await.unwrap();
    eprintln!("The first node fails");
    database.kill(0).await;
    for (running, proxies) in &mut clients {
        running.go_on(proxies, 2).await;
    }

    eprintln!("All nodes restart");
    for node in 1..NODES {
        database.kill(node).await;
    }
    database.revive().await;
    assert_eq!(prepared_reads(nodes[0]).await, 0);
    for (running, proxies) in &mut clients {
        running.go_on(proxies, proxies.len()).await;
    }
    assert!(prepared_reads(nodes[0]).await > 0, "the drivers were told to prepare again");
}

/// They are told nothing of each other.
fn sidecars_beside(nodes: &[SocketAddr]) -> Vec<Proxy> {
    let port = addresses(62, 1)[0].port();
    let start = |node: &SocketAddr| {
        let flags = format!("--mode sidecar --upstream {node} --listen {}:{port}", node.ip());
        Proxy::start(Proxy::command().args(flags.split(' ')))
    };
    nodes.iter().map(start).collect()
}

/// That of a new connection.
async fn node_behind(gateway: &Proxy) -> Option<SocketAddr> {
    let select = "SELECT toJson(rpc_address), toJson(rpc_port) FROM system.local";
    let rows = ask(gateway.address, select).await?;
    let (ip, port): (&str, &str) = rows.single_row().unwrap();
    Some(SocketAddr::new(ip.trim_matches('"').parse().unwrap(), port.parse().unwrap()))
}

/// How many of the reads that the drivers repeat this node knows.
async fn prepared_reads(node: SocketAddr) -> usize {
    let select = "SELECT query_string FROM system.prepared_statements";
    let rows = eventually("the node to answer", async || ask(node, select).await).await;
    rows.rows::<(&str,)>().unwrap().filter(|row| row.as_ref().unwrap().0.contains("body AS")).count()
}

async fn ask(host: SocketAddr, select: &str) -> Option<QueryRowsResult> {
    let only_it = Arc::new(AllowListHostFilter::new([host]).unwrap());
    let builder = SessionBuilder::new().known_node_addr(host).host_filter(only_it);
    let session = builder.fetch_schema_metadata(false).build().await.ok()?;
    session.query_unpaged(select, ()).await.ok()?.into_rows_result().ok()
}
