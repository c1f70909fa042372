//! Who gets a post, and when.

use super::*;

fn assert_near(found: usize, of: usize, share: f64) {
    assert!((found as f64 / of as f64 - share).abs() <= 0.02, "{found} of {of} is not {share}");
}

#[tokio::test(start_paused = true)]
async fn an_account_past_the_limit_gets_its_share() {
    const POSTS: usize = 4_000;
    let (world, node) =
        World::with_feed(SettingsPatch { timeline_length: Some(10_000), ..Default::default() }).await;
    let other = world.node().await;
    other.post_all("nobody", [0]).await;
    for (user, count) in [("at", 2_000), ("twice", 4_000), ("fourfold", 8_000)] {
        node.feeds.follow("n", follows((0..count).map(|author| (user, author)))).await.unwrap();
    }
    node.settle().await;
    world.env.sleep(31 * SECOND).await;
    let reads = other.watch(|call| is_on(call, Kind::Read, "counts"));
    for time in 0..POSTS {
        other.post(&(time % 20).to_string(), time as i64).await;
    }
    other.settle().await;
    assert_eq!(reads.lock().len(), 1);
    let stored = [node.stored("at").await, node.stored("twice").await, node.stored("fourfold").await];
    assert_eq!(stored[0], POSTS);
    assert_near(stored[1], POSTS, 0.5);
    assert_near(stored[2], POSTS, 0.25);
    let status = other.status().await;
    let written = stored.iter().sum::<usize>() as u64;
    assert_eq!((status.deliveries_written, status.deliveries_skipped), (written, 3 * POSTS as u64 - written));
}

#[tokio::test(start_paused = true)]
async fn shares_follow_the_setting_and_the_count_and_own_posts_always_show() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    node.feeds.follow("n", follows((0..100).map(|author| ("a", author)))).await.unwrap();
    let patch = SettingsPatch { lossy_after_follows: Some(10), ..SettingsPatch::default() };
    node.feeds.update_namespace("n", &patch).await.unwrap();
    node.settle().await;
    node.post_all("0", 0..100).await;
    let thinned = node.timeline("a").await.len();
    assert!((2..25).contains(&thinned), "{thinned}");
    node.post_all("a", 100..120).await;
    assert_eq!(node.timeline("a").await.len(), thinned + 20);

    node.feeds.unfollow("n", follows((10..100).map(|author| ("a", author)))).await.unwrap();
    world.node().await.post_all("0", 200..250).await;
    assert_eq!(node.timeline("a").await.len(), 170);
}

#[tokio::test(start_paused = true)]
async fn a_new_follow_brings_in_the_newest_posts() {
    let (_world, node) =
        World::with_feed(SettingsPatch { backfill_posts: Some(3), ..Default::default() }).await;
    node.post_all("b", [4, 9, 1, 7, 2]).await;
    node.follow("a", "b").await;
    node.settle().await;
    assert_eq!(node.timeline("a").await, [9, 7, 4]);
}

#[tokio::test(start_paused = true)]
async fn small_posts_overtake_large_ones_and_stragglers_hold_nobody_up() {
    let world = World { config: Config { window: 16, ..Config::default() }, ..World::in_memory(2) };
    let node = world.first_node(merging_after(0)).await;
    node.gather_crowd("star", 2_000).await;
    node.gather_crowd("friend", 10).await;
    let mut writes = 0;
    node.set_rule(move |call| {
        writes += u32::from(is_delivery(call));
        let delay = if writes % 1_000 == 500 { 200 } else { 2 };
        (MILLISECOND * if is_delivery(call) { delay } else { 0 }, Verdict::Pass)
    });
    let began = world.env.instant();
    for time in 0..10 {
        node.post("star", time).await;
    }
    world.env.sleep(100 * MILLISECOND).await;
    node.post("friend", 100).await;
    world.env.sleep(30 * MILLISECOND).await;
    let status = node.status().await;
    assert!(status.backlog == 10 && status.backlog_age > 100 * MILLISECOND, "{status:?}");
    assert_eq!(node.timeline("9").await[0], 100);
    node.settle().await;
    // The window allows 2.75 s. Waiting for each straggler would add 4 s.
    assert!(world.env.instant() - began < 3_200 * MILLISECOND, "{:?}", world.env.instant() - began);
    assert_eq!(node.status().await.deliveries_written, 20_010);
}

#[tokio::test(start_paused = true)]
async fn fan_out_gives_way_to_reads() {
    let world = World { config: Config { window: 16, ..Config::default() }, ..World::in_memory(3) };
    let node = world.first_node(SettingsPatch::default()).await;
    node.gather_crowd("star", 400).await;
    node.set_rule(|call| match call {
        _ if is_delivery(call) => (10 * MILLISECOND, Verdict::Pass),
        _ if is_on(call, Kind::Read, "home") => (100 * MILLISECOND, Verdict::Pass),
        _ => pass(),
    });
    node.post("star", 1).await;
    node.timeline("0").await;
    let during_read = node.status().await.deliveries_written;
    world.env.sleep(100 * MILLISECOND).await;
    let afterwards = node.status().await.deliveries_written - during_read;
    assert!(during_read > 0 && during_read < 60 && afterwards > 120, "{during_read}, {afterwards}");
}

#[tokio::test(start_paused = true)]
async fn a_full_backlog_refuses_by_name_and_changes_nothing() {
    let world = World { config: Config { backlog_bytes: 2_000, ..Config::default() }, ..World::in_memory(4) };
    let node = world.first_node(SettingsPatch::default()).await;
    node.gather_crowd("b", 1).await;
    node.set_rule(|call| (SECOND * u32::from(is_on(call, Kind::Read, "counts")), Verdict::Pass));
    node.post("b", 1).await;
    node.post("b", 2).await;
    let refusal = node.feeds.post("n", post(key("b", 3), "")).await.unwrap_err();
    assert!(
        refusal.kind == unskew_base::ErrorKind::Overloaded && refusal.message.contains("2000"),
        "{refusal}"
    );
    node.settle().await;
    node.post_all("b", [4]).await;
    assert_eq!(node.timeline("b").await, [4, 2, 1]);
}
