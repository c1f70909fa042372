//! Timelines that deletes, unfollows or wrong dates have left short.

use unskew_base::ErrorKind;
use unskew_base::format::Record;
use unskew_store::{Position, Row, Span};

use super::*;
use crate::stored::{self, Floor};

/// In 2099.
const AHEAD: i64 = 4_070_908_800_000_000;

async fn beside_a_bot(settings: SettingsPatch, posts: i64) -> (World, TestNode) {
    let (world, node) = World::with_feed(settings).await;
    node.feeds.follow("n", follows([("ann", "friend"), ("ann", "bot")])).await.unwrap();
    node.post("ann", -1).await;
    node.post_all("friend", 0..30).await;
    node.post_all("bot", 100..100 + posts).await;
    (world, node)
}

async fn first_page(node: &TestNode, user: &str) -> Vec<i64> {
    times(&node.page(user, PageRequest::default()).await.posts)
}

fn is_of_a_read(call: &Call) -> bool {
    ["timelines", "_n_"].iter().any(|part| call.table_name().contains(part))
        && !call.table_name().starts_with("jobs")
}

#[tokio::test(start_paused = true)]
async fn unfollowing_a_bot_brings_back_what_it_had_evicted() {
    let (world, node) = beside_a_bot(SettingsPatch::default(), 1_600).await;
    node.unfollow("ann", "bot").await;
    assert_eq!(first_page(&node, "ann").await, newest_first(-1..30));
    // Every node knows that there is nothing more to bring.
    let other = world.node().await;
    assert_eq!(other.timeline("ann").await, newest_first(-1..30));
    assert_eq!((node.rebuilds(), other.rebuilds(), node.stored("ann").await), (1, 0, 31));
}

#[tokio::test(start_paused = true)]
async fn so_does_a_bot_that_deletes_its_posts_and_a_new_follow_shows() {
    let (_world, node) = beside_a_bot(SettingsPatch::default(), 1_600).await;
    node.delete_all("bot", 100..1_700).await;
    node.post_all("cy", [50]).await;
    node.follow("ann", "cy").await;
    node.settle().await;
    assert_eq!(first_page(&node, "ann").await, [vec![50], newest_first(-1..30)].concat());
}

