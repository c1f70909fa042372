//! `fan-out`: posts to 200,000 followers, with merging at read time turned off.
//!
//! - `deliveries`: on CQL, against direct single-row writes, 256 at a time.
//! - `small-post`: until a post made during that fan-out is delivered to its 100 followers, against waiting for it to end.
//! - `stragglers`: with one write in a thousand held for 200 ms, against pages of 1,000 that each wait for their slowest.
//! - `stragglers-sliding`: the same against a window of 1,000 writes, each of which starts as another ends.
//! - `embedded`: ten posts on the embedded engine, against the 10 s that are aimed at.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use unskew_client::v1::FeedsSettings;

use crate::report::Report;
use crate::server::{DEFAULTS, Server};
use crate::target::{CqlTimelines, Feed};
use crate::testbed::Testbed;
use crate::timing::{Rounds, alternate, in_parallel, median, seconds};

const FOLLOWERS: usize = 200_000;
const FEW: usize = 100;
const PAGE: usize = 1_000;
const EMBEDDED_POSTS: usize = 10;

struct Audience {
    feed: Feed,
    followers: usize,
    posts: AtomicUsize,
}

impl Audience {
    async fn gather(testbed: &Testbed, server: &Server) -> Result<Self> {
        let feed = Feed::create(
            server,
            "home",
            FeedsSettings { merge_after_followers: Some(0), ..Default::default() },
        )
        .await?;
        let followers = testbed.scaled(FOLLOWERS);
        let fans = (0..followers).map(|number| (format!("fan-{number}"), "star".into()));
        feed.follow(fans.chain((0..FEW).map(|number| (format!("friend-{number}"), "small".into())))).await?;
        Ok(Self { feed, followers, posts: 0.into() })
    }

    fn next_post(&self) -> usize {
        self.posts.fetch_add(1, Ordering::Relaxed)
    }

    /// Seconds until `count` new posts have reached everyone.
    async fn deliver(&self, count: usize) -> Result<f64> {
        let before = self.feed.settle().await?;
        let began = Instant::now();
        let numbers: Vec<_> = (0..count).map(|_| self.next_post()).collect();
        try_join_all(numbers.iter().map(|number| self.feed.post("star", *number))).await?;
        let written = self.feed.settle().await? - before;
        let time = began.elapsed().as_secs_f64();
        ensure!(written >= (count * self.followers) as u64, "only {written} deliveries were written");
        for fan in (0..self.followers).step_by(self.followers.div_ceil(20)) {
            ensure!(
                self.feed.newest(&format!("fan-{fan}"), count as u32).await?.iter().eq(numbers.iter().rev()),
                "fan {fan} lacks a post"
            );
        }
        Ok(time)
    }

    /// Deliveries a second, by unskew and by `direct` in pages of `page`, each of which waits for its slowest write.
    async fn race(
        &self,
        testbed: &Testbed,
        direct: CqlTimelines,
        page: usize,
        callers: usize,
    ) -> Result<[f64; 2]> {
        let direct = Arc::new(direct);
        let directly = async || {
            let number = self.next_post();
            for first in (0..self.followers).step_by(page) {
                let direct = direct.clone();
                let write = move |user| {
                    let direct = direct.clone();
                    async move { direct.deliver(first + user, "star", number).await }
                };
                in_parallel(callers, page.min(self.followers - first), write).await?;
            }
            Ok(())
        };
        let rounds =
            if page == PAGE { Rounds { warm_up: Duration::ZERO, timed: 1 } } else { testbed.rounds(3) };
        let times = alternate(rounds, [true, false], async |is_unskew| {
            if is_unskew { self.deliver(1).await } else { seconds(directly()).await }
        });
        Ok(times.await?.map(|time| self.followers as f64 / time))
    }

    /// Seconds until a small post has arrived, and until the large one before it has.
    async fn overtake(&self, head_start: Duration) -> Result<[f64; 2]> {
        self.feed.post("star", self.next_post()).await?;
        tokio::time::sleep(head_start).await;
        let number = self.next_post();
        let began = Instant::now();
        self.feed.post("small", number).await?;
        while self.feed.status().await?.backlog > 1 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let small = began.elapsed().as_secs_f64();
        let newest =
            try_join_all((0..FEW).map(async |friend| self.feed.newest(&format!("friend-{friend}"), 1).await))
                .await?;
        ensure!(
            newest.iter().all(|posts| *posts == [number]),
            "the small post was not the first to be delivered"
        );
        self.feed.settle().await?;
        Ok([small, began.elapsed().as_secs_f64()])
    }
}

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    if let Ok(keyspace) = testbed.keyspace() {
        report.progress("following on CQL");
        let mut server = testbed.server(DEFAULTS).await?;
        let mut audience = Audience::gather(testbed, &server).await?;
        testbed.flush().await?;
        report.progress("posting");
        report.rate(
            "deliveries",
            "deliveries/s",
            audience.race(testbed, keyspace.timelines().await?, usize::MAX, 256).await?,
        )?;
        let mut times = Vec::new();
        for _ in 0..testbed.scaled(3) {
            times.push(audience.overtake(testbed.scaled_time(Duration::from_millis(200))).await?);
        }
        report
            .time("small-post", [0, 1].map(|side| median(times.iter().map(|pair| pair[side]).collect())))?;

        report.progress("posting with slow writes");
        let (_proxy, slow) = keyspace.with_stragglers().await?;
        server.store = slow.location();
        server = testbed.restart(server, DEFAULTS).await?;
        audience.feed.client = server.client.clone();
        report.rate(
            "stragglers",
            "deliveries/s",
            audience.race(testbed, slow.timelines().await?, PAGE, PAGE).await?,
        )?;
        let sliding = audience.race(testbed, slow.timelines().await?, usize::MAX, PAGE).await?;
        report.rate("stragglers-sliding", "deliveries/s", sliding)?;
    }
    report.progress("following on the embedded engine");
    let server = testbed.embedded_server(DEFAULTS).await?;
    let audience = Audience::gather(testbed, &server).await?;
    let [time] =
        alternate(testbed.rounds(3), [()], async |()| audience.deliver(EMBEDDED_POSTS).await).await?;
    report.time("embedded", [time, testbed.scaled_time(Duration::from_secs(10)).as_secs_f64()])?;
    report.memory(&server)
}
