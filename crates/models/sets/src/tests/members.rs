//! Changes and reads of members, against a model.

use futures::future::join_all;
use unskew_base::ErrorKind;
use unskew_store::testing::{TestStore, unique};

use super::*;
use crate::Combination::{Difference, Intersection, Union};

/// Ids in as many containers.
fn scattered(containers: u64) -> impl Iterator<Item = u64> + Clone {
    (0..containers).flat_map(|container| (0..8).map(move |low| container << 16 | low))
}

#[tokio::test]
async fn sets_agree_with_a_model_on_a_real_store() {
    let store = TestStore::new().await;
    let world = World { env: Env::system(), store: store.open().await, namespace: unique("sets") };
    let node = world.node().await;
    let mut rng = fastrand::Rng::with_seed(7);
    let keys = ["a", "b", "c"].map(|name| node.key(name));
    let mut model = [(); 3].map(|()| BTreeSet::<Bytes>::new());
    for step in 0..60 {
        let at = rng.usize(..3);
        let other = rng.usize(..3);
        let size = 1 << rng.u8(..12);
        let key = &keys[at];
        let some = strings((0..size).map(|_| rng.usize(..3_000)));
        match rng.u8(..8) {
            0..=3 => assert_eq!(
                node.sets.add(key, &some).await,
                Ok(some.iter().filter(|new| model[at].insert((*new).clone())).count() as u64)
            ),
            4 => assert_eq!(
                node.sets.remove(key, &some).await,
                Ok(some.iter().filter(|old| model[at].remove(*old)).count() as u64)
            ),
            5 => {
                let wanted = size.min(model[at].len());
                let popped = node.sets.pop(key, size as u64).await.unwrap();
                assert_eq!(
                    node.members(&popped, 0).await.iter().filter(|old| model[at].remove(*old)).count(),
                    wanted
                );
            }
            _ => {
                let x = &model[at];
                let y = &model[other];
                let how = [Intersection, Union, Difference][step % 3];
                let wanted = [x & y, x | y, x - y][step % 3].clone();
                let operands = [key.clone(), keys[other].clone()];
                assert_eq!(node.sets.count_combined(how, &operands).await, Ok(wanted.len() as u64));
                node.sets.store(&keys[2], node.sets.combine(how, &operands).await.unwrap()).await.unwrap();
                model[2] = wanted;
            }
        }
        assert_eq!(
            node.sets.contains(key, &some).await,
            Ok(some.iter().map(|member| model[at].contains(member)).collect())
        );
        assert_eq!(node.sets.count(key).await, Ok(model[at].len() as u64));
    }
    node.store_ids("wide", scattered(300)).await;
    drop(node);

    let node = world.node().await;
    for (key, wanted) in keys.iter().zip(model) {
        assert_eq!(node.members(&node.sets.bitmap(key).await.unwrap(), 700).await, wanted);
    }
    assert_eq!(node.apply("wide", Op::Remove((0..8).collect())).await, Ok(8));
    assert!(node.ids("wide").await.into_iter().eq(scattered(300).skip(8)));
    node.sets.delete_namespace(&world.namespace).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn concurrent_changes_through_three_nodes_lose_nothing_and_every_node_sees_them() {
    for seed in 0..8 {
        let world = World::simulated(seed);
        let nodes = [world.node().await, world.node().await, world.node().await];
        let caller = async |number: usize| {
            let mut rng = fastrand::Rng::with_seed(seed << 8 | number as u64);
            let mut own = BTreeSet::new();
            for round in 0..12 {
                let writer = &nodes[rng.usize(..3)];
                let reader = &nodes[rng.usize(..3)];
                let some = strings((0..40).map(|_| number * 1_000 + rng.usize(..400)));
                let key = writer.key("s");
                let adds = round % 4 != 3;
                // Every change can be repeated until its outcome is known.
                while if adds {
                    writer.sets.add(&key, &some).await
                } else {
                    writer.sets.remove(&key, &some).await
                }
                .is_err()
                {}
                own.retain(|member| !some.contains(member));
                own.extend(some.iter().filter(|_| adds).cloned());
                assert_eq!(reader.sets.contains(&key, &some).await, Ok(vec![adds; 40]), "seed {seed}");
                let ids = reader.sets.look_up(&reader.namespace, &some).await.unwrap();
                let whole = reader.sets.bitmap(&key).await.unwrap();
                assert!(ids.into_iter().flatten().all(|id| whole.contains(id) == adds), "seed {seed}");
            }
            own
        };
        let mut chance = fastrand::Rng::with_seed(seed);
        nodes[0].set_hook(move |call| {
            if call.kind == Kind::CompareAndSet && chance.u8(..6) == 0 {
                Verdict::LoseReply
            } else {
                Verdict::Pass
            }
        });
        let wanted: BTreeSet<_> = join_all((0..9).map(caller)).await.into_iter().flatten().collect();
        assert!(wanted.len() > 1_024, "the set never left its head");
        for node in &nodes {
            assert_eq!(
                node.members(&node.sets.bitmap(&node.key("s")).await.unwrap(), 0).await,
                wanted,
                "seed {seed}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_member_costs_one_container_and_a_crowd_shares_a_swap() {
    let world = World::simulated(1);
    let a = world.node().await;
    let b = world.node().await;
    a.store_ids("large", scattered(500)).await;
    let (added, calls) = b.calls(b.apply("large", Op::Add(vec![9]))).await;
    assert_eq!((added, calls), (Ok(1), vec![Kind::Get, Kind::Get, Kind::CompareAndSet]));
    let (_, calls) = b.calls(join_all((10..210).map(|id| b.apply("large", Op::Add(vec![id]))))).await;
    assert!(calls.len() <= 9, "{calls:?}");

    assert_eq!(a.ids("large").await.len(), 4_201);
    assert_eq!(a.calls(a.ids("large")).await.1, [Kind::Get], "a bitmap in memory needs only its head");
}

#[tokio::test(start_paused = true)]
async fn an_intersection_is_bounded_by_its_small_set_in_either_order() {
    let world = World::simulated(1);
    let writer = world.node().await;
    writer.store_ids("million", (0..4_000_000).step_by(4)).await;
    writer.store_ids("two", [8, 3_000_001].into_iter()).await;
    for (how, names, wanted) in [
        (Intersection, ["million", "two"], 8),
        (Intersection, ["two", "million"], 8),
        (Difference, ["two", "million"], 3_000_001),
    ] {
        let node = world.node().await;
        let (result, calls) = node.calls(node.sets.combine(how, &names.map(|name| node.key(name)))).await;
        // Two heads and two containers, and then three checks that no head has moved.
        assert_eq!((result.unwrap().iter_from(0).collect(), calls), (vec![wanted], vec![Kind::Get; 7]));
    }
    assert!(writer.sets.bitmap(&writer.key("million")).await.unwrap().bytes() < 2_000_000);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_replacement_overtakes_does_not_take_the_missing_containers_for_empty() {
    let world = World::simulated(1);
    let writer = world.node().await;
    let all = strings(0..2_000);
    writer.sets.add(&writer.key("s"), &all).await.unwrap();
    for reads_all in [false, true] {
        let reader = world.node().await;
        let mut heads = 0;
        reader.set_hook(move |call| {
            heads += u8::from(call.kind == Kind::Get);
            if heads == 1 + u8::from(reads_all) && call.kind == Kind::Get {
                Verdict::HoldReply(Box::pin(tokio::time::sleep(SECOND)))
            } else {
                Verdict::Pass
            }
        });
        let read = async {
            match reads_all {
                true => reader.ids("s").await.len() == 2_000,
                false => reader.sets.contains(&reader.key("s"), &all[..1]).await.unwrap()[0],
            }
        };
        let replace = async {
            world.env.sleep(SECOND / 2).await;
            writer.store_ids("s", 1..=2_000).await;
        };
        assert!(tokio::join!(read, replace).0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_container_is_an_error_and_never_a_smaller_set() {
    let world = World::simulated(1);
    let a = world.node().await;
    let b = world.node().await;
    a.store_ids("s", scattered(200)).await;
    let key = a.key("s");
    let head = a.sets.0.head(&a.key("s")).await.unwrap();
    let lost = unskew_store::Span::only(head.generation.unwrap().position(7));
    let partition = unskew_records::partition(&key.record);
    world
        .store
        .delete_span(&a.namespace.keys.table, unskew_store::Stamp(0), &partition, &lost)
        .await
        .unwrap();
    assert_eq!(b.sets.bitmap(&key).await.unwrap_err().kind, ErrorKind::Damaged);
}

#[tokio::test]
async fn changes_that_wait_in_the_head_are_read_with_and_without_the_bitmap_in_memory() {
    let store = TestStore::embedded();
    let world = World { env: Env::system(), store: store.open().await, namespace: "n".into() };
    let mut rng = fastrand::Rng::with_seed(3);
    let mut model = BTreeSet::from_iter(scattered(200));
    world.node().await.store_ids("s", scattered(200)).await;
    for round in 0..8 {
        // A new node has nothing in memory, and in every other round loads it all first.
        let node = world.node().await;
        assert!(round % 2 == 1 || node.ids("s").await == model);
        for _ in 0..12 {
            let ids = BTreeSet::from_iter((0..rng.usize(..40)).map(|_| rng.u64(..210) << 16 | rng.u64(..12)));
            let before = model.len();
            let adds = rng.bool();
            model = if adds { &model | &ids } else { &model - &ids };
            let op = if adds { Op::Add } else { Op::Remove };
            assert_eq!(
                node.apply("s", op(ids.into_iter().collect())).await,
                Ok(before.abs_diff(model.len()) as u64)
            );
        }
        assert!(node.sets.0.head(&node.key("s")).await.unwrap().recent.len() <= 256);
    }
    assert_eq!(world.node().await.ids("s").await, model);
}
