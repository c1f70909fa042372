//! A feed whose users follow up to ten authors. The most followed are merged in, and the others are fanned out.
//!
//! Timelines are eventual, so during the run a page is checked for order and for strangers' posts. That nothing is
//! missing is checked at the end.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use unskew_client::v1::FeedsSettings;

use super::keys::{Ledger, zipf};
use crate::report::Report;
use crate::server::Server;
use crate::target::Feed;
use crate::testbed::Testbed;

const USERS: usize = 500;
const AUTHORS: usize = 200;
const FOLLOWS: usize = 10;
const PAGE: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Feeds {
    feed: Feed,
    /// Whom each user follows.
    follows: Vec<BTreeSet<usize>>,
    posts: Mutex<Ledger>,
}

fn author_of(post: usize) -> usize {
    zipf(&mut Rng::with_seed(post as u64), AUTHORS)
}

impl Feeds {
    pub async fn create(testbed: &Testbed, server: &Server) -> Result<Self> {
        let users = testbed.scaled(USERS);
        let mut rng = Rng::with_seed(1);
        let settings = FeedsSettings {
            merge_after_followers: Some(users.div_ceil(3) as u32),
            timeline_length: Some(100),
            ..Default::default()
        };
        let feed = Feed::create(server, "home", settings).await?;
        let follows: Vec<BTreeSet<_>> =
            (0..users).map(|_| (0..FOLLOWS).map(|_| zipf(&mut rng, AUTHORS)).collect()).collect();
        let pairs = follows.iter().enumerate().flat_map(|(user, authors)| {
            authors.iter().map(move |author| (format!("user-{user}"), format!("author-{author}")))
        });
        feed.follow(pairs).await?;
        Ok(Self { feed, follows, posts: Mutex::default() })
    }

    pub async fn post(&self) -> Result<()> {
        let post = self.posts.lock().begin();
        self.feed.post(&format!("author-{}", author_of(post)), post).await?;
        self.posts.lock().acknowledge(post);
        Ok(())
    }

    pub async fn read(&self, rng: &mut Rng) -> Result<()> {
        let user = zipf(rng, self.follows.len());
        let posts = self.page(user).await?;
        ensure!(posts.is_sorted_by(|newer, older| newer > older), "a timeline was out of order");
        ensure!(posts.iter().all(|post| self.is_for(user, *post)), "a timeline had a stranger's post");
        Ok(())
    }

    pub async fn check_deliveries(&self, report: &Report) -> Result<()> {
        let (settled, begun) = {
            let posts = self.posts.lock();
            (posts.settled(), posts.begun())
        };
        if settled < begun {
            report.progress("the timelines are not checked for missing posts, since a post failed");
            return Ok(());
        }
        tokio::time::timeout(TIMEOUT, self.feed.settle()).await.context("the fan-out did not end")??;
        for user in 0..self.follows.len() {
            let expected = (0..settled).rev().filter(|post| self.is_for(user, *post)).take(PAGE);
            ensure!(expected.eq(self.page(user).await?), "the timeline of user-{user} lacks a post");
        }
        Ok(())
    }

    async fn page(&self, user: usize) -> Result<Vec<usize>> {
        self.feed.newest(&format!("user-{user}"), PAGE as u32).await
    }

    fn is_for(&self, user: usize, post: usize) -> bool {
        self.follows[user].contains(&author_of(post))
    }
}