#[tokio::test(start_paused = true)]
async fn posts_dated_ahead_evict_nothing() {
    for merge_after in [0, 1] {
        let (world, node) =
            World::with_feed(SettingsPatch { merge_after_followers: Some(merge_after), ..length(4) }).await;
        node.feeds.follow("n", follows([("ann", "bob"), ("di", "bob"), ("ann", "cy")])).await.unwrap();
        node.post_all("bob", 0..3).await;
        node.post_all("bob", AHEAD..AHEAD + 8).await;
        assert_eq!(node.timeline("ann").await, [newest_first(AHEAD..AHEAD + 8), newest_first(0..3)].concat());
        node.delete_all("bob", AHEAD..AHEAD + 8).await;
        let now = world.env.now();
        node.post_all("cy", [now]).await;
        assert_eq!((node.timeline("ann").await, node.rebuilds()), (vec![now, 2, 1, 0], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_gets_past_any_number_of_posts_dated_ahead() {
    let (_world, node) = beside_a_bot(length(4), 20).await;
    node.post_all("friend", AHEAD..AHEAD + 200).await;
    node.unfollow("ann", "bot").await;
    assert_eq!(node.timeline("ann").await, [newest_first(AHEAD..AHEAD + 200), newest_first(25..30)].concat());
}

#[tokio::test(start_paused = true)]
async fn max_future_skew_refuses_by_name() {
    let (world, node) =
        World::with_feed(SettingsPatch { max_future_skew: Some(60_000_000), ..Default::default() }).await;
    let soon = world.env.now() + 59_000_000;
    let refusal = node.feeds.post("n", post(key("bob", soon + 2_000_000), "")).await.unwrap_err();
    assert_eq!(refusal.message, "time: is further ahead than the maxFutureSkew of 60s");
    node.post_all("bob", [soon]).await;
    assert_eq!(node.timeline("bob").await, [soon]);
    let endless = SettingsPatch { max_future_skew: Some(i64::MAX), ..Default::default() };
    assert!(node.feeds.update_namespace("n", &endless).await.unwrap_err().message.contains("maxFutureSkew"));
}

#[tokio::test(start_paused = true)]
async fn a_merged_author_is_rebuilt_once_for_all_its_followers() {
    let (_world, node) =
        World::with_feed(SettingsPatch { merge_after_followers: Some(1), ..length(10) }).await;
    node.gather_crowd("star", 5).await;
    node.post_all("star", 0..40).await;
    node.delete_all("star", 8..40).await;
    for fan in 0..5 {
        assert_eq!(first_page(&node, &fan.to_string()).await, newest_first(0..8));
    }
    assert_eq!(node.rebuilds(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_greater_length_is_filled() {
    let (_world, node) = beside_a_bot(length(4), 20).await;
    node.feeds.update_namespace("n", &length(100)).await.unwrap();
    assert_eq!(node.timeline("ann").await, [newest_first(100..120), newest_first(-1..30)].concat());
}

#[tokio::test(start_paused = true)]
async fn a_lossy_timeline_heals_from_a_sample_and_wholly_once_it_is_within_the_limit() {
    let (world, node) = World::with_feed(SettingsPatch { lossy_after_follows: Some(5), ..length(40) }).await;
    let stale = world.node().await;
    node.feeds.follow("n", follows((0..20).map(|author| ("ann", author)))).await.unwrap();
    node.follow("ann", "bot").await;
    for author in 0..20 {
        stale.post_all(&author.to_string(), [author]).await;
    }
    node.post_all("bot", 100..500).await;
    node.unfollow("ann", "bot").await;
    assert_eq!(node.timeline("ann").await.len(), 5);

    node.feeds.unfollow("n", follows((5..20).map(|author| ("ann", author)))).await.unwrap();
    assert_eq!(node.timeline("ann").await, newest_first(0..5));
    stale.post_all("0", 5..30).await;
    assert!(stale.status().await.deliveries_skipped > 0);
    world.env.sleep(36 * SECOND).await;
    assert_eq!(node.timeline("ann").await, newest_first(0..30));
    let rebuilds = node.rebuilds();
    world.env.sleep(36 * SECOND).await;
    node.timeline("ann").await;
    assert_eq!(node.rebuilds(), rebuilds);
}

/// Leaves a timeline as the first release would have: with these references alone, no stamps and no cut.
async fn as_first_release(node: &TestNode, timeline: Timeline, references: Vec<Row>, floor: Option<Floor>) {
    let feed = node.feeds.registry.feed("n").await.unwrap();
    let timelines = &feed.reader.timelines;
    timelines.delete_below(&timeline.partition(), Span::ALL.end, timelines.stamp().unwrap()).await.unwrap();
    let mut rows = vec![(timeline.partition(), references)];
    if let (Timeline::Home(account), Some(floor)) = (timeline, floor) {
        rows.push((
            stored::metadata(account),
            vec![Row { position: Position::at(0), value: floor.to_bytes() }],
        ));
    }
    timelines.write(timelines.stamp().unwrap(), rows).await.unwrap();
}

async fn account(node: &TestNode, name: &str) -> u64 {
    node.feeds.registry.feed("n").await.unwrap().graph().account(name).await.unwrap().unwrap()
}

#[tokio::test(start_paused = true)]
async fn timelines_that_the_first_release_blanked_heal() {
    for (start, length_then, later_posts) in
        [(100, 0, 0), (100, 40, 0), (AHEAD, 40, 0), (100, 0, 25), (AHEAD, 40, 25)]
    {
        let (_world, node) = beside_a_bot(length(60), 0).await;
        let bot = account(&node, "bot").await;
        let Position { time, id } = key("bot", start).position();
        let dead = (start..start + 40).map(|time| key("bot", time).reference(bot)).collect();
        let floor = if length_then == 0 {
            Floor::default()
        } else {
            Floor { time, id, length: length_then, is_unverified: false }
        };
        as_first_release(&node, Timeline::Home(account(&node, "ann").await), dead, Some(floor)).await;
        // A trim that comes before the first read must not hide the damage.
        node.feeds.update_namespace("n", &length(20)).await.unwrap();
        node.post_all("friend", 30..30 + later_posts).await;
        let timeline = node.timeline("ann").await;
        assert!(
            timeline.starts_with(&newest_first(10 + later_posts..30 + later_posts)),
            "{start}: {timeline:?}"
        );
        assert_eq!(node.rebuilds(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_a_hole_that_it_left_above_a_valid_floor() {
    for later_posts in [0, 10] {
        let (_world, node) = beside_a_bot(length(20), 40).await;
        let bot = account(&node, "bot").await;
        let friend = account(&node, "friend").await;
        let newest = (135..140).map(|time| key("bot", time).reference(bot));
        let references = newest.chain((0..30).map(|time| key("friend", time).reference(friend))).collect();
        let Position { time, id } = key("friend", 0).position();
        let floor = Floor { time, id, length: 20, ..Floor::default() };
        as_first_release(&node, Timeline::Home(account(&node, "ann").await), references, Some(floor)).await;
        node.post_all("bot", 140..140 + later_posts).await;
        for _ in 0..2 {
            let timeline = node.timeline("ann").await;
            assert!(
                timeline.starts_with(&newest_first(120 + later_posts..140 + later_posts)),
                "{timeline:?}"
            );
        }
        assert_eq!(node.rebuilds(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_a_merged_author_that_it_trimmed() {
    let (_world, node) = World::with_feed(merging_after(1)).await;
    node.gather_crowd("star", 2).await;
    node.post_all("star", 0..9).await;
    let star = account(&node, "star").await;
    let dead = (100..110).map(|time| key("star", time).reference(star)).collect();
    as_first_release(&node, Timeline::Merged(star), dead, None).await;
    assert_eq!(
        [node.timeline("0").await, node.timeline("1").await],
        [newest_first(0..9), newest_first(0..9)]
    );
    assert_eq!(node.rebuilds(), 1);
}

#[tokio::test(start_paused = true)]
async fn readers_share_a_rebuild_that_outlives_the_one_who_began_it() {
    let (_world, node) = beside_a_bot(length(40), 100).await;
    node.unfollow("ann", "bot").await;
    node.set_rule(|call| (SECOND * u32::from(is_delivery(call)), Verdict::Pass));
    assert!(tokio::time::timeout(SECOND / 2, node.timeline("ann")).await.is_err());
    for timeline in futures::future::join_all((0..20).map(|_| node.timeline("ann"))).await {
        assert_eq!(timeline, newest_first(-1..30));
    }
    assert_eq!(node.rebuilds(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_that_fails_at_any_step_is_an_error_and_is_made_up_for() {
    for step in 0..5 {
        let (world, node) = beside_a_bot(length(40), 100).await;
        node.unfollow("ann", "bot").await;
        let mut changes = 0;
        node.set_rule(move |call| {
            let is_step = call.kind.is_change() && call.table_name().starts_with("timelines");
            changes += u32::from(is_step);
            (Duration::ZERO, if is_step && changes > step { Verdict::unavailable() } else { Verdict::Pass })
        });
        let failure = node.feeds.timeline("n", "ann", PageRequest::default()).await.unwrap_err();
        assert_eq!((failure.kind, node.feeds.timeline_counts().failed_rebuilds), (ErrorKind::Unavailable, 1));
        assert_eq!(world.node().await.timeline("ann").await, newest_first(-1..30), "step {step}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_ordinary_read_and_an_ordinary_delivery_ask_only_for_what_they_need() {
    let (_world, node) = beside_a_bot(length(100), 300).await;
    let on_timelines = |call: &Call| call.table_name().starts_with("timelines");
    let partitions = |calls: Arc<Mutex<Vec<Call>>>| {
        Vec::from_iter(
            calls.lock().iter().map(|call| (call.kind, call.partition.clone().unwrap().key.to_string())),
        )
    };
    let calls = node.watch(on_timelines);
    assert_eq!(first_page(&node, "ann").await, newest_first(350..400));
    assert_eq!(partitions(calls), [(Kind::Read, "floor".into()), (Kind::Read, "home".into())]);
    node.timeline("ann").await;
    assert_eq!(node.rebuilds(), 0);

    let (_world, node) = beside_a_bot(length(10_000), 1).await;
    let calls = node.watch(on_timelines);
    node.post_all("bot", [400]).await;
    // The author's own reference, and the follower's.
    assert_eq!(partitions(calls), [(Kind::Write, "home".into()), (Kind::Write, "home".into())]);
}

/// `authors` have `posts` each, in turns, and an account that follows them has just unfollowed a bot that evicted them.
async fn after_a_large_unfollow(node: &TestNode, authors: i64, posts: i64, bot_posts: i64) {
    let all = (0..authors * posts).map(|time| ((time % authors).to_string(), time));
    let all = all.chain((0..bot_posts).map(|number| ("bot".into(), authors * posts + number)));
    node.feeds.follow(&node.name, follows((0..authors).map(|author| ("ann", author)))).await.unwrap();
    node.follow("ann", "bot").await;
    let each = async |(author, time): (String, i64)| node.post(&author, time).await;
    futures::StreamExt::for_each_concurrent(futures::stream::iter(all), 16, each).await;
    node.settle().await;
    node.unfollow("ann", "bot").await;
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_reads_each_author_about_once() {
    let (_world, node) = World::with_feed(length(100)).await;
    after_a_large_unfollow(&node, 199, 6, 160).await;
    let calls = node.watch(is_of_a_read);
    assert_eq!(first_page(&node, "ann").await, newest_first(1_144..1_194));
    // The directory and the rows, for each author and for each post of the page.
    let queries = calls.lock().len();
    assert!((200..2 * (200 + 50) + 30).contains(&queries), "{queries}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_real_store_heals() {
    let site = TestStore::new().await;
    let world = World::on(&site).await;
    let node = world.first_node(length(10)).await;
    after_a_large_unfollow(&node, 6, 3, 30).await;
    assert_eq!(node.timeline("ann").await, newest_first(5..18));
    node.feeds.delete_namespace(&world.name).await.unwrap();
    node.feeds.shutdown().await;
    world.store.close().await;
}
