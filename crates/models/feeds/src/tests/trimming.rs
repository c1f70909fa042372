//! Timelines and journals stay small, and are never read across what was deleted.

use unskew_store::Span;

use super::*;

#[tokio::test(start_paused = true)]
async fn trimming_keeps_the_newest_by_post_time() {
    let (_world, node) = World::with_feed(length(10)).await;
    node.post_all("old", 0..40).await;
    node.follow("a", "new").await;
    node.post_all("new", 100..108).await;
    node.follow("a", "old").await;
    node.settle().await;
    assert_eq!(node.timeline("a").await, [107, 106, 105, 104, 103, 102, 101, 100, 39, 38]);
    node.post_all("old", -20..0).await;
    assert_eq!(node.timeline("a").await.len(), 10);
    assert!(node.stored("a").await <= 15);
}

#[tokio::test(start_paused = true)]
async fn the_posts_of_an_unfollowed_author_take_no_room() {
    let (_world, node) = World::with_feed(length(10)).await;
    node.follow("a", "loud").await;
    node.post_all("loud", 100..140).await;
    node.unfollow("a", "loud").await;
    node.follow("a", "quiet").await;
    node.post_all("quiet", 0..9).await;
    assert_eq!(node.timeline("a").await, Vec::from_iter((0..9).rev()));
}

#[tokio::test(start_paused = true)]
async fn an_unread_timeline_stays_short_and_no_read_meets_a_tombstone() {
    let (world, node) = World::with_feed(length(20)).await;
    node.follow("a", "b").await;
    let calls =
        node.watch(|call| ["timelines", "jobs"].iter().any(|role| call.table_name().starts_with(role)));
    for start in (0..2_000).step_by(10) {
        node.post_all("b", start..start + 10).await;
    }
    assert!((20..=30).contains(&node.stored("a").await));
    let calls = std::mem::take(&mut *calls.lock());
    assert!(calls.iter().all(|call| call.kind != Kind::Delete));
    let ranges = calls.iter().filter(|call| call.kind == Kind::DeleteSpan);
    assert!(ranges.clone().all(|call| call.span.as_ref().unwrap().start == Span::ALL.start));
    // A trim for every 10 deliveries, to the follower and to the author.
    assert!(calls.iter().filter(|call| is_on(call, Kind::Read, "home")).count() <= 410);

    let reads = node.watch(|call| is_on(call, Kind::Read, "home"));
    let timeline = node.timeline("a").await;
    assert_eq!(timeline[..20], Vec::from_iter((1_980..2_000).rev()));
    assert_eq!(reads.lock()[0].span.as_ref().unwrap().start.time, timeline[timeline.len() - 1] - 1);

    world.env.sleep(2 * SECOND).await;
    let feed = node.feeds.registry.feed("n").await.unwrap();
    let journal = crate::stored::journal(feed.jobs().journal().await.unwrap().id);
    let rows = node.backend.scan(Query::new(&feed.namespace.jobs, journal)).collect().await.unwrap();
    assert!(rows.len() < 1_024, "{}", rows.len());
}

#[tokio::test(start_paused = true)]
async fn merged_posts_end_where_the_trimmed_timeline_does() {
    let (_world, node) =
        World::with_feed(SettingsPatch { merge_after_followers: Some(1), ..length(10) }).await;
    node.feeds.follow("n", follows([("a", "star"), ("b", "star"), ("a", "friend")])).await.unwrap();
    node.settle().await;
    node.post_all("star", [0, 100]).await;
    node.post_all("friend", 1..100).await;
    let timeline = node.timeline("a").await;
    assert!(
        timeline.len() > 10 && timeline.iter().copied().eq((0..=100).rev().take(timeline.len())),
        "{timeline:?}"
    );
}
