//! A refresh brings every post that has arrived, or says that it cannot.

use super::*;
use crate::limits::REFRESH_AGE;
use crate::timelines::OVERLAP;

/// What has come of a refresh.
pub(super) struct Refreshed {
    pub posts: Vec<Post>,
    pub gap: bool,
}

impl TestNode {
    pub(super) async fn token(&self, user: &str) -> String {
        self.page(user, PageRequest::default()).await.refresh_token
    }

    /// Reads all its pages, and replaces the token.
    pub(super) async fn refresh(&self, user: &str, token: &mut String) -> Refreshed {
        let mut request =
            PageRequest { refresh_token: token.clone(), page_size: 20, ..PageRequest::default() };
        let mut posts = Vec::new();
        loop {
            let page = self.page(user, request.clone()).await;
            assert_eq!(page.refresh_token.is_empty(), !page.gap && !request.page_token.is_empty());
            if !page.refresh_token.is_empty() {
                *token = page.refresh_token;
            }
            if page.gap {
                return Refreshed { posts: page.posts, gap: true };
            }
            posts.extend(page.posts);
            if page.next_page_token.is_empty() {
                return Refreshed { posts, gap: false };
            }
            request.page_token = page.next_page_token;
        }
    }

    async fn news(&self, user: &str, token: &mut String) -> Option<Vec<i64>> {
        let Refreshed { posts, gap } = self.refresh(user, token).await;
        (!gap).then(|| times(&posts))
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_authors_post_that_a_small_ones_overtook_is_not_missed() {
    let world = World { config: Config { window: 16, ..Config::default() }, ..World::in_memory(1) };
    let node = world.first_node(SettingsPatch::default()).await;
    let reader = world.node().await;
    node.gather_crowd("star", 5_000).await;
    let fans = node.feeds.accounts("n", "star", Side::Followers, 5_000, "").await.unwrap().users;
    let last = fans.last().unwrap();
    node.follow(last, "friend").await;
    node.set_rule(|call| (200 * MILLISECOND * u32::from(is_delivery(call)), Verdict::Pass));
    node.post("star", 1).await;
    node.post("friend", 2).await;
    world.env.sleep(OVERLAP + SECOND).await;
    let first = reader.page(last, PageRequest::default()).await;
    assert_eq!(times(&first.posts), [2]);
    node.settle().await;
    let mut token = first.refresh_token;
    assert_eq!(reader.news(last, &mut token).await, Some(vec![1]));
}

#[tokio::test(start_paused = true)]
async fn catching_up_brings_all_or_says_gap() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    // An account that the feed has never met has a token too.
    let mut token = node.token("ann").await;
    node.follow("ann", "bot").await;
    node.post_all("bot", 0..300).await;
    world.env.sleep(2 * OVERLAP).await;
    assert_eq!(node.news("ann", &mut token).await, Some(newest_first(0..300)));
    assert_eq!(node.news("ann", &mut token).await, Some(vec![]));

    node.post_all("bot", 300..1_900).await;
    world.env.sleep(2 * OVERLAP).await;
    let after = |time| PageRequest { after: Some(key("bot", time)), ..PageRequest::default() };
    assert!(node.page("ann", after(299)).await.gap && !node.page("ann", after(900)).await.gap);
    let Refreshed { posts, gap } = node.refresh("ann", &mut token).await;
    assert_eq!((times(&posts), gap), (newest_first(1_880..1_900), true));

    // Trims of what it has already been told of are no gap.
    node.post_all("bot", 1_900..2_500).await;
    assert_eq!(node.news("ann", &mut token).await, Some(newest_first(1_900..2_500)));
}

#[tokio::test(start_paused = true)]
async fn merged_posts_come_whatever_their_time_at_one_query_an_author() {
    let (world, node) =
        World::with_feed(SettingsPatch { merge_after_followers: Some(1), ..length(10) }).await;
    node.gather_crowd("star", 2).await;
    node.post_all("star", 100..140).await;
    assert!(
        node.page("0", PageRequest { after: Some(key("star", 100)), ..PageRequest::default() }).await.gap
    );
    world.env.sleep(2 * OVERLAP).await;
    let mut token = node.token("0").await;
    node.post_all("star", [5, 200]).await;
    let reads = node.watch(|call| call.table_name().starts_with("timelines"));
    assert_eq!(node.news("0", &mut token).await, Some(vec![200, 5]));
    assert_eq!(reads.lock().len(), 3);

    let timeline = xxhash_rust::xxh3::xxh3_64_with_seed(
        b"0",
        node.feeds.registry.feed("n").await.unwrap().namespace.id as u64,
    );
    for since in [0, i64::MIN, i64::MAX, world.env.now() - unskew_base::micros(REFRESH_AGE)] {
        let token = crate::read::RefreshToken { timeline, since, ..Default::default() };
        assert_eq!(
            node.news("0", &mut unskew_base::format::PageToken::to_text(&token)).await,
            None,
            "{since}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lossy_timeline_is_refreshed_with_its_share() {
    let (_world, node) =
        World::with_feed(SettingsPatch { lossy_after_follows: Some(5), ..Default::default() }).await;
    node.feeds.follow("n", follows((0..20).map(|author| ("ann", author)))).await.unwrap();
    let mut token = node.token("ann").await;
    node.post_all("0", 0..100).await;
    let share = node.timeline("ann").await;
    assert!((10..40).contains(&share.len()));
    assert_eq!(node.news("ann", &mut token).await, Some(share));
}

#[tokio::test(start_paused = true)]
async fn a_delivery_that_lands_long_after_its_stamp_is_not_missed() {
    let (world, node) = World::with_feed(SettingsPatch::default()).await;
    let reader = world.node().await;
    node.gather_crowd("bob", 1).await;
    let mut writes = 0;
    node.set_rule(move |call| {
        writes += u32::from(is_delivery(call));
        (60 * SECOND * u32::from(is_delivery(call) && writes == 2), Verdict::Pass)
    });
    node.post("bob", 1).await;
    world.env.sleep(50 * SECOND).await;
    let first = reader.page("0", PageRequest::default()).await;
    assert!(first.posts.is_empty());
    node.settle().await;
    assert_eq!(reader.news("0", &mut first.refresh_token.clone()).await, Some(vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_is_a_gap_for_earlier_tokens_only() {
    let (world, node) = World::with_feed(length(10)).await;
    node.feeds.follow("n", follows([("ann", "friend"), ("ann", "bot")])).await.unwrap();
    node.post_all("friend", 0..5).await;
    node.post_all("bot", 100..130).await;
    world.env.sleep(2 * OVERLAP).await;
    let mut earlier =
        node.page("ann", PageRequest { page_size: 1, ..PageRequest::default() }).await.refresh_token;
    node.unfollow("ann", "bot").await;
    let mut later = node.token("ann").await;
    assert_eq!(node.news("ann", &mut earlier).await, None);
    assert_eq!(node.news("ann", &mut later).await, Some(vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_token_that_does_not_belong_is_refused_by_name() {
    let (_world, node) = World::with_feed(SettingsPatch::default()).await;
    node.post_all("ann", 0..3).await;
    let page = node.page("ann", PageRequest { page_size: 1, ..PageRequest::default() }).await;
    let refresh = |token: &str| PageRequest { refresh_token: token.into(), ..PageRequest::default() };
    for (field, request) in [
        ("refreshToken", refresh("?")),
        ("refreshToken", refresh(&page.next_page_token)),
        ("refreshToken", refresh(&node.token("bob").await)),
        ("refreshToken", PageRequest { after: Some(key("ann", 0)), ..refresh(&page.refresh_token) }),
        ("pageToken", PageRequest { page_token: page.refresh_token.clone(), ..PageRequest::default() }),
    ] {
        assert!(node.feeds.timeline("n", "ann", request).await.unwrap_err().message.starts_with(field));
    }
}

#[tokio::test(start_paused = true)]
async fn posts_that_arrive_below_the_cut_of_a_timeline_that_has_run_short_come_or_are_a_gap() {
    let (world, node) = World::with_feed(length(100)).await;
    node.feeds.follow("n", follows([("ann", "friend"), ("ann", "bot")])).await.unwrap();
    node.post_all("bot", 1_000..1_200).await;
    world.env.sleep(2 * OVERLAP).await;
    let mut token = node.token("ann").await;
    node.delete_all("bot", 1_000..1_200).await;
    node.post_all("friend", [0]).await;
    assert_eq!(node.news("ann", &mut token).await, Some(vec![0]));
    // Enough for two trims, of which the second has nothing to take above the cut.
    node.post_all("friend", 1..110).await;
    let Refreshed { posts, gap } = node.refresh("ann", &mut token).await;
    assert_eq!((times(&posts), gap), (newest_first(90..110), true));
}

/// Delays what the node writes to the timelines of followers, which comes after the author's own.
fn delay_fan_out(node: &TestNode, delay: Duration) {
    let mut writes = 0;
    node.set_rule(move |call| {
        writes += u32::from(is_delivery(call));
        (delay * u32::from(is_delivery(call) && writes == 2), Verdict::Pass)
    });
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_that_dies_halfway_hides_no_post_from_a_refresh() {
    for has_rival in [false, true] {
        let (world, poster) = World::with_feed(length(40)).await;
        let [reader, dying, rival] = [world.node().await, world.node().await, world.node().await];
        poster.feeds.follow("n", follows([("ann", "friend"), ("ann", "bot")])).await.unwrap();
        poster.post_all("bot", 100..200).await;
        poster.post_all("ann", [400]).await;
        poster.unfollow("ann", "bot").await;
        world.env.sleep(2 * OVERLAP).await;

        delay_fan_out(&poster, 3_500 * MILLISECOND);
        rival.set_rule(|call| (2 * SECOND * u32::from(is_on(call, Kind::DeleteSpan, "home")), Verdict::Pass));
        dying.set_rule(|call| match is_on(call, Kind::DeleteSpan, "home") {
            true => (Duration::ZERO, Verdict::unavailable()),
            false => (3 * SECOND * u32::from(is_delivery(call)), Verdict::Pass),
        });
        let finish_meanwhile = async {
            if has_rival {
                rival.timeline("ann").await;
            }
        };
        let post_and_die = async {
            world.env.sleep(100 * MILLISECOND).await;
            poster.post("friend", 500).await;
            world.env.sleep(100 * MILLISECOND).await;
            dying.page("ann", PageRequest::default()).await;
        };
        let read = async {
            world.env.sleep(2_500 * MILLISECOND).await;
            reader.page("ann", PageRequest { page_size: 1, ..PageRequest::default() }).await
        };
        let ((), (), first) = tokio::join!(finish_meanwhile, post_and_die, read);
        assert_eq!((times(&first.posts), dying.feeds.timeline_counts().failed_rebuilds), (vec![400], 1));
        poster.settle().await;

        world.env.sleep(20 * SECOND).await;
        let mut token = first.refresh_token;
        let Refreshed { posts, .. } = reader.refresh("ann", &mut token).await;
        assert!(times(&posts).contains(&500), "with a rival: {has_rival}");
        assert_eq!(reader.news("ann", &mut token).await, Some(vec![]), "the gaps end");
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_post_that_a_trim_takes_before_the_refresh_is_a_gap() {
    for (earlier_posts, delay) in (30..35).flat_map(|posts| [(posts, Duration::ZERO), (posts, 2 * SECOND)]) {
        let (world, node) = World::with_feed(length(10)).await;
        let other = world.node().await;
        node.feeds.follow("n", follows([("ann", "friend"), ("ann", "bot")])).await.unwrap();
        node.post_all("bot", 100..100 + earlier_posts).await;
        world.env.sleep(2 * OVERLAP).await;
        let mut token = node.token("ann").await;

        // With a delay, it lands after the trim has read the timeline.
        delay_fan_out(&other, delay);
        other.post("friend", 5).await;
        world.env.sleep(100 * MILLISECOND).await;
        node.post_all("bot", 200..205).await;
        let news = node.news("ann", &mut token).await;
        assert!(news.is_none_or(|news| news.contains(&5)), "{earlier_posts} posts, {delay:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_embedded_restart_with_the_clock_set_back_hides_no_post_from_a_refresh() {
    const HOUR: i64 = 3_600_000_000;
    let site = TestStore::embedded();
    let world = World::on(&site).await;
    let node = world.first_node(SettingsPatch::default()).await;
    node.gather_crowd("bob", 1).await;
    // A node with no journal stores no stamp as it reads.
    node.feeds.shutdown().await;
    drop(node);
    let idle = world.node().await;
    idle.backend.env.shift_clock(HOUR);
    let mut token = idle.token("0").await;
    drop(idle);
    world.store.close().await;

    let world = World { name: world.name, ..World::on(&site).await };
    let node = world.node().await;
    node.post_all("bob", [1]).await;
    node.backend.env.shift_clock(2 * HOUR);
    assert_eq!(node.news("0", &mut token).await, Some(vec![1]));
    node.feeds.shutdown().await;
    world.store.close().await;
}
