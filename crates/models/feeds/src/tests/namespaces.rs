//! The life of a feed and its parts, and bad input.

use unskew_base::{Error, ErrorKind};

use super::*;

async fn names(node: &TestNode) -> Vec<String> {
    node.backend.catalog().list().await.unwrap().into_iter().map(|entry| entry.name).collect()
}

#[tokio::test(start_paused = true)]
async fn another_node_finishes_a_creation_and_a_deletion() {
    let world = World::in_memory(6);
    let node = world.node().await;
    let defaults = SettingsPatch::default();
    let hang = |kind| move |call: &Call| (100 * SECOND * u32::from(call.kind == kind), Verdict::Pass);
    node.set_rule(hang(Kind::CreateTable));
    assert!(tokio::time::timeout(SECOND, node.feeds.create_namespace("n", &defaults)).await.is_err());
    drop(node);

    let node = world.node().await;
    node.follow("a", "b").await;
    node.post_all("b", [1]).await;
    assert_eq!(names(&node).await, ["n", "n/follows", "n/posts"]);
    assert!(tokio::time::timeout(SECOND, node.feeds.delete_namespace("n")).await.is_err());
    drop(node);

    let node = world.node().await;
    assert_eq!(
        node.feeds.create_namespace("n", &defaults).await.unwrap_err().kind,
        ErrorKind::FailedPrecondition
    );
    world.env.sleep(60 * SECOND).await;
    assert_eq!(names(&node).await, [""; 0]);
    node.feeds.create_namespace("n", &defaults).await.unwrap();
    assert!(node.timeline("b").await.is_empty() && node.accounts("a", Side::Following).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused_by_field() {
    let (_world, node) = World::with_feed(SettingsPatch::default()).await;
    node.post_all("a", [1, 2]).await;
    let refused = |error: Option<Error>, start: &str| {
        let error = error.unwrap();
        assert!(error.kind == ErrorKind::InvalidArgument && error.message.starts_with(start), "{error}");
    };
    let feeds = &node.feeds;
    refused(feeds.follow("n", follows([("a", "b"), ("a", "")])).await.err(), "follows[1].followee");
    refused(feeds.follow("n", follows((0..10_001).map(|n| (n, n)))).await.err(), "follows: 10001");
    refused(feeds.post("n", post(key("a\0", 1), "")).await.err(), "author");
    refused(feeds.post("n", post(key("a", i64::MAX), "")).await.err(), "time");
    refused(feeds.post("n", post(key("a", 1), &"x".repeat(1 << 16))).await.err(), "items");
    refused(feeds.create_namespace("n/posts", &SettingsPatch::default()).await.err(), "name");
    let empty = SettingsPatch { timeline_length: Some(0), ..SettingsPatch::default() };
    refused(feeds.update_namespace("n", &empty).await.err(), "feeds.timelineLength");

    let sized = |page_size| PageRequest { page_size, ..PageRequest::default() };
    refused(feeds.timeline("n", "a", sized(1_001)).await.err(), "pageSize");
    let next = PageRequest { page_token: node.page("a", sized(1)).await.next_page_token, ..sized(1) };
    refused(feeds.timeline("n", "b", next.clone()).await.err(), "pageToken");
    refused(
        feeds.timeline("n", "a", PageRequest { after: Some(key("a", 0)), ..next }).await.err(),
        "pageToken",
    );
    assert_eq!(feeds.delete_namespace("n/posts").await.unwrap_err().kind, ErrorKind::FailedPrecondition);
    assert_eq!(node.timeline("a").await, [2, 1]);
}
