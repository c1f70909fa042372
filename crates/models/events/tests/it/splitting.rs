//! Detection, generations, and changes to a split bucket.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use unskew_block::Block;
use unskew_events::{
    Action, Batch, Config, Deletion, PackedSink, ReadRequest, SettingsPatch, SplitState, Strategy,
    WriteOptions,
};
use unskew_store::testing::{Call, Kind, Verdict};

use crate::world::{SECOND, SERIES, World, at, config, key, numbered};

on_every_store!(
    reads_split_a_wide_bucket_and_every_node_sees_later_changes,
    the_lanes_strategy_copies_plain_rows_up_to_its_cap,
);

fn small_threshold() -> SettingsPatch {
    SettingsPatch { threshold_bytes: Some(5_000), ..Default::default() }
}

async fn reads_split_a_wide_bucket_and_every_node_sees_later_changes(world: World) {
    let node = world.start(small_threshold()).await;
    let other = world.node().await;
    let mut all = numbered(500);
    node.write(&all).await;
    other.write(&[at("e0", 0, "0.0")]).await;
    all[0].2 = "0.0".into();
    assert_eq!(node.read(ReadRequest { page_size: 10, ..node.request() }).await, all);
    let split = node.published_after(0).await;
    assert_eq!((split.reason, split.steps.len()), ("reads found it wide", 4));
    assert_eq!(other.cost().await, (0, split.published.unwrap().pieces()));
    other.expect(&all).await;

    all[100].2 = "edited".into();
    other.write(&[all[100].clone(), at("late", 499, "")]).await;
    all.push(at("late", 499, ""));
    other.delete(Deletion::Events(vec![key(&all.remove(200))])).await;
    other.delete(Deletion::Range { start: Some(301 * SECOND), end: Some(311 * SECOND) }).await;
    all.drain(300..310);
    node.expect(&all).await;
    let (rows, blocks) = node.cost().await;
    assert!(rows <= 5 * 25 && blocks >= 18, "{rows} rows and {blocks} blocks");
}

async fn the_lanes_strategy_copies_plain_rows_up_to_its_cap(world: World) {
    let lanes = SettingsPatch { strategy: Some(Strategy::Lanes), max_lanes: Some(3), ..Default::default() };
    let node = world.start(SettingsPatch { target_partition_bytes: Some(1_024), ..lanes }).await;
    let mut all = numbered(500);
    node.write(&all).await;
    let split = node.split_now().await;
    assert_eq!((split.published.as_ref().unwrap().strategy(), split.places[0].lanes), (Strategy::Lanes, 3));
    let mut copied: Vec<_> =
        world.stored(&split, 0..99).await.into_iter().map(|stored| stored.2.position).collect();
    copied.sort();
    assert_eq!(copied, all.iter().map(key).collect::<Vec<_>>());
    node.delete(Deletion::Events(vec![key(&all.remove(7))])).await;
    node.expect(&all).await;
    let (_, end) =
        node.page(&ReadRequest { page_size: 5, oldest_first: false, ..node.request() }).await.unwrap();
    assert!(end.stats.queries <= 3, "{end:?}");
}

