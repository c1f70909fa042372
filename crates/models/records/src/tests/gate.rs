//! What goes on while the gate is full, and what counts against its memory.

use tokio::time::timeout;
use unskew_base::ErrorKind;
use unskew_base::gate::{Class, Flow, Gate, MEMORY, Work};

use super::*;

fn request(gate: &Arc<Gate>, class: Class, bytes: usize) -> Work {
    gate.admit(Flow { class, namespace: "n", key: 1 }, bytes, None).unwrap()
}

fn bytes_held(gate: &Gate) -> usize {
    gate.loads().values().map(|load| load.bytes).sum()
}

#[tokio::test(start_paused = true)]
async fn a_full_gate_stops_neither_heartbeats_nor_the_refresh_of_a_known_namespace() {
    let (world, [node, _other]) = World::of(SettingsPatch::default()).await;
    node.put("a", 1).await;
    let epoch = node.cluster.lease_epoch(world.env.instant());
    world.store.gate().set_capacity(0);
    world.env.sleep(30 * SECOND).await;
    assert!(epoch.is_some() && node.cluster.lease_epoch(world.env.instant()) == epoch);
    assert!(timeout(SECOND, node.records.namespaces().get("n")).await.unwrap().is_ok());
    assert!(timeout(SECOND, node.records.namespaces().get("unknown")).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_counts_in_its_callers_flow_until_it_is_stored() {
    let (world, [node]) = World::of(SettingsPatch::default()).await;
    let gate = world.store.gate();
    node.put("a", 0).await;
    gate.set_capacity(0);
    for value in 1..=3 {
        assert!(
            timeout(SECOND, request(gate, Class::Write, 1 << 20).run(node.put("a", value))).await.is_err()
        );
    }
    let load = gate.loads()[&(Class::Write, "n".into())];
    assert_eq!((load.requests, load.waiting, load.bytes >> 20), (3, 1, 3));
    gate.set_capacity(8);
    world.env.sleep(SECOND).await;
    assert_eq!((node.get("a").await, bytes_held(gate)), (Some(3), 0));
}

#[tokio::test(start_paused = true)]
async fn large_reads_are_served_alone_and_give_way_when_others_hold_the_memory() {
    let (world, [node]) = World::of(SettingsPatch::default()).await;
    let gate = world.store.gate();
    let names: Vec<_> = (0..100).map(|name| format!("g/{name}")).collect();
    for name in &names {
        node.put(name, "x".repeat(10_000)).await;
    }
    let keys: Vec<_> = names.iter().map(|name| node.key(name)).collect();
    let read = || {
        let both = async {
            let listed = node.records.list("n", "g", 0, "").await.unwrap();
            let found = node.records.get_many(keys.clone(), true).await;
            (listed.records.len(), listed.next_page_token.is_empty(), found.map(|found| found.len()))
        };
        request(gate, Class::LargeRead, 0).run(both)
    };
    gate.set_capacity(1);
    gate.set_memory(100_000);
    assert_eq!(read().await, (100, true, Ok(100)));

    gate.set_memory(MEMORY);
    let crowded = read();
    let mut others = gate.work(Flow::of(Class::Write)).reservation();
    others.resize(MEMORY);
    let (listed, is_last, found) = crowded.await;
    assert!((1..10).contains(&listed) && !is_last, "{listed}");
    assert_eq!(found.unwrap_err().kind, ErrorKind::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_keeps_its_lease_while_its_work_waits_at_the_gate() {
    let (world, [node]) = World::of(SettingsPatch::default()).await;
    let namespace = node.records.namespaces().get("n").await.unwrap();
    let mut locks = node.records.lock(vec![(namespace, node.key("a"))], 0).await.unwrap().unwrap();
    world.store.gate().set_capacity(0);
    timeout(30 * SECOND, locks.keep_during(world.env.sleep(20 * SECOND))).await.unwrap();
    assert!(locks.primary.slot.intent().unwrap().until > world.env.now());
}
