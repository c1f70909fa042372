//! Versions, conditions and lists, on the store that `UNSKEW_TEST_STORE` chooses.

use futures::future::join_all;
use unskew_base::ErrorKind;
use unskew_store::testing::{TestStore, unique};

use super::*;
use crate::{Found, Imported, MAX_VALUE_BYTES};

#[tokio::test]
async fn records_keep_their_promises_on_a_real_store() {
    let store = TestStore::new().await;
    let world = World::on(Env::system(), store.open().await, unique("records"));
    let node = world.serving(0).await;
    node.records.create_namespace(&world.namespace, &SettingsPatch::default()).await.unwrap();
    groups_are_listed_in_key_order_and_the_namespace_whole(&node).await;
    conditions_hold_and_versions_never_repeat(&node).await;
    racing_conditional_writes_have_one_winner(&node).await;
    imported_versions_are_kept_and_never_go_back(&node).await;
    limits_are_named(&node).await;
    node.records.namespaces().delete(&world.namespace).await.unwrap();
    assert_eq!(node.records.get(&node.key("k"), false).await.unwrap_err().kind, ErrorKind::NotFound);
}

async fn conditions_hold_and_versions_never_repeat(node: &TestNode) {
    let put = async |condition| node.records.put(node.key("k"), "1".into(), condition).await;
    let refusal = async |condition| put(condition).await.unwrap_err();
    assert_eq!(refusal(Condition::Version(1)).await.message, "ifVersion: the record does not exist");
    let first = put(Condition::Absent).await.unwrap();
    assert_eq!(refusal(Condition::Absent).await.kind, ErrorKind::FailedPrecondition);
    let second = put(Condition::Version(first)).await.unwrap();
    assert!(refusal(Condition::Version(first)).await.message.contains(&format!("is at version {second}")));
    assert!(node.records.delete(node.key("k"), Condition::Version(first)).await.is_err());
    assert_eq!(node.records.delete(node.key("k"), Condition::Version(second)).await, Ok(true));
    assert_eq!(node.records.delete(node.key("k"), Condition::None).await, Ok(false));
    assert_eq!(node.get("k").await, None);
    assert!(first < second && second < put(Condition::Absent).await.unwrap());
    node.put("empty", "").await;
    assert_eq!(node.records.get(&node.key("empty"), true).await.unwrap().unwrap().value, "");
}

async fn imported_versions_are_kept_and_never_go_back(node: &TestNode) {
    let import = async |value: &'static str, version| {
        let imported = Imported { value: value.into(), version, expires: None };
        node.records.import(vec![(node.key("imported"), imported)]).await.map_err(|error| error.kind)
    };
    let held = async || node.records.get(&node.key("imported"), false).await.unwrap().unwrap();
    assert_eq!((import("a", 7).await, import("a", 7).await), (Ok(()), Ok(())));
    assert_eq!(import("b", 7).await, Err(ErrorKind::FailedPrecondition));
    assert_eq!(import("a", 6).await, Err(ErrorKind::FailedPrecondition));
    assert_eq!(import("a", 0).await, Err(ErrorKind::InvalidArgument));
    assert_eq!(import("a", u64::MAX).await, Err(ErrorKind::InvalidArgument));
    assert_eq!(held().await, Found { value: "a".into(), version: 7 });

    let ahead_of_the_clock = 1 << 60;
    import("b", ahead_of_the_clock).await.unwrap();
    assert_eq!(held().await, Found { value: "b".into(), version: ahead_of_the_clock });
    node.records.delete(node.key("imported"), Condition::Version(ahead_of_the_clock)).await.unwrap();
    assert!(node.put("imported", 1).await > ahead_of_the_clock);
}

async fn racing_conditional_writes_have_one_winner(node: &TestNode) {
    let version = node.put("race", 0).await;
    let put =
        |value: u8| node.records.put(node.key("race"), value.to_string().into(), Condition::Version(version));
    let outcomes = join_all((1..50).map(put)).await;
    let winners: Vec<_> = (1..).zip(outcomes).filter(|(_, outcome)| outcome.is_ok()).collect();
    assert_eq!((winners.len(), node.get("race").await), (1, Some(winners[0].0)));
    let mut versions = join_all((0..200).map(|value| node.put("race", value))).await;
    versions.sort_unstable();
    versions.dedup();
    assert_eq!(versions.len(), 200);
}

