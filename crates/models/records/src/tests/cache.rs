//! What is cached, where, and for how long.

use futures::future::join_all;
use unskew_base::micros;

use super::*;
use crate::TtlClass;

#[tokio::test(start_paused = true)]
async fn a_crowd_costs_one_query_and_so_does_a_miss() {
    let (_world, [node]) = World::of(owners(5)).await;
    node.put("k", 1).await;
    node.queries();
    assert!(join_all((0..100).map(|_| node.get("k"))).await.into_iter().all(|value| value == Some(1)));
    assert_eq!((node.get("absent").await, node.get("absent").await, node.queries()), (None, None, 2));
    node.records.get(&node.key("k"), true).await.unwrap();
    assert_eq!(node.queries(), 2, "a plain read, and a serial one");
}

#[tokio::test(start_paused = true)]
async fn each_class_has_its_ttl_with_jitter_and_a_hot_entry_never_misses() {
    let class = |pattern: &str, seconds| TtlClass {
        pattern: pattern.into(),
        ttl: micros(seconds * SECOND),
        ..TtlClass::default()
    };
    let ttl_classes = Some(vec![class("schema*", 1_000), class("never", 0)]);
    let (world, [node]) =
        World::of(SettingsPatch { ttl: Some(micros(100 * SECOND)), ttl_classes, owners: None }).await;
    let read_all = async |prefix: &str| {
        for number in 0..100 {
            node.get(&format!("{prefix}{number}")).await;
        }
        node.queries()
    };
    assert_eq!((read_all("schema").await, read_all("part").await), (100, 100));
    world.env.sleep(90 * SECOND).await;
    assert!((30..70).contains(&read_all("part").await));
    world.env.sleep(100 * SECOND).await;
    assert_eq!((read_all("schema").await, read_all("part").await), (0, 100));
    assert_eq!((node.get("never").await, node.get("never").await, node.queries()), (None, None, 2));

    node.get("hot").await;
    let misses = node.records.cache_counts().misses;
    for _ in 0..500 {
        world.env.sleep(SECOND).await;
        node.get("hot").await;
    }
    node.put("hot", 2).await;
    world.env.sleep(SECOND).await;
    assert_eq!((node.get("hot").await, node.records.cache_counts().misses), (Some(2), misses));
}

#[tokio::test(start_paused = true)]
async fn the_cache_is_bounded_in_bytes() {
    let (_world, [node]) = World::of(owners(1)).await;
    for number in 0..1_000 {
        let key = node.key(&number.to_string());
        node.records.put(key.clone(), vec![1; 10_000].into(), Condition::None).await.unwrap();
        node.records.get(&key, false).await.unwrap();
    }
    assert!((2 << 20..=4 << 20).contains(&node.records.cache_counts().bytes));
}

#[tokio::test(start_paused = true)]
async fn only_owners_cache_and_they_drop_what_a_newcomer_takes() {
    let (world, [a, b]) = World::of(owners(1)).await;
    for number in 0..300 {
        join_all([&a, &b].map(|node| node.get(["k", &number.to_string()].concat().leak()))).await;
    }
    let entries = || a.records.cache_counts().entries + b.records.cache_counts().entries;
    assert_eq!(entries(), 300);
    let _c = world.serving(2).await;
    world.env.sleep(13 * SECOND).await;
    assert!((170..230).contains(&entries()), "{}", entries());
}

#[tokio::test(start_paused = true)]
async fn a_hot_copy_never_misses_a_write() {
    let (world, nodes) = World::of::<6>(owners(2)).await;
    nodes[0].put("k", 1).await;
    let holding = || nodes.iter().filter(|node| node.records.cache_counts().entries > 0).count();
    for value in 1..12 {
        for node in nodes.iter().cycle().take(6 * 200) {
            assert_eq!(node.get("k").await, Some(value));
        }
        assert!(holding() == if value == 1 { 2 } else { 4 } || value < 8);
        nodes[value as usize % 6].put("k", value + 1).await;
        world.env.sleep(SECOND).await;
    }
    world.env.sleep(30 * SECOND).await;
    assert_eq!(holding(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_group_is_prefetched_in_a_few_queries() {
    let (_world, [node]) = World::of(owners(1)).await;
    join_all((0..500).map(|number| node.put(format!("table/{number}").leak(), number))).await;
    node.queries();
    assert_eq!(node.records.prefetch("n", "table").await, Ok(500));
    assert!(node.queries() <= 4);
    assert_eq!((node.get("table/77").await, node.queries()), (Some(77), 0));
    node.put("table/77", 1).await;
    assert_eq!(node.get("table/77").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_starting_node_loads_the_hot_keys_that_it_will_own() {
    let (world, [a, b]) = World::of(owners(1)).await;
    let names: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    for name in &names {
        a.get(name).await;
        b.get(name).await;
    }
    world.env.sleep(6 * SECOND).await;
    let c = world.starting(2).await;
    let records = &c.records;
    let loaded = c.cluster.prewarm(|key| async move { records.prewarm(&key).await }).await;
    assert!((70..130).contains(&loaded), "{loaded}");
    c.cluster.serve().await;
    world.env.sleep(12 * SECOND).await;
    c.queries();
    let view = c.cluster.view();
    for name in names.iter().filter(|name| view.owners(c.key(name).route(), 1)[0].is_self) {
        c.get(name).await;
    }
    assert_eq!((c.queries(), c.records.cache_counts().hits), (0, loaded as u64));
}