#[tokio::test(start_paused = true)]
async fn reading_the_same_rows_again_does_not_make_a_bucket_wide() {
    let world = World::simulated().await;
    let node = world.start(small_threshold()).await;
    node.write(&numbered(500)).await;
    for _ in 0..100 {
        node.page(&ReadRequest { limit: 50, oldest_first: false, ..node.request() }).await.unwrap();
    }
    world.sleep(30).await;
    assert!(node.splits().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_packed_page_that_ends_with_the_largest_block_fits_a_grpc_message() {
    let world = World::simulated().await;
    let node = world.node_on(world.store.clone(), Config { split_duty: 1.0, ..Config::default() }).await;
    node.create(SettingsPatch::default()).await;
    let mut rng = fastrand::Rng::with_seed(1);
    // Three blocks come to just under 3 MiB. The fourth is nearly full when it takes in the largest event.
    let sizes = [140_000, 1_000_000, 1_000_000, 1_000_000, 250_000, 1_000_000];
    let mut batch = Batch::default();
    for (time, size) in (0..).zip(sizes) {
        let payload: Vec<_> = (0..size).map(|_| rng.u8(..)).collect();
        batch.push(SERIES, time, "", &mut Vec::new(), &payload).unwrap();
    }
    node.events.write(&node.namespace, batch, WriteOptions::default()).await.unwrap();
    node.split_now().await;
    let mut sink = PackedSink::default();
    let end = node.events.read(node.request()).await.unwrap().next_page(&mut sink).await.unwrap();
    let bytes: usize = sink.finish().iter().map(|block| block.len()).sum();
    assert!(end.stats.blocks > 0 && (2 << 20..4 << 20).contains(&bytes), "{bytes} bytes, {end:?}");
}

#[tokio::test(start_paused = true)]
async fn the_bucket_of_the_zero_time_is_split_like_any_other() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    let all = [(unskew_events::limits::MIN_TIME, "a".to_owned(), String::new())];
    node.write(&all).await;
    assert_eq!(node.split_now().await.published.unwrap().events(), 1);
    node.expect(&all).await;
}

async fn hold_rows(call: Call) -> Verdict {
    if call.kind == Kind::Write && call.table_name().starts_with("events") {
        tokio::time::sleep(Duration::from_secs(30)).await;
    }
    Verdict::Pass
}

#[tokio::test(start_paused = true)]
async fn a_write_held_until_the_scan_has_passed_is_read() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(100)).await;
    let held = world.hooked(hold_rows).await;
    let late = [at("e99x", 99, "")];
    let ((), split) = tokio::join!(held.write(&late), node.split_now());
    assert_eq!(split.published.unwrap().events(), 100);
    node.expect(&[numbered(100), late.into()].concat()).await;
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_caller_hangs_up_still_amends() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(100)).await;
    let held = world.hooked(hold_rows).await;
    let late = [at("e99x", 99, "")];
    assert!(tokio::time::timeout(Duration::from_secs(1), held.write(&late)).await.is_err());
    node.split_now().await;
    world.sleep(30).await;
    assert_eq!(node.all().await.len(), 101);
}

#[tokio::test(start_paused = true)]
async fn a_live_bucket_grows_by_generations_and_its_writes_cost_nothing_more() {
    let world = World::simulated().await;
    let watching = Arc::new(AtomicBool::new(false));
    let writing = watching.clone();
    let node = world
        .hooked(move |call| {
            assert!(
                !(writing.load(Ordering::Relaxed) && call.table_name().starts_with("splits")),
                "{call:?}"
            );
            async { Verdict::Pass }
        })
        .await;
    node.create(small_threshold()).await;
    let mut all = Vec::new();
    let mut generation = 0;
    for round in 0..3 {
        let now = world.env.now();
        let new: Vec<_> = (0..400).map(|n| (now + n, format!("e{n}"), round.to_string())).collect();
        watching.store(true, Ordering::Relaxed);
        node.write(&new).await;
        watching.store(false, Ordering::Relaxed);
        all.extend(new);
        node.expect(&all).await;
        let published = node.published_after(generation).await.published.unwrap();
        assert!(published.upto <= world.env.now() - 30 * SECOND && published.events() == all.len() as u64);
        assert!(published.reused_pieces() >= 15 * round, "{published:?}");
        assert_eq!(node.cost().await.0, 0);
        generation = published.generation;
        world.sleep(10).await;
        assert_eq!(world.all_copies().await.len() as u32, published.pieces());
    }
}

#[tokio::test(start_paused = true)]
async fn steady_edits_are_folded_in_with_growing_pauses() {
    let world = World::simulated().await;
    let node = world.start(small_threshold()).await;
    let mut all = numbered(400);
    node.write(&all).await;
    for second in 0..600 {
        let index = second * 37 % all.len();
        all[index].2 = format!("v{second}");
        node.write(&all[index..=index]).await;
        assert_eq!(node.all().await, all);
        world.sleep(1).await;
    }
    let generations = node.splits().await[0].generation;
    assert!((4..=8).contains(&generations), "{generations} generations in ten minutes");
}

async fn ids_in_blocks(world: &World) -> Vec<String> {
    let blocks =
        world.all_copies().await.into_iter().map(|row| Block::parse(row.value).unwrap().decode().unwrap());
    blocks.flat_map(|events| events.iter().map(|event| event.id().to_owned()).collect::<Vec<_>>()).collect()
}