async fn groups_are_listed_in_key_order_and_the_namespace_whole(node: &TestNode) {
    let mut names: Vec<_> =
        (0..40).map(|n| format!("t/{n:02}")).chain(["t", "u/é", "u/z", "v"].map(String::from)).collect();
    join_all(names.iter().map(|name| node.put(name, 1))).await;
    node.records.delete(node.key(&names.remove(7)), Condition::None).await.unwrap();
    let list = async |group: &str, size| {
        let mut seen = Vec::new();
        let mut token = String::new();
        loop {
            let page = node.records.list(&node.namespace, group, size, &token).await.unwrap();
            assert!(page.records.len() <= size);
            seen.extend(page.records.into_iter().map(|(key, _)| key));
            token = page.next_page_token;
            if token.is_empty() {
                return seen;
            }
        }
    };
    let mut keys: Vec<_> = names.iter().map(|name| node.key(name)).collect();
    assert_eq!(list("t", 3).await, keys[..39]);
    assert_eq!(list("u", 100).await, [node.key("u/z"), node.key("u/é")]);
    keys.sort();
    for size in [1, 7, 100] {
        let mut all = list("", size).await;
        all.sort();
        assert_eq!(all, keys);
    }
    let token = node.records.list(&node.namespace, "t", 1, "").await.unwrap().next_page_token;
    for (group, token) in [("u", &*token), ("", &token), ("t", "x")] {
        assert!(
            node.records
                .list(&node.namespace, group, 1, token)
                .await
                .unwrap_err()
                .message
                .starts_with("pageToken")
        );
    }
}

async fn limits_are_named(node: &TestNode) {
    let large = |bytes| node.records.put(node.key("large"), vec![7; bytes].into(), Condition::None);
    large(MAX_VALUE_BYTES).await.unwrap();
    assert_eq!(
        large(MAX_VALUE_BYTES + 1).await.unwrap_err().message,
        "value: 1000001 bytes is past the limit of 1000000"
    );
    assert!(
        node.records
            .get_many(vec![node.key("large"); 17], false)
            .await
            .unwrap_err()
            .message
            .contains("16777216")
    );
    assert!(crate::key("n", "", "").is_err() && crate::key("n", &"g".repeat(1_025), "k").is_err());
    assert!(
        node.records
            .update_namespace(&node.namespace, &owners(0))
            .await
            .unwrap_err()
            .message
            .contains("owners")
    );
}

#[tokio::test(start_paused = true)]
async fn a_version_is_not_reused_by_a_node_whose_clock_trails_and_the_marker_goes() {
    let (world, [a, b]) = World::of(owners(1)).await;
    let mut last = 0;
    for node in [&a, &b, &a, &b] {
        // Time is paused, so to the clocks all of this happens in one microsecond.
        let version = node.put("k", 1).await;
        assert!(version > last);
        last = version;
        node.records.delete(node.key("k"), Condition::None).await.unwrap();
    }
    world.env.sleep(31 * SECOND).await;
    let table = &a.records.namespaces().get("n").await.unwrap().table;
    assert!(world.store.partitions(table, None, 9).await.unwrap().partitions.is_empty());
    assert!(b.put("k", 1).await > last);
}

#[tokio::test(start_paused = true)]
async fn deleted_keys_cost_a_listing_no_query_of_their_own() {
    let (_world, [node]) = World::of(SettingsPatch::default()).await;
    for number in 0..1_003 {
        node.put(&number.to_string(), 1).await;
    }
    for number in 3..1_003 {
        node.records.delete(node.key(&number.to_string()), Condition::None).await.unwrap();
    }
    let namespace = node.records.namespaces().get("n").await.unwrap();
    node.queries();
    let page = node.records.list("n", "", 10, "").await.unwrap();
    assert_eq!((page.records.len(), &*page.next_page_token), (3, ""));
    let walk = node.records.keys(&namespace, None, 10).await.unwrap();
    assert_eq!((walk.slots.len(), walk.next), (3, None));
    assert!(node.queries() <= 10);
}
