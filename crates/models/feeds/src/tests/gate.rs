//! Who waits for whom: feeds, authors, and the work that a full gate must not stop.

use futures::future::join_all;
use tokio::time::timeout;
use unskew_base::gate::{Class, Flow, MEMORY};

use super::*;

fn is_background(world: &World) -> impl Fn() -> bool + Send + use<> {
    let gate = world.store.gate().clone();
    move || gate.current().class() == Class::Background
}

#[tokio::test(start_paused = true)]
async fn a_full_gate_holds_a_job_under_its_feeds_name_and_its_lease_stays() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    let gate = world.store.gate();
    node.gather_crowd("star", 3).await;
    node.set_rule(|call| (SECOND * u32::from(is_on(call, Kind::Read, "counts")), Verdict::Pass));
    node.post("star", 1).await;
    gate.set_capacity(0);
    let feed = node.feeds.registry.feed("n").await.unwrap();
    let journal = feed.jobs().held_journal().unwrap();
    world.env.sleep(60 * SECOND).await;
    assert_eq!((journal.is_held(), journal.backlog().len()), (true, 1));
    assert!(gate.loads()[&(Class::Background, "n".into())].waiting > 0);
    gate.set_capacity(1);
    node.settle().await;
    assert_eq!(node.timeline("2").await, [1]);
}

#[tokio::test(start_paused = true)]
async fn an_authors_backlog_does_not_hold_up_anothers_post() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    node.follow("a", "loud").await;
    node.follow("b", "quiet").await;
    node.settle().await;
    let is_job = is_background(&world);
    node.set_rule(move |call| (SECOND * u32::from(is_delivery(call) && is_job()), Verdict::Pass));
    join_all((0..400).map(|time| node.post("loud", time))).await;
    node.post("quiet", 1).await;
    world.env.sleep(2_500 * MILLISECOND).await;
    assert_eq!(node.timeline("b").await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_feed_whose_jobs_and_rebuilds_hang_holds_up_no_other() {
    let (world, node) = World::with_feed(length(2)).await;
    let stuck = node.feeds.create_namespace("stuck", &length(2)).await.unwrap().timelines.name.to_string();
    let authors = || (0..100).map(|author| author.to_string());
    node.feeds
        .follow("stuck", follows(authors().flat_map(|author| (0..4).map(move |fan| (fan, author.clone())))))
        .await
        .unwrap();
    node.follow("a", "b").await;
    world.env.sleep(5 * SECOND).await;
    let gate = world.store.gate().clone();
    node.set_rule(move |call| {
        let hangs = call.table_name() == stuck && gate.current().class() != Class::Write;
        (3_600 * SECOND * u32::from(hangs), Verdict::Pass)
    });
    for author in authors() {
        let request = world.store.gate().admit(Flow::of(Class::Write), 0, None).unwrap();
        request.run(node.feeds.post("stuck", post(key(&author, 1), ""))).await.unwrap();
    }
    let rebuild = async |name, account| {
        node.feeds.registry.feed(name).await?.reader.rebuilder.rebuild(Timeline::Home(account)).await
    };
    let hanging = join_all((0..16).map(|account| rebuild("stuck", account)));
    assert!(timeout(SECOND, hanging).await.is_err());
    assert_eq!(timeout(SECOND, rebuild("n", 1)).await, Ok(Ok(true)));
    node.post("b", 1).await;
    world.env.sleep(SECOND).await;
    assert_eq!(node.timeline("a").await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_follow_of_thousands_is_done_in_little_memory() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    let gate = world.store.gate();
    gate.set_capacity(2);
    gate.set_memory(100_000);
    let request = gate.admit(Flow::of(Class::Write), 0, None).unwrap();
    request.run(node.gather_crowd("star", 2_000)).await;
    assert_eq!(node.feeds.counts("n", "star").await.unwrap().followers, 2_000);
}

#[tokio::test(start_paused = true)]
async fn pages_end_early_while_others_hold_the_memory_and_lose_nothing() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    for time in 0..300 {
        node.feeds.post("n", post(key("a", time), &"x".repeat(1_000))).await.unwrap();
    }
    let request = PageRequest { page_size: 1_000, ..PageRequest::default() };
    assert_eq!(node.page("a", request.clone()).await.posts.len(), 300);
    let mut others = world.store.gate().work(Flow::of(Class::Write)).reservation();
    others.resize(MEMORY);
    assert!(node.page("a", request.clone()).await.posts.len() < 300);
    assert_eq!(times(&node.pages("a", request).await), newest_first(0..300));
}

#[tokio::test(start_paused = true)]
async fn rebuilds_that_hang_hold_up_no_other_timeline_and_are_bounded_by_the_gate() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    node.follow("a", "b").await;
    node.settle().await;
    let feed = node.feeds.registry.feed("n").await.unwrap();
    let rebuild = |account| timeout(SECOND, feed.reader.rebuilder.rebuild(Timeline::Home(account)));
    let hang = |_: &Call| (3_600 * SECOND, Verdict::Pass);
    node.set_rule(hang);
    assert!(join_all((100..120).map(rebuild)).await.iter().all(|waited| waited.is_err()));
    node.set_rule(|_| (Duration::ZERO, Verdict::Pass));
    assert_eq!(rebuild(1).await, Ok(Ok(true)));

    node.set_rule(hang);
    let ended: Vec<_> = join_all((1_000..2_000).map(rebuild)).await.into_iter().flatten().collect();
    let is_refusal = |error: &unskew_base::Error| error.kind == unskew_base::ErrorKind::Overloaded;
    assert!(!ended.is_empty() && ended.iter().all(|outcome| outcome.as_ref().is_err_and(is_refusal)));
    assert!(world.store.gate().loads().values().map(|load| load.bytes).sum::<usize>() < MEMORY * 2 / 3);
}
