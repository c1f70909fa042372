//! The split modes, and what an operator can do to a split.

use std::sync::Arc;

use unskew_base::ErrorKind;
use unskew_events::{Action, SettingsPatch, ShadowCounts, SplitMode, SplitState, WriteOptions};

use crate::faults::{remove_row, slow_splitter};
use crate::world::{SECOND, SERIES, World, batch, numbered};

fn mode(mode: SplitMode) -> SettingsPatch {
    SettingsPatch {
        split_mode: Some(mode),
        threshold_bytes: Some(2_000),
        shadow_sample: Some(1.0),
        ..Default::default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_rolled_out_and_back_by_its_mode() {
    let world = World::simulated().await;
    let admin = world.start(mode(SplitMode::Off)).await;
    let node = world.node().await;
    let mut all = numbered(150);
    node.write(&all).await;
    let mut states = Vec::new();
    for next in [SplitMode::Off, SplitMode::Detect, SplitMode::Shadow] {
        admin.update(mode(next)).await;
        node.all().await;
        world.sleep(20).await;
        assert_eq!(node.cost().await, (150, 0));
        states.push(node.splits().await.first().map(|split| split.state));
    }
    assert_eq!(states, [None, Some(SplitState::Detected), Some(SplitState::Published)]);
    admin.update(mode(SplitMode::On)).await;
    assert_eq!(node.cost().await.0, 0);
    admin.update(mode(SplitMode::Off)).await;
    assert_eq!(node.cost().await, (150, 0));

    all[3].2 = "changed while off".into();
    node.write(&all[3..4]).await;
    admin.update(mode(SplitMode::On)).await;
    node.expect(&all).await;
}

#[tokio::test(start_paused = true)]
async fn detect_mode_lists_a_bucket_that_another_system_reports() {
    let world = World::simulated().await;
    let node = world.start(mode(SplitMode::Detect)).await;
    node.write(&numbered(3)).await;
    node.events.report_wide(&node.namespace, SERIES, SECOND).await.unwrap();
    world.sleep(20).await;
    assert_eq!(node.splits().await.first().map(|split| split.state), Some(SplitState::Detected));
    let refusal = node.events.control_splits(Action::Start, &node.namespace, SERIES, None).await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::FailedPrecondition);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_counts_a_changed_row_and_not_a_concurrent_write() {
    let world = World::simulated().await;
    let node = slow_splitter(&world, Arc::default()).await;
    node.create(mode(SplitMode::Shadow)).await;
    let mut all = numbered(150);
    node.write(&all).await;
    let split = node.split_now().await;
    node.control(Action::Pause).await;
    for index in [5, 30, 60] {
        all[index].2 = "edited".into();
        tokio::join!(node.all(), node.write(&all[index..=index]));
    }
    world.sleep(60).await;
    let ShadowCounts { compared, differences } = node.events.shadow_counts();
    assert!(compared > 0 && differences == 0, "{compared} compared, {differences} differences");

    remove_row(&world, &split, all.remove(149).0).await;
    assert_eq!(node.all().await, all);
    world.sleep(60).await;
    assert!(node.events.shadow_counts().differences > 0);
}

#[tokio::test(start_paused = true)]
async fn a_split_is_paused_resumed_dropped_and_started_again() {
    let world = World::simulated().await;
    let node = slow_splitter(&world, Arc::default()).await;
    node.create(mode(SplitMode::On)).await;
    node.write(&numbered(600)).await;
    assert_eq!(node.control(Action::Start).await[0].state, SplitState::Queued);
    node.until(|split| split.state == SplitState::Splitting && split.progress > 0.0).await;
    let paused = node.control(Action::Pause).await.remove(0);
    world.sleep(120).await;
    let still = node.splits().await.remove(0);
    assert_eq!((still.state, still.progress), (SplitState::Paused, paused.progress));

    node.control(Action::Resume).await;
    assert_eq!(node.published_after(0).await.generation, 1);
    node.write(&numbered(600)).await;
    node.all().await;
    world.sleep(90).await;
    assert_eq!(
        node.splits().await[0].generation,
        2,
        "the pause is no work, and does not lengthen the back-off"
    );
    assert_eq!(node.control(Action::Drop).await[0].state, SplitState::Dropped);
    assert_eq!(node.cost().await, (600, 0));
    world.sleep(60).await;
    assert_eq!((node.splits().await[0].state, world.all_copies().await.len()), (SplitState::Dropped, 0));
    assert_eq!(node.split_now().await.generation, 3);
    node.expect(&numbered(600)).await;
}

#[tokio::test(start_paused = true)]
async fn splits_are_listed_in_pages_and_controlled_by_series_and_time() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch { bucket: Some(10 * SECOND), ..Default::default() }).await;
    for series in ["a", "b"] {
        node.events
            .write(&node.namespace, batch(series, &numbered(30)), WriteOptions::default())
            .await
            .unwrap();
    }
    assert_eq!(node.events.control_splits(Action::Start, &node.namespace, "a", None).await.unwrap().len(), 3);
    assert_eq!(
        node.events
            .control_splits(Action::Start, &node.namespace, "b", Some(15 * SECOND))
            .await
            .unwrap()
            .len(),
        1
    );
    let error = node.events.control_splits(Action::Start, &node.namespace, SERIES, None).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::NotFound);

    let first = node.events.list_splits("", "", 3, "").await.unwrap();
    let second = node.events.list_splits("", "", 3, &first.next_page_token).await.unwrap();
    let listed: Vec<_> = first
        .splits
        .iter()
        .chain(&second.splits)
        .map(|split| (&*split.series, split.bucket_start / SECOND))
        .collect();
    assert_eq!((listed, &*second.next_page_token), (vec![("a", 0), ("a", 10), ("b", 10), ("a", 20)], ""));
}
