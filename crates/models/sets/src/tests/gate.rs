//! What counts against the gate's memory, and who waits for whom.

use tokio::time::timeout;
use unskew_base::ErrorKind;
use unskew_base::gate::{Class, Flow, Gate, MEMORY, Work};

use super::*;
use crate::{Combination, Purpose};

fn request(gate: &Arc<Gate>, class: Class, bytes: usize) -> Work {
    gate.admit(Flow { class, namespace: "n", key: 1 }, bytes, None).unwrap()
}

fn bytes_held(gate: &Gate) -> usize {
    gate.loads().values().map(|load| load.bytes).sum()
}

#[tokio::test(start_paused = true)]
async fn a_change_holds_its_memory_after_its_caller_has_hung_up() {
    let world = World::simulated(1);
    let node = world.node().await;
    let gate = world.store.gate();
    let members = strings(0..2_000);
    node.sets.intern(&node.namespace, &members).await.unwrap();
    gate.set_capacity(0);
    let key = node.key("a");
    let add = request(gate, Class::Write, 1 << 20).run(node.sets.add(&key, &members));
    assert!(timeout(SECOND, add).await.is_err());
    assert!(bytes_held(gate) >= (1 << 20) + 8 * members.len());
    gate.set_capacity(8);
    world.env.sleep(SECOND).await;
    assert_eq!((node.sets.count(&key).await, bytes_held(gate)), (Ok(2_000), 0));
}

#[tokio::test(start_paused = true)]
async fn large_calls_are_served_alone_and_refused_when_others_hold_the_memory() {
    let world = World::simulated(2);
    let node = world.node().await;
    let gate = world.store.gate();
    let keys: Vec<_> = (0..200).map(|name| node.key(&name.to_string())).collect();
    let members = strings(0..1_000);
    let ids = || (0..20 << 16).step_by(16);
    let sets = keys.iter().cloned().zip(members.chunks(5).map(<[_]>::to_vec)).collect();
    node.store_ids("large", ids()).await;
    let cold = world.node().await;
    gate.set_capacity(1);
    gate.set_memory(100_000);
    assert_eq!(request(gate, Class::Write, 0).run(node.sets.add_many(sets)).await, Ok(1_000));
    let union =
        || request(gate, Class::LargeRead, 0).run(node.sets.count_combined(Combination::Union, &keys));
    assert_eq!(union().await, Ok(1_000));

    gate.set_memory(MEMORY);
    let union = union();
    let large = cold.key("large");
    let load = request(gate, Class::LargeRead, 0).run(cold.sets.bitmap(&large));
    let add = request(gate, Class::Write, 0).run(node.sets.add(&keys[0], &members));
    let mut others = gate.work(Flow::of(Class::Background)).reservation();
    others.resize(MEMORY);
    let refusals = [union.await.err(), load.await.err(), add.await.err()];
    assert_eq!(refusals.map(|error| error.map(|error| error.kind)), [Some(ErrorKind::Overloaded); 3]);
    drop(others);
    assert_eq!(cold.sets.bitmap(&large).await.unwrap().len(), ids().count() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_waits_for_a_busy_key_leaves_its_other_keys_free() {
    let world = World::simulated(3);
    let node = world.node().await;
    let keys = [node.key("a"), node.key("busy")];
    let members = strings(0..1);
    let slow = node.sets.transact(&keys[1..], Purpose::Write, |_| async {
        world.env.sleep(10 * SECOND).await;
        Ok(())
    });
    let both = async {
        world.env.sleep(SECOND).await;
        let keys = &keys;
        node.sets.transact(keys, Purpose::Write, |view| async move { view.count(&keys[0]).await }).await
    };
    let neighbour = async {
        world.env.sleep(2 * SECOND).await;
        timeout(SECOND, node.sets.add(&keys[0], &members)).await
    };
    assert_eq!(tokio::join!(slow, both, neighbour), (Ok(()), Ok(1), Ok(Ok(1))));
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_waits_for_a_second_busy_key_leaves_the_earlier_ones_free() {
    let world = World::simulated(5);
    let node = world.node().await;
    let keys = &["a", "b", "c"].map(|name| node.key(name));
    let members = strings(0..1);
    let hold = |index: usize, time| {
        node.sets.transact(&keys[index..=index], Purpose::Write, move |_| async move {
            tokio::time::sleep(time).await;
            Ok(())
        })
    };
    let all = async {
        world.env.sleep(SECOND).await;
        node.sets.transact(keys, Purpose::Write, |view| async move { view.count(&keys[1]).await }).await
    };
    let neighbours = async {
        world.env.sleep(4 * SECOND).await;
        let adds =
            async { (node.sets.add(&keys[0], &members).await, node.sets.add(&keys[1], &members).await) };
        timeout(SECOND, adds).await
    };
    let outcomes = tokio::join!(hold(1, 2 * SECOND), hold(2, 10 * SECOND), all, neighbours);
    assert_eq!(outcomes, (Ok(()), Ok(()), Ok(1), Ok((Ok(1), Ok(1)))));
}

#[tokio::test(start_paused = true)]
async fn keys_that_are_never_idle_neither_starve_a_transaction_nor_stop_its_idle_key() {
    let world = World::simulated(6);
    let node = world.node().await;
    let keys = &["a", "b", "c"].map(|name| node.key(name));
    let keep_busy = async |index: usize| {
        let hold = |_| async {
            tokio::time::sleep(SECOND).await;
            Ok(())
        };
        while node.sets.transact(&keys[index..=index], Purpose::Write, hold).await.is_ok() {}
    };
    let neighbour = async {
        while timeout(SECOND / 10, node.sets.add(&keys[0], &strings(0..1))).await.is_ok() {
            world.env.sleep(SECOND / 3).await;
        }
    };
    let all = node.sets.transact(keys, Purpose::Write, |view| async move { view.count(&keys[0]).await });
    tokio::select! {
        biased;
        _ = futures::future::join_all([1, 1, 2, 2].map(keep_busy)) => unreachable!(),
        () = neighbour => panic!("the idle key was held up"),
        count = timeout(30 * SECOND, all) => assert_eq!(count, Ok(Ok(1))),
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_lease_of_ids_is_reserved_work() {
    let world = World::simulated(4);
    let node = world.node().await;
    let gate = world.store.gate().clone();
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let log = seen.clone();
    node.set_hook(move |call| {
        log.lock().insert((call.partition == Some(crate::stored::sequence(0)), gate.current().class()));
        Verdict::Pass
    });
    let work = request(world.store.gate(), Class::Write, 0);
    work.run(node.sets.add(&node.key("a"), &strings(0..100))).await.unwrap();
    assert_eq!(*seen.lock(), [(false, Class::Write), (true, Class::Reserved)].into());
}