#[tokio::test(start_paused = true)]
async fn deleted_events_leave_the_blocks_unread_even_when_splitting_is_paused() {
    for paused in [false, true] {
        let world = World::simulated().await;
        let node = world.start(SettingsPatch { purge_delay: Some(120 * SECOND), ..Default::default() }).await;
        node.write(&numbered(200)).await;
        node.split_now().await;
        if paused {
            node.control(Action::Pause).await;
        }
        node.delete(Deletion::Events(vec![key(&at("e50", 50, ""))])).await;
        world.sleep(100).await;
        assert_eq!(ids_in_blocks(&world).await.len(), 200);
        world.sleep(40).await;
        let ids = ids_in_blocks(&world).await;
        assert!(ids.len() == if paused { 0 } else { 199 } && !ids.contains(&"e50".into()), "{ids:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_a_series_erases_its_blocks_in_any_phase_of_a_split() {
    for phase in [SplitState::Waiting, SplitState::Splitting, SplitState::Validating, SplitState::Published] {
        let world = World::simulated().await;
        let node = crate::faults::slow_splitter(&world, Arc::default()).await;
        node.create(SettingsPatch::default()).await;
        node.write(&numbered(300)).await;
        node.control(Action::Start).await;
        node.until(|split| split.state == phase).await;
        node.delete(Deletion::All).await;
        node.expect(&[]).await;
        world.sleep(60).await;
        assert_eq!(world.all_copies().await, [], "{phase:?}");
        node.write_with(&numbered(2), WriteOptions::default()).await.unwrap();
        node.expect(&numbered(2)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_queues_its_bucket_only_if_the_store_is_otherwise_quick() {
    for everything_is_slow in [true, false] {
        let world = World::simulated().await;
        let node = world
            .hooked(move |call| async move {
                let is_wide = call.span.as_ref().is_some_and(|span| span.end.time > span.start.time);
                if call.kind == Kind::Read
                    && call.table_name().starts_with("events")
                    && (is_wide || everything_is_slow)
                {
                    tokio::time::sleep(Duration::from_millis(90)).await;
                }
                Verdict::Pass
            })
            .await;
        node.create(SettingsPatch::default()).await;
        node.write(&numbered(10)).await;
        node.all().await;
        world.sleep(30).await;
        let reasons: Vec<_> = node.splits().await.iter().map(|split| (split.state, split.reason)).collect();
        let queued = [(SplitState::Published, "reads were slow for what they returned")];
        assert_eq!(reasons, queued[..usize::from(!everything_is_slow)]);
    }
}

/// On Cassandra a direct query of this series fails on its tombstones.
#[tokio::test]
async fn a_series_behind_300_000_deletes_stays_readable_and_is_packed() {
    let world = World::real().await;
    let node = world.start(SettingsPatch::default()).await;
    let kept = numbered(100);
    node.write(&kept).await;
    for first in (0..300_000).step_by(10_000) {
        let keys =
            (first..first + 10_000).map(|n| unskew_store::Position::new(1_000 * SECOND + n * 1_000, "gone"));
        node.delete(Deletion::Events(keys.collect())).await;
    }
    let newest = ReadRequest { limit: 100, oldest_first: false, ..node.request() };
    assert!(node.read(newest.clone()).await.iter().eq(kept.iter().rev()));
    // The embedded engine removes what is deleted, and has nothing to be slowed by.
    if !world.store.is_exclusive() {
        assert_eq!(node.published_after(0).await.reason, "a read failed on deleted rows");
        let (events, end) = node.page(&newest).await.unwrap();
        assert!(
            events.iter().eq(kept.iter().rev()) && end.stats.rows == 0 && end.stats.queries < 6,
            "{end:?}"
        );
    }
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_plan_meets_every_row_through_even_stretches_bursts_gaps_and_ties() {
    let world = World::simulated().await;
    world.start(SettingsPatch::default()).await.events.shutdown().await;
    // A throttled splitter reads few rows at a time.
    let config = Config { split_duty: 0.9, block_bytes: 16 << 10, ..config() };
    let node = world.node_on(world.store.clone(), config).await;
    let mut all = Vec::new();
    let mut time = 0;
    for (count, step) in
        [(4_000, 1_000), (2_500, 1), (1, 500 * SECOND), (1_500, 0), (9_000, 7), (300, SECOND)]
    {
        for _ in 0..count {
            time += step;
            all.push((time, format!("{:05}", all.len()), String::new()));
        }
    }
    for part in all.chunks(5_000) {
        node.write(part).await;
    }
    let split = node.split_now().await;
    assert_eq!((split.generation, split.published.unwrap().events()), (1, all.len() as u64));
    assert_eq!(node.scan_packed(node.request()).await, all);
}
