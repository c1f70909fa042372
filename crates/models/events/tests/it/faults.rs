//! Splitters that die or fail, and copies that are lost or wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use futures::TryStreamExt;
use unskew_events::{Action, FaultKind, SettingsPatch, SplitState, SplitStatus};
use unskew_store::testing::{Kind, Verdict};
use unskew_store::{Partition, Position, Row, Shape, Stamp, Table};

use crate::world::{EventsNode, SECOND, SERIES, World, numbered};

on_every_store!(verify_finds_and_repairs_a_missing_block_a_damaged_one_and_a_changed_row);

/// A node on which each call for rows or copies takes 100 ms. It counts the copies that it writes.
pub async fn slow_splitter(world: &World, written: Arc<AtomicU32>) -> EventsNode {
    let hook = move |call: unskew_store::testing::Call| {
        let is_piece =
            call.table_name().starts_with("splits") && call.partition.as_ref().is_some_and(|at| at.lane >= 0);
        written.fetch_add(u32::from(is_piece && call.kind == Kind::Write), Ordering::Relaxed);
        let is_slow = is_piece || call.table_name().starts_with("events");
        async move {
            if !is_slow {
                return Verdict::Pass;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            Verdict::Shorten(25)
        }
    };
    world.hooked(hook).await
}

#[tokio::test(start_paused = true)]
async fn another_node_goes_on_from_the_checkpoint_in_each_phase() {
    for phase in [SplitState::Waiting, SplitState::Splitting, SplitState::Validating] {
        let world = World::simulated().await;
        let first = slow_splitter(&world, Arc::default()).await;
        first.create(SettingsPatch::default()).await;
        first.write(&numbered(600)).await;
        first.control(Action::Start).await;
        let left = first
            .until(|split| split.state == phase && (phase == SplitState::Waiting || split.progress > 0.0))
            .await;
        drop(first);

        let written = Arc::new(AtomicU32::new(0));
        let second = slow_splitter(&world, written.clone()).await;
        let published = second.published_after(0).await.published.unwrap();
        let written = written.load(Ordering::Relaxed);
        let all = published.pieces();
        assert_eq!((published.generation, published.events()), (left.generation, 600));
        match phase {
            SplitState::Splitting => assert!(0 < written && written < all, "{written} of {all}"),
            SplitState::Validating => assert_eq!(written, 0),
            _ => assert_eq!(written, all),
        }
        second.expect(&numbered(600)).await;
        world.sleep(20).await;
        assert_eq!(world.all_copies().await.len() as u32, all, "{phase:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_split_shows_its_reason_backs_off_and_can_be_retried() {
    let world = World::simulated().await;
    let broken = Arc::new(AtomicBool::new(true));
    let failing = broken.clone();
    let node = world
        .hooked(move |call| {
            let fails = failing.load(Ordering::Relaxed)
                && call.kind == Kind::Write
                && call.table_name().starts_with("splits");
            async move { if fails { Verdict::unavailable() } else { Verdict::Pass } }
        })
        .await;
    node.create(SettingsPatch::default()).await;
    node.write(&numbered(100)).await;
    node.control(Action::Start).await;
    world.sleep(600).await;
    let split = node
        .until(|split| {
            split.state == SplitState::Failed && split.retry_at > Some(world.env.now() + 30 * SECOND)
        })
        .await;
    assert!(split.error.contains("an injected fault") && (6..=11).contains(&split.failures), "{split:?}");

    broken.store(false, Ordering::Relaxed);
    node.control(Action::Retry).await;
    world.sleep(7).await;
    let split = &node.splits().await[0];
    assert_eq!((split.state, split.generation, split.failures), (SplitState::Published, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_checksum_mismatch_never_publishes() {
    let world = World::simulated().await;
    let node = slow_splitter(&world, Arc::default()).await;
    node.create(SettingsPatch::default()).await;
    node.write(&numbered(600)).await;
    node.control(Action::Start).await;
    let split = node.until(|split| split.state == SplitState::Splitting && split.progress > 0.0).await;
    spoil(&world, &split, 0..1, 0, Some(b"rot")).await;
    let failed = node.until(|split| split.state == SplitState::Failed).await;
    assert!(failed.error.starts_with("checksum mismatch") && failed.published.is_none(), "{failed:?}");
    assert_eq!(node.published_after(0).await.generation, 2);
    node.expect(&numbered(600)).await;
}

/// Removes, or overwrites, the stored copy at `index` of `lanes`.
pub async fn spoil(
    world: &World,
    split: &SplitStatus,
    lanes: std::ops::Range<i32>,
    index: usize,
    with: Option<&'static [u8]>,
) {
    let (table, partition, row) = world.stored(split, lanes).await.swap_remove(index);
    let stamp = Stamp(world.env.now());
    match with {
        Some(value) => {
            world
                .store
                .write(&table, stamp, vec![(partition, vec![Row { value: value.into(), ..row }])])
                .await
        }
        None => world.store.delete(&table, stamp, vec![(partition, vec![row.position])]).await,
    }
    .unwrap();
}

/// Deletes the numbered event at `time` behind the service's back.
pub async fn remove_row(world: &World, split: &SplitStatus, time: i64) {
    let table = Table::new(split.places[0].table.replacen("splits", "events", 1), Shape::Rows);
    let row = vec![(Partition::new(SERIES, 0, 0), vec![Position::new(time, format!("e{}", time / SECOND))])];
    world.store.delete(&table, Stamp(world.env.now()), row).await.unwrap();
}

async fn verify(node: &EventsNode, repair: bool) -> Vec<(FaultKind, bool)> {
    let reports: Vec<_> =
        node.events.verify(&node.namespace, repair).await.unwrap().try_collect().await.unwrap();
    let last = reports.last().unwrap();
    assert!(
        last.splits == 1 && last.checked_ranges == last.total_ranges && last.total_ranges > 0,
        "{last:?}"
    );
    reports.iter().flat_map(|report| &report.faults).map(|fault| (fault.kind, fault.repaired)).collect()
}

async fn verify_finds_and_repairs_a_missing_block_a_damaged_one_and_a_changed_row(world: World) {
    let node = world.start(SettingsPatch::default()).await;
    let mut all = numbered(150);
    node.write(&all).await;
    let split = node.split_now().await;
    assert_eq!(verify(&node, false).await, []);

    spoil(&world, &split, 0..1, 1, Some(b"rot")).await;
    spoil(&world, &split, 0..1, 0, None).await;
    remove_row(&world, &split, all.remove(140).0).await;
    let kinds = [FaultKind::Missing, FaultKind::Damaged, FaultKind::Different];
    assert_eq!(verify(&node, false).await, kinds.map(|kind| (kind, false)));
    assert_eq!(verify(&node, true).await, kinds.map(|kind| (kind, true)));
    node.expect(&all).await;
    node.published_after(1).await;
    assert_eq!((verify(&node, false).await, node.cost().await.0), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn reads_use_the_rows_where_a_block_or_a_section_is_lost_and_have_it_mended() {
    for (lanes, with) in [(0..1, None), (0..1, Some(&b"rot"[..])), (-1..0, None), (-1..0, Some(&b"rot"[..]))]
    {
        let world = World::simulated().await;
        let node = world.start(SettingsPatch::default()).await;
        node.write(&numbered(300)).await;
        let split = node.split_now().await;
        world.sleep(10).await;
        spoil(&world, &split, lanes, 1, with).await;
        node.expect(&numbered(300)).await;
        assert!(node.cost().await.0 > 0);
        node.published_after(1).await;
        assert_eq!(node.cost().await.0, 0);
        node.expect(&numbered(300)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn reads_use_the_rows_when_the_table_of_copies_does_not_answer() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(300)).await;
    node.split_now().await;
    for lane in [-2, -1, 0] {
        let reader = world
            .hooked(move |call| async move {
                let fails = call.table_name().starts_with("splits")
                    && call.partition.is_some_and(|at| at.lane == lane);
                if fails { Verdict::unavailable() } else { Verdict::Pass }
            })
            .await;
        reader.expect(&numbered(300)).await;
        assert_eq!(reader.cost().await, (300, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn errors_tell_what_did_not_happen_from_what_may_have() {
    for (table, kind) in
        [("directory", unskew_base::ErrorKind::Unavailable), ("events", unskew_base::ErrorKind::Uncertain)]
    {
        let world = World::simulated().await;
        let node = world
            .hooked(move |call| async move {
                if call.kind == Kind::Write && call.table_name().starts_with(table) {
                    Verdict::LoseReply
                } else {
                    Verdict::Pass
                }
            })
            .await;
        node.create(SettingsPatch::default()).await;
        assert_eq!(node.write_with(&numbered(1), Default::default()).await.unwrap_err().kind, kind);
        assert_eq!(node.all().await.len(), usize::from(table == "events"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_cannot_have_a_part_of_a_split_uses_the_rows_and_counts_the_error() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(100)).await;
    node.split_now().await;
    // The register, the amendments, the sections and the blocks.
    for (key, lane) in [("registry", None), (SERIES, Some(-2)), (SERIES, Some(-1)), (SERIES, Some(0))] {
        let reader = world
            .hooked(move |call| {
                let is_there = |at: &Partition| *at.key == *key && lane.is_none_or(|lane| lane == at.lane);
                let is_split = lane.is_none() || call.table_name().starts_with("splits");
                let fails = is_split && call.partition.as_ref().is_some_and(is_there);
                async move { if fails { Verdict::unavailable() } else { Verdict::Pass } }
            })
            .await;
        assert_eq!(reader.all().await, numbered(100));
        let errors = reader.events.recovered_errors();
        assert!(errors.iter().any(|(work, count)| *work == "read_split" && *count > 0), "{key} {lane:?}");
    }
    assert!(node.events.recovered_errors().iter().all(|(_, count)| *count == 0));
}
