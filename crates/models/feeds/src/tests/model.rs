//! Random histories, against a brute-force calculation.

use std::collections::{BTreeMap, BTreeSet};

use unskew_base::Result;

use super::*;
use crate::Counts;

const ACCOUNTS: usize = 16;

#[derive(Default)]
struct Model {
    follows: BTreeSet<(String, String)>,
    posts: BTreeMap<PostKey, Post>,
}

enum Change {
    Follow(Vec<Follow>),
    Unfollow(Vec<Follow>),
    Post(Post),
    Delete(PostKey),
}

/// Low numbers are popular.
fn account(rng: &mut fastrand::Rng) -> String {
    format!("u{}", rng.usize(..ACCOUNTS).min(rng.usize(..ACCOUNTS)))
}

impl Change {
    /// Posts have few times and ids, so that they meet.
    fn random(rng: &mut fastrand::Rng) -> Self {
        let key = PostKey {
            time: rng.i64(..).rem_euclid(8) - 4,
            author: account(rng),
            id: rng.u8(..3).to_string(),
        };
        let edges = follows((0..4).map(|_| (account(rng), account(rng))));
        match rng.u8(..10) {
            0..2 => Self::Follow(edges),
            2..4 => Self::Unfollow(edges),
            4 => Self::Delete(key),
            _ => Self::Post(post(key, &rng.u32(..).to_string())),
        }
    }

    async fn send(&self, TestNode { feeds, name, .. }: &TestNode) -> Result<()> {
        match self {
            Self::Follow(edges) => feeds.follow(name, edges.clone()).await,
            Self::Unfollow(edges) => feeds.unfollow(name, edges.clone()).await,
            Self::Post(post) => feeds.post(name, post.clone()).await,
            Self::Delete(key) => feeds.delete_post(name, key.clone()).await,
        }
    }
}

impl Model {
    fn apply(&mut self, change: Change) {
        let pair = |follow: Follow| (follow.follower, follow.followee);
        match change {
            Change::Follow(edges) => self.follows.extend(edges.into_iter().map(pair)),
            Change::Unfollow(edges) => self.follows = &self.follows - &edges.into_iter().map(pair).collect(),
            Change::Post(post) => drop(self.posts.insert(post.key.clone(), post)),
            Change::Delete(key) => drop(self.posts.remove(&key)),
        }
    }

    async fn check(&self, node: &TestNode, seed: u64) {
        node.settle().await;
        for user in (0..ACCOUNTS).map(|number| format!("u{number}")) {
            let following: Vec<_> =
                self.follows.iter().filter(|f| f.0 == user).map(|f| f.1.clone()).collect();
            let followers: Vec<_> =
                self.follows.iter().filter(|f| f.1 == user).map(|f| f.0.clone()).collect();
            assert_eq!(node.accounts(&user, Side::Following).await, following, "seed {seed}");
            assert_eq!(node.accounts(&user, Side::Followers).await, followers, "seed {seed}");
            let counts = Counts { followers: followers.len() as u64, following: following.len() as u64 };
            assert_eq!(node.feeds.counts(&node.name, &user).await, Ok(counts), "seed {seed}");

            let is_shown = |post: &&Post| post.key.author == user || following.contains(&post.key.author);
            let mut expected: Vec<_> = self.posts.values().filter(is_shown).cloned().collect();
            let after = Some(PostKey { time: -5, author: String::new(), id: String::new() });
            let forward = PageRequest { after, page_size: 11, ..PageRequest::default() };
            assert_eq!(node.pages(&user, forward).await, expected, "seed {seed}, {user}");
            expected.reverse();
            let backward = PageRequest { page_size: 7, ..PageRequest::default() };
            assert_eq!(node.pages(&user, backward).await, expected, "seed {seed}, {user}");
        }
    }
}

fn misbehave(node: &TestNode, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    node.set_rule(move |call| {
        let verdict = match rng.u8(..60) {
            0 => Verdict::unavailable(),
            1 => Verdict::LoseReply,
            _ => Verdict::Pass,
        };
        (MILLISECOND * rng.u32(..4) * if is_delivery(call) { 100 } else { 1 }, verdict)
    });
}

#[tokio::test(start_paused = true)]
async fn timelines_match_the_model_through_lost_replies_and_crashes() {
    for seed in 0..4 {
        let world = World::in_memory(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut nodes = [world.first_node(merging_after(5)).await, world.node().await];
        let mut model = Model::default();
        for step in 0..300 {
            if step % 60 == 0 {
                nodes[rng.usize(..2)] = world.node().await;
                nodes.iter().for_each(|node| misbehave(node, rng.u64(..)));
            }
            let change = Change::random(&mut rng);
            while change.send(&nodes[rng.usize(..2)]).await.is_err() {
                world.env.sleep(MILLISECOND).await;
            }
            model.apply(change);
            world.env.sleep(MILLISECOND).await;
        }
        nodes[1].set_rule(|_| pass());
        let mut reads = 0;
        nodes[0].set_rule(move |call| {
            reads += u32::from(call.kind == Kind::Read && call.table_name().starts_with("timelines"));
            let is_cut = call.table_name().starts_with("timelines") && reads % 5 == 0;
            (Duration::ZERO, if is_cut { Verdict::EmptyPage } else { Verdict::Shorten(3) })
        });
        model.check(&nodes[0], seed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_real_store_matches_the_model_across_a_crash_and_trims() {
    let site = TestStore::new().await;
    let world = World::on(&site).await;
    let node = world.first_node(merging_after(5)).await;
    let mut model = Model::default();
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..120 {
        let change = Change::random(&mut rng);
        change.send(&node).await.unwrap();
        model.apply(change);
    }
    node.feeds.update_namespace(&world.name, &merging_after(0)).await.unwrap();
    node.gather_crowd("star", 300).await;
    // Only the author's own reference gets through.
    let mut writes = 0;
    node.set_rule(move |call| {
        writes += u32::from(is_delivery(call));
        (100 * SECOND * u32::from(is_delivery(call) && writes > 1), Verdict::Pass)
    });
    node.post("star", 1).await;
    assert_eq!(node.status().await.backlog, 1);
    drop(node);

    let heir = world.node().await;
    model.check(&heir, 7).await;
    for fan in 0..300 {
        assert_eq!(heir.timeline(&fan.to_string()).await, [1]);
    }
    let short = SettingsPatch { timeline_length: Some(4), ..SettingsPatch::default() };
    heir.feeds.update_namespace(&world.name, &short).await.unwrap();
    heir.follow("reader", "writer").await;
    for time in 0..30 {
        heir.post_all("writer", [time]).await;
    }
    assert!(heir.timeline("reader").await.starts_with(&[29, 28, 27, 26]) && heir.stored("reader").await <= 6);
    heir.feeds.delete_namespace(&world.name).await.unwrap();
    heir.feeds.shutdown().await;
    world.store.close().await;
}
