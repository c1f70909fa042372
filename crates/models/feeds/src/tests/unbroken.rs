//! Random histories on three nodes with short timelines, against a plain model: a timeline is an unbroken run of the
//! newest live posts of its follows, and a reader that only refreshes misses none.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::*;

const ACCOUNTS: usize = 6;
const LENGTH: usize = 5;
const BACKFILL: usize = 4;
const AHEAD: i64 = 4_070_908_800_000_000;

#[derive(Default)]
struct Model {
    /// With the posts that `backfillPosts` left out of each, which may or may not show.
    follows: BTreeMap<(String, String), BTreeSet<PostKey>>,
    posts: BTreeSet<PostKey>,
    clock: i64,
}

/// What a user that only refreshes knows.
#[derive(Default)]
struct Reader {
    token: String,
    /// The timeline as it was at the last refresh, and everything that a refresh has brought.
    known: BTreeSet<PostKey>,
}

impl Model {
    fn posts_of(&self, author: &str) -> impl Iterator<Item = PostKey> {
        self.posts.iter().rev().filter(move |key| key.author == author).cloned()
    }

    /// Most are new, some are dated back or far ahead, and many share a time.
    fn time(&mut self, rng: &mut fastrand::Rng) -> i64 {
        self.clock += rng.i64(0..2);
        match rng.u8(..20) {
            0 => AHEAD + self.clock,
            1..4 => rng.i64(-5..=self.clock),
            _ => self.clock,
        }
    }

    async fn step(&mut self, nodes: &[TestNode], rng: &mut fastrand::Rng) {
        let [user, author] = [(); 2].map(|()| rng.usize(..ACCOUNTS).to_string());
        let node = &nodes[rng.usize(..nodes.len())];
        match rng.u8(..10) {
            0..3 => {
                node.follow(&user, &author).await;
                // What is posted before the job has run counts among the newest.
                node.settle().await;
                let left_out = self.posts_of(&author).skip(BACKFILL).collect();
                self.follows.entry((user, author)).or_insert(left_out);
            }
            3..5 => {
                node.unfollow(&user, &author).await;
                self.follows.remove(&(user, author));
            }
            5..7 => {
                for key in Vec::from_iter(self.posts_of(&author).take(rng.usize(1..12))) {
                    self.posts.remove(&key);
                    node.feeds.delete_post("n", key).await.unwrap();
                }
            }
            _ => {
                let new =
                    |_| PostKey { time: self.time(rng), author: author.clone(), id: rng.u32(..).to_string() };
                let keys = Vec::from_iter((0..12).map(new));
                let sent = keys.iter().zip(nodes.iter().cycle());
                let sent = join_all(sent.map(|(key, node)| node.feeds.post("n", post(key.clone(), ""))));
                assert!(sent.await.iter().all(Result::is_ok));
                self.posts.extend(keys);
            }
        }
    }

    fn check(&self, user: &str, shown: &[PostKey]) -> Result<(), String> {
        let mut shown = shown.iter().peekable();
        let mut counted = 0;
        for key in self.posts.iter().rev() {
            let left_out = self.follows.get(&(user.into(), key.author.clone()));
            let is_own = key.author == user;
            if !is_own && left_out.is_none() {
                continue;
            }
            let may_lack = !is_own && left_out.is_some_and(|keys| keys.contains(key));
            if shown.next_if_eq(&key).is_none() && !may_lack && (shown.peek().is_some() || counted < LENGTH) {
                return Err(format!("lacks {key:?}"));
            }
            counted += usize::from(key.time < AHEAD);
        }
        shown.next().map_or(Ok(()), |key| Err(format!("shows {key:?}")))
    }
}

async fn keys(node: &TestNode, user: &str, page_size: usize) -> Vec<PostKey> {
    let posts = node.pages(user, PageRequest { page_size, ..PageRequest::default() }).await;
    posts.into_iter().map(|post| post.key).collect()
}

impl Reader {
    /// Returns whether there was no gap.
    async fn refresh(&mut self, node: &TestNode, user: &str) -> bool {
        let refreshed = node.refresh(user, &mut self.token).await;
        self.known.extend(refreshed.posts.into_iter().map(|post| post.key));
        !refreshed.gap
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeline_is_an_unbroken_run_whatever_came_before() {
    let mut rebuilds = 0;
    let mut whole_refreshes = 0;
    for seed in 0..std::env::var("UNSKEW_TEST_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        let world = World::in_memory(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let settings = SettingsPatch {
            merge_after_followers: Some(2 * (seed % 2) as u32),
            backfill_posts: Some(BACKFILL as u32),
            ..length(LENGTH as u32)
        };
        let nodes = [world.first_node(settings).await, world.node().await, world.node().await];
        for node in &nodes {
            let mut rng = rng.fork();
            node.set_rule(move |call| {
                let is_slow = call.table_name().starts_with("timelines");
                (MILLISECOND * rng.u32(..5).pow(2) * u32::from(is_slow), Verdict::Pass)
            });
        }
        let mut model = Model::default();
        let mut reader = Reader { token: nodes[0].token("0").await, ..Reader::default() };
        for round in 0..20 {
            for _ in 0..5 {
                // A read, and so perhaps a rebuild, races with the change and with the deliveries of earlier ones.
                let user = rng.usize(1..ACCOUNTS).to_string();
                let read = keys(&nodes[rng.usize(..3)], &user, 0);
                let refresh = reader.refresh(&nodes[rng.usize(..3)], "0");
                let (_, is_whole, ()) = tokio::join!(read, refresh, model.step(&nodes, &mut rng));
                if !is_whole {
                    reader.known.extend(model.posts.iter().cloned());
                }
            }
            nodes[0].settle().await;
            world.env.sleep(SECOND * rng.u32(..2) * 6).await;
            for user in (0..ACCOUNTS).map(|user| user.to_string()) {
                let shown = keys(&nodes[rng.usize(..3)], &user, rng.usize(1..9)).await;
                assert_eq!(
                    model.check(&user, &shown),
                    Ok(()),
                    "seed {seed}, round {round}, {user}: {shown:?}"
                );
            }
            let shown = keys(&nodes[1], "0", 0).await;
            if reader.refresh(&nodes[2], "0").await && seed % 2 == 0 {
                let missed = shown.iter().find(|key| !reader.known.contains(key));
                assert_eq!(missed, None, "seed {seed}, round {round}");
                whole_refreshes += 1;
            }
            reader.known.extend(shown);
        }
        rebuilds += nodes.iter().map(TestNode::rebuilds).sum::<u64>();
    }
    assert!(rebuilds > 20 && whole_refreshes > 2, "{rebuilds}, {whole_refreshes}");
}
