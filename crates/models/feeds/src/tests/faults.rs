//! Crashes, outages and races.

use super::*;

async fn in_mid_fan_out() -> (World, TestNode) {
    let world = World { config: Config { window: 4, ..Config::default() }, ..World::in_memory(5) };
    let node = world.first_node(SettingsPatch::default()).await;
    node.gather_crowd("star", 400).await;
    node.set_rule(|call| (50 * MILLISECOND * u32::from(is_delivery(call)), Verdict::Pass));
    node.post("star", 1).await;
    world.env.sleep(3 * SECOND).await;
    (world, node)
}

async fn assert_all_served(node: &TestNode) {
    for fan in 0..400 {
        assert_eq!(node.timeline(&fan.to_string()).await, [1], "follower {fan}");
    }
}

#[tokio::test(start_paused = true)]
async fn another_node_resumes_from_the_checkpoint_after_a_crash() {
    let (world, node) = in_mid_fan_out().await;
    drop(node);
    let heir = world.node().await;
    let writes = heir.watch(is_delivery);
    assert_eq!(heir.status().await.backlog, 1);
    heir.settle().await;
    assert!((100..300).contains(&writes.lock().len()), "{}", writes.lock().len());
    assert_all_served(&heir).await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_hands_jobs_over_without_waiting_for_the_lease() {
    let (world, node) = in_mid_fan_out().await;
    let heir = world.node().await;
    node.feeds.shutdown().await;
    world.env.sleep(6 * SECOND).await;
    assert_eq!(heir.status().await.backlog, 0);
    assert_all_served(&heir).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_lost_its_lease_in_an_outage_takes_its_own_jobs_up_again() {
    let (world, node) = in_mid_fan_out().await;
    node.set_rule(|_| (Duration::ZERO, Verdict::unavailable()));
    world.env.sleep(30 * SECOND).await;
    node.set_rule(|_| pass());
    node.settle().await;
    assert_all_served(&node).await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_between_the_two_directions_is_repaired() {
    for was_following in [false, true] {
        let (world, node) = World::with_feed(SettingsPatch::default()).await;
        node.post_all("b", [1]).await;
        if was_following {
            node.follow("a", "b").await;
        }
        node.set_rule(|call| {
            (100 * SECOND * u32::from(is_on(call, Kind::CompareAndSet, "followers")), Verdict::Pass)
        });
        let change =
            async { if was_following { node.unfollow("a", "b").await } else { node.follow("a", "b").await } };
        assert!(tokio::time::timeout(SECOND, change).await.is_err());
        drop(node);
        let heir = world.node().await;
        heir.settle().await;
        let expected = usize::from(!was_following);
        assert_eq!(heir.accounts("a", Side::Following).await.len(), expected);
        assert_eq!(heir.accounts("b", Side::Followers).await.len(), expected);
        assert_eq!(heir.timeline("a").await.len(), expected);
    }
}

fn dawdle(node: &TestNode, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    node.set_rule(move |_| (MILLISECOND * rng.u32(..8).pow(2), Verdict::Pass));
}

#[tokio::test(start_paused = true)]
async fn a_follow_that_races_a_post_gets_it() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    let other = world.node().await;
    dawdle(&node, 1);
    dawdle(&other, 2);
    for round in 0..60 {
        let fan = format!("fan{round}");
        let author = format!("author{round}");
        let late_post = async {
            world.env.sleep(5 * MILLISECOND * round).await;
            other.post(&author, 1).await;
        };
        tokio::join!(node.follow(&fan, &author), late_post);
    }
    node.settle().await;
    for round in 0..60 {
        assert_eq!(node.timeline(&format!("fan{round}")).await, [1], "round {round}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_unfollow_does_not_undo_half_of_a_later_follow() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    let other = world.node().await;
    node.follow("a", "b").await;
    node.settle().await;
    node.set_rule(|call| (SECOND * u32::from(is_on(call, Kind::CompareAndSet, "followers")), Verdict::Pass));
    let follow_and_post = async {
        world.env.sleep(SECOND / 2).await;
        other.follow("a", "b").await;
        // Into the moment in which the unfollow has removed the follower, and not yet put it back.
        world.env.sleep(SECOND).await;
        other.post("b", 1).await;
    };
    tokio::join!(node.unfollow("a", "b"), follow_and_post);
    node.settle().await;
    assert_eq!(node.accounts("a", Side::Following).await, ["b"]);
    assert_eq!(node.accounts("b", Side::Followers).await, ["a"]);
    assert_eq!(node.timeline("a").await, [1]);
}
