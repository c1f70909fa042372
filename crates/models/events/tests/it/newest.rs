//! What a small read costs, and that it misses no later bucket.

use unskew_events::{Batch, Deletion, ReadRequest, SettingsPatch, WriteOptions};
use unskew_store::testing::{Kind, Verdict};

use crate::world::{DAY, EventsNode, SECOND, Seen, World, at, numbered};

on_every_store!(
    the_newest_page_takes_one_query_and_shows_a_write_far_ahead,
    emptied_buckets_are_passed_a_hundred_at_a_time
);

async fn newest(node: &EventsNode, limit: u64) -> (Vec<Seen>, u32) {
    let (events, end) =
        node.page(&ReadRequest { oldest_first: false, limit, ..node.request() }).await.unwrap();
    (events, end.stats.queries)
}

async fn the_newest_page_takes_one_query_and_shows_a_write_far_ahead(world: World) {
    let writer = world.start(SettingsPatch { lanes: Some(1), ..Default::default() }).await;
    let readers = [world.node().await, world.node().await];
    let now = world.env.now() / DAY * DAY / SECOND;
    let mut all = Vec::new();
    for days in [0, 40, 200] {
        let more = ["a", "b", "c"].map(|id| at(id, now + days * DAY / SECOND, ""));
        writer.write(&more).await;
        all.splice(..0, more.into_iter().rev());
        assert_eq!(newest(&writer, 2).await, (all[..2].to_vec(), 1));
        assert_eq!(newest(&readers[0], 2).await.0, all[..2]);
        assert_eq!(newest(&readers[0], 2).await, (all[..2].to_vec(), 1));
        assert_eq!(newest(&readers[1], 0).await.0, all);
    }
    // No delete takes a marker with it.
    let last = [at("d", now + 300 * DAY / SECOND, "")];
    writer.write(&last).await;
    writer.delete(Deletion::Range { start: None, end: Some(last[0].0) }).await;
    assert_eq!(newest(&readers[0], 1).await.0, last);
    readers[1].expect(&last).await;
}

#[tokio::test(start_paused = true)]
async fn a_bucket_whose_opener_failed_hides_no_later_one() {
    let world = World::simulated().await;
    let reader = world.start(SettingsPatch { bucket: Some(10 * SECOND), ..Default::default() }).await;
    reader.write(&numbered(5)).await;
    let failing = world
        .hooked(|call| {
            let fails = call.kind == Kind::Write && call.table_name().starts_with("events");
            async move { if fails { Verdict::unavailable() } else { Verdict::Pass } }
        })
        .await;
    for second in [15, 25, 35] {
        failing.write_with(&[at("lost", second, "")], WriteOptions::default()).await.unwrap_err();
    }
    assert_eq!(newest(&reader, 1).await, (vec![at("e4", 4, "4")], 1));
    world.node().await.write(&[at("later", 28, "")]).await;
    assert_eq!(newest(&reader, 1).await.0, [at("later", 28, "")]);
}

#[tokio::test(start_paused = true)]
async fn a_large_page_learns_the_size_of_its_rows_from_the_directory() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(600)).await;
    world.sleep(60).await;
    let mut queries = Vec::new();
    for limit in [100, 500, 500] {
        queries.push(newest(&node, limit).await.1);
    }
    assert_eq!(queries, [1, 2, 1]);
}

async fn emptied_buckets_are_passed_a_hundred_at_a_time(world: World) {
    let node = world.start(SettingsPatch { bucket: Some(SECOND), ..Default::default() }).await;
    let all = numbered(1_003);
    node.write(&all).await;
    node.delete(Deletion::Range { start: Some(all[1].0), end: Some(all[500].0) }).await;
    node.delete(Deletion::Events(all[501..].iter().map(crate::world::key).collect())).await;
    let (events, queries) = newest(&node, 2).await;
    assert_eq!(events, [all[500].clone(), all[0].clone()]);
    assert!(queries < 45, "{queries}");
    node.expect(&[all[0].clone(), all[500].clone()]).await;
}

#[tokio::test(start_paused = true)]
async fn a_listing_of_series_does_not_read_each() {
    let world = World::simulated().await;
    let writer = world.start(SettingsPatch::default()).await;
    let mut batch = Batch::default();
    for number in 0..1_000 {
        batch.push(&number.to_string(), number % 2 * DAY, "", &mut Vec::new(), b"x").unwrap();
    }
    writer.events.write(&writer.namespace, batch, WriteOptions::default()).await.unwrap();
    writer.events.delete(&writer.namespace, "7", Deletion::All).await.unwrap();
    let (sender, reads) = std::sync::mpsc::channel();
    let node = world
        .hooked(move |call| {
            if ["events", "directory"].iter().any(|role| call.table_name().starts_with(role)) {
                sender.send(()).unwrap();
            }
            async { Verdict::Pass }
        })
        .await;
    let series = node.events.list_series(&node.namespace, 2_000, "").await.unwrap().series;
    assert!(series.len() == 999 && !series.contains(&"7".into()));
    assert!(reads.try_iter().count() < 20);
}
