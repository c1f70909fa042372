//! Reads and writes that overlap, and nodes that fail.

use futures::FutureExt;
use unskew_base::ErrorKind;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_fill_that_lands_after_the_invalidation_is_not_kept_or_joined() {
    let (world, [a, b]) = World::of(owners(2)).await;
    b.put("k", 1).await;
    a.trap(Kind::Get, Verdict::HoldReply(tokio::time::sleep(SECOND).boxed()));
    let write_then_read = async {
        world.env.sleep(SECOND / 2).await;
        b.put("k", 2).await;
        a.get("k").await
    };
    assert_eq!(tokio::join!(a.get("k"), write_then_read), (Some(1), Some(2)));
    assert_eq!(a.get("k").await, Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_failed_fill_is_not_replayed_and_a_caller_may_hang_up() {
    let (_world, [node]) = World::of(owners(1)).await;
    node.put("k", 1).await;
    node.trap(Kind::Get, Verdict::unavailable());
    assert_eq!(node.records.get(&node.key("k"), false).await.unwrap_err().kind, ErrorKind::Unavailable);
    node.trap(Kind::Get, Verdict::HoldReply(tokio::time::sleep(SECOND).boxed()));
    let (impatient, patient) = tokio::join!(tokio::time::timeout(SECOND / 2, node.get("k")), node.get("k"));
    assert_eq!((impatient.is_err(), patient), (true, Some(1)));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_outcome_is_unknown_invalidates_too() {
    let (world, [a, b]) = World::of(owners(2)).await;
    let put = async |value: &'static str| {
        b.records.put(b.key("k"), value.into(), Condition::None).await.unwrap_err().kind
    };
    assert_eq!(a.get("k").await, None);
    b.trap(Kind::CompareAndSet, Verdict::LoseReply);
    assert_eq!((put("1").await, a.get("k").await), (ErrorKind::Uncertain, Some(1)));

    b.trap(
        Kind::CompareAndSet,
        Verdict::Defer(Box::new(|late| drop(tokio::spawn(tokio::time::sleep(SECOND).then(|()| late))))),
    );
    assert_eq!((put("2").await, a.get("k").await), (ErrorKind::Uncertain, Some(1)));
    world.env.sleep(6 * SECOND).await;
    assert_eq!(a.get("k").await, Some(2));
}

/// Has a write of `node`'s end as unknown, and be applied by the next serial read of `settler`'s, as in Paxos.
async fn leave_undecided(node: &TestNode, value: &'static str, settler: &TestNode) {
    let controls = settler.controls.clone();
    let keep = move |late| *controls.undecided.lock() = Some(late);
    node.trap(Kind::CompareAndSet, Verdict::Defer(Box::new(keep)));
    let put = node.records.put(node.key("k"), value.into(), Condition::None).await;
    assert_eq!(put.unwrap_err().kind, ErrorKind::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn a_consistent_read_settles_an_unknown_write_for_every_cache() {
    let (_world, [a, b, c]) = World::of(owners(3)).await;
    leave_undecided(&a, "1", &b).await;
    assert_eq!([a.get("k").await, b.get("k").await, c.get("k").await], [None; 3]);
    assert_eq!(b.records.get(&b.key("k"), true).await.unwrap().unwrap().value, "1");
    assert_eq!([a.get("k").await, b.get("k").await, c.get("k").await], [Some(1); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_writer_settles_its_own_unknown_write() {
    let (world, [a, b]) = World::of(owners(2)).await;
    leave_undecided(&a, "1", &a).await;
    assert_eq!(b.get("k").await, None);
    a.trap(Kind::Settle, Verdict::unavailable());
    world.env.sleep(11 * SECOND).await;
    assert_eq!(b.get("k").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_stops_with_an_unknown_write_has_the_caches_checked() {
    let (world, [a, b]) = World::of(owners(2)).await;
    leave_undecided(&a, "1", &a).await;
    assert_eq!(b.get("k").await, None);
    a.records.shutdown().await;
    a.cluster.leave().await;
    let late = a.controls.undecided.lock().take();
    drop(a);
    late.unwrap().await;
    world.env.sleep(8 * SECOND).await;
    assert_eq!(b.get("k").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_finds_nothing_is_not_undone_by_an_unknown_write() {
    let (_world, [a, b]) = World::of(owners(2)).await;
    leave_undecided(&a, "1", &b).await;
    assert_eq!(b.records.delete(b.key("k"), Condition::None).await, Ok(true));
    assert_eq!(b.records.get(&b.key("k"), true).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn entries_are_checked_again_when_a_writer_dies_before_it_invalidates() {
    let (world, [a, b]) = World::of(owners(2)).await;
    a.get("k").await;
    b.trap(Kind::CompareAndSet, Verdict::HoldReply(std::future::pending().boxed()));
    assert!(tokio::time::timeout(SECOND, b.put("k", 1)).await.is_err());
    drop(b);
    assert_eq!(a.get("k").await, None);
    world.env.sleep(8 * SECOND).await;
    assert_eq!(a.get("k").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn more_owners_cache_only_once_every_writer_knows_of_them_however_slow_the_change_was() {
    let (world, nodes) = World::of::<6>(owners(1)).await;
    let records = nodes[0].records.clone();
    let patch = owners(6);
    *nodes[0].controls.held_up.lock() = Some(("unskew_meta", 10 * SECOND));
    let update = tokio::spawn(async move { records.update_namespace("n", &patch).await.map(drop) });
    world.env.sleep(9 * SECOND + SECOND / 2).await;
    for value in 0..20 {
        nodes[1].put("k", value).await;
        if value > 5 {
            for node in &nodes {
                assert_eq!(node.get("k").await, Some(value));
            }
        }
        world.env.sleep(SECOND / 10).await;
    }
    update.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_namespace_made_again_starts_empty_on_every_node() {
    let (_world, [a, b]) = World::of(owners(2)).await;
    a.put("k", 1).await;
    a.get("k").await;
    b.records.namespaces().delete("n").await.unwrap();
    b.records.create_namespace("n", &owners(2)).await.unwrap();
    assert_eq!(a.get("k").await, None);
}

/// Nodes start, die, freeze and thaw, and the number of owners changes, between the writes and the reads.
#[tokio::test(start_paused = true)]
async fn no_read_is_older_than_an_acknowledged_write_while_members_change() {
    let (world, nodes) = World::of::<5>(owners(1)).await;
    let mut nodes = Vec::from(nodes);
    let mut rng = fastrand::Rng::with_seed(6);
    let mut values = [None; 12];
    for step in 5..1_500 {
        let pick = rng.usize(..nodes.len());
        match rng.u8(..60) {
            0 | 1 if nodes.len() < 7 => nodes.push(world.serving(step).await),
            2 if nodes.len() > 3 => drop(nodes.remove(pick)),
            3 => nodes[pick].set_health(Health::Frozen),
            4..=9 => nodes[pick].set_health(Health::Well),
            10 => {
                let records = nodes[pick].records.clone();
                let patch = owners(rng.u32(1..3));
                let update = async move { records.update_namespace("n", &patch).await };
                tokio::spawn(tokio::time::timeout(SECOND / 10, update));
            }
            _ => {}
        }
        world.env.sleep(SECOND.mul_f64(rng.f64() / 2.0)).await;
        let well: Vec<_> = nodes.iter().filter(|node| *node.controls.health.lock() == Health::Well).collect();
        let (Some(writer), key) = (rng.choice(&well), rng.usize(..values.len())) else { continue };
        writer.put(&key.to_string(), step).await;
        values[key] = Some(step as u64);
        for (key, value) in values.iter().enumerate() {
            for node in &nodes {
                // A frozen node may fail, and may not lie.
                let Ok(found) = node.records.get(&node.key(&key.to_string()), false).await else { continue };
                assert_eq!(
                    found.map(|found| found.value),
                    value.map(|value| value.to_string().into()),
                    "step {step}"
                );
            }
        }
    }
    assert!(nodes.iter().map(|node| node.records.cache_counts().hits).sum::<u64>() > 300);
}

#[tokio::test(start_paused = true)]
async fn a_slow_write_does_not_land_on_a_key_that_came_and_went_meanwhile() {
    let (world, [a, b]) = World::of(owners(1)).await;
    let land_late = |late| drop(tokio::spawn(tokio::time::sleep(20 * SECOND).then(|()| late)));
    a.trap(Kind::CompareAndSet, Verdict::Defer(Box::new(land_late)));
    a.records.put(a.key("k"), "1".into(), Condition::None).await.unwrap_err();
    world.env.sleep(SECOND).await;
    let version = b.put("k", 2).await;
    b.records.delete(b.key("k"), Condition::None).await.unwrap();
    world.env.sleep(40 * SECOND).await;
    assert_eq!(b.records.get(&b.key("k"), true).await, Ok(None));
    assert!(a.put("k", 3).await > version);
}

#[tokio::test(start_paused = true)]
async fn a_first_write_that_is_held_up_on_its_way_gets_a_later_version() {
    let (world, [a, b]) = World::of(owners(1)).await;
    *a.controls.held_up.lock() = Some(("records_", 40 * SECOND));
    let come_and_go = async {
        world.env.sleep(SECOND).await;
        let version = b.put("k", 2).await;
        b.records.delete(b.key("k"), Condition::None).await.unwrap();
        version
    };
    let (late, earlier) = tokio::join!(a.records.put(a.key("k"), "1".into(), Condition::None), come_and_go);
    assert_eq!(late.unwrap_err().kind, ErrorKind::Uncertain);
    assert!(b.records.get(&b.key("k"), false).await.unwrap().unwrap().version > earlier);
}
