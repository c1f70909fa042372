//! Nodes that beat, and that a writer cannot tell.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_told_stops_caching_until_it_can() {
    for way in [CallFault::Refused, CallFault::Lost, CallFault::Misled] {
        let (world, [a, b]) = World::of(owners(2)).await;
        b.get("k").await;
        world.network.set_way(&a, &b, Some(way));
        let began = world.env.instant();
        a.put("k", 1).await;
        assert!(began.elapsed() < 3 * SECOND, "{way:?}");
        for value in 1..20 {
            assert_eq!(b.get("k").await, Some(value), "{way:?}");
            let began = world.env.instant();
            a.put("k", value + 1).await;
            assert_eq!(began.elapsed(), Duration::ZERO, "{way:?}");
            world.env.sleep(SECOND).await;
        }
        assert!(a.caches("k").await && !b.caches("k").await, "{way:?}");

        world.network.set_way(&a, &b, None);
        world.env.sleep(5 * SECOND).await;
        assert!(b.caches("k").await, "{way:?}");
        a.put("k", 0).await;
        assert_eq!(b.get("k").await, Some(0), "{way:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_read_its_mark_is_waited_out() {
    let (world, [a, b]) = World::of(owners(2)).await;
    b.get("k").await;
    world.network.set_way(&a, &b, Some(CallFault::Refused));
    b.set_health(Health::Blind);
    a.put("k", 1).await;
    assert_eq!(b.get("k").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_can_neither_tell_nor_mark_does_not_acknowledge() {
    let (world, [a, b]) = World::of(owners(2)).await;
    b.get("k").await;
    world.network.set_way(&a, &b, Some(CallFault::Refused));
    a.set_health(Health::Mute);
    let put = a.records.put(a.key("k"), "1".into(), Condition::None).await;
    assert_eq!(put.unwrap_err().kind, unskew_base::ErrorKind::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn the_marks_of_a_writer_that_dies_end_and_leave_nothing_old() {
    let (world, [a, b]) = World::of(owners(2)).await;
    b.get("k").await;
    world.network.set_way(&a, &b, Some(CallFault::Lost));
    a.put("k", 1).await;
    drop(a);
    for _ in 0..70 {
        assert_eq!(b.get("k").await, Some(1));
        world.env.sleep(SECOND / 10).await;
    }
    assert!(b.caches("k").await);
}

#[tokio::test(start_paused = true)]
async fn two_nodes_with_one_address_serve_nothing_old_from_the_first_moment() {
    let (world, [first]) = World::of(owners(1)).await;
    first.get("k").await;
    let second = world.serving(0).await;
    for value in 0..20 {
        [&second, &first][value as usize % 2].put("k", value).await;
        assert_eq!([first.get("k").await, second.get("k").await], [Some(value); 2]);
        world.env.sleep(SECOND / 4).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_drained_caches_nothing_and_holds_up_no_write() {
    let (world, [a, b]) = World::of(owners(2)).await;
    b.get("k").await;
    b.cluster.drain().await;
    world.network.set_way(&a, &b, Some(CallFault::Refused));
    let began = world.env.instant();
    a.put("k", 1).await;
    assert!(began.elapsed() < SECOND / 4);
    assert_eq!(b.get("k").await, Some(1));
}

/// Each key has one writer at a time, and every node reads all the while. Meanwhile nodes start, some at an address
/// that is taken, and die; ways between them are cut in one direction; and they lose the store wholly or in part.
async fn storm(seed: u64) -> u64 {
    let (world, nodes) = World::seeded::<4>(seed, owners(2)).await;
    let nodes = Mutex::new(Vec::from(nodes.map(Arc::new)));
    let acknowledged = [const { AtomicU64::new(0) }; 4];
    let chance = |below: usize| (world.env.random() % below as u64) as usize;
    let any = || {
        let nodes = nodes.lock();
        nodes[chance(nodes.len())].clone()
    };
    let pause = |most: Duration| world.env.sleep(most.mul_f64(world.env.fraction()));
    let write = async |key: usize| {
        for value in 1.. {
            let node = any();
            if node
                .records
                .put(node.key(&key.to_string()), value.to_string().into(), Condition::None)
                .await
                .is_ok()
            {
                acknowledged[key].store(value, Ordering::SeqCst);
            }
            drop(node);
            pause(2 * SECOND).await;
        }
    };
    let hits = AtomicU64::new(0);
    let read = async {
        loop {
            let node = any();
            let key = chance(acknowledged.len());
            let least = acknowledged[key].load(Ordering::SeqCst);
            let before = node.records.cache_counts().hits;
            if let Ok(found) = node.records.get(&node.key(&key.to_string()), false).await {
                let found = found.map_or(0, |found| str::from_utf8(&found.value).unwrap().parse().unwrap());
                assert!(found >= least, "seed {seed}: {found} was read after {least} was acknowledged");
            }
            hits.fetch_add(node.records.cache_counts().hits - before, Ordering::SeqCst);
            drop(node);
            pause(SECOND / 10).await;
        }
    };
    let disturb = async {
        for step in 4..150 {
            let count = nodes.lock().len();
            match chance(20) {
                0 | 1 if count < 6 => {
                    let node = world.serving(if chance(4) == 0 { chance(4) } else { step }).await;
                    nodes.lock().push(Arc::new(node));
                }
                2 | 3 if count > 2 => nodes.lock().remove(chance(count)).kill(),
                4..=7 => world.network.set_way(
                    &any(),
                    &any(),
                    Some([CallFault::Refused, CallFault::Lost, CallFault::Misled][chance(3)]),
                ),
                8..=10 => world.network.ways.lock().clear(),
                11..=13 => any().set_health([Health::Frozen, Health::Blind, Health::Mute][chance(3)]),
                _ => any().set_health(Health::Well),
            }
            pause(3 * SECOND).await;
        }
    };
    tokio::select! {
        biased;
        () = disturb => {}
        () = read => {}
        _ = futures::future::join_all((0..acknowledged.len()).map(write)) => {}
    }
    assert!(acknowledged.iter().all(|last| last.load(Ordering::SeqCst) > 20), "seed {seed}");
    hits.into_inner()
}

#[tokio::test(start_paused = true)]
async fn no_read_is_older_than_an_acknowledged_write_whatever_is_cut() {
    let mut hits = 0;
    for seed in 0..4 {
        hits += storm(seed).await;
    }
    assert!(hits > 1_000, "{hits}");
}
