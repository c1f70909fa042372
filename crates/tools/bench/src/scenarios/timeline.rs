//! `timeline`: the median time of the first page of 50, read by one caller.
//!
//! - `merged-page`: of a user who follows 50 large authors, whose posts are merged in, against one who follows 50 small.
//! - `trimmed-page`: of a timeline that has taken 100 times its length, against a fresh one of that length.

use anyhow::{Result, ensure};
use unskew_client::v1::FeedsSettings;

use crate::report::Report;
use crate::server::DEFAULTS;
use crate::target::Feed;
use crate::testbed::Testbed;
use crate::timing::{alternate, in_parallel, median_seconds};

const AUTHORS: usize = 50;
const POSTS: usize = 60 * AUTHORS;
const PAGE: usize = 50;
const LENGTH: usize = 1_000;

pub async fn run(testbed: &Testbed, report: &Report) -> Result<()> {
    let server = testbed.server(DEFAULTS).await?;
    let length = testbed.scaled(LENGTH).max(PAGE);
    let settings = FeedsSettings {
        merge_after_followers: Some(2),
        timeline_length: Some(length as u32),
        ..Default::default()
    };
    let feed = Feed::create(&server, "home", settings).await?;
    report.progress("posting");
    let readers = [
        ("merging", "large"),
        ("second", "large"),
        ("third", "large"),
        ("plain", "small"),
        ("worn", "busy"),
        ("fresh", "calm"),
    ];
    let follows = |(user, authors): (&'static str, &'static str)| {
        (0..AUTHORS).map(move |author| (user.into(), format!("{authors}-{author}")))
    };
    feed.follow(readers.into_iter().flat_map(follows)).await?;
    let counts = [("large", POSTS), ("small", POSTS), ("busy", 100 * length), ("calm", length)];
    for (authors, count) in counts {
        let feed = feed.clone();
        let post = move |number: usize| {
            let feed = feed.clone();
            async move { feed.post(&format!("{authors}-{}", number % AUTHORS), number).await }
        };
        in_parallel(32, count, post).await?;
    }
    feed.settle().await?;
    testbed.flush().await?;

    report.progress("reading");
    let page = async |(user, posts): (&str, usize)| {
        let read = async || {
            ensure!(
                feed.newest(user, PAGE as u32).await?.into_iter().eq((posts - PAGE..posts).rev()),
                "{user} got the wrong page"
            );
            Ok(())
        };
        median_seconds(testbed.scaled(50), read).await
    };
    report.time(
        "merged-page",
        alternate(testbed.rounds(7), [("merging", POSTS), ("plain", POSTS)], &page).await?,
    )?;
    report.time(
        "trimmed-page",
        alternate(testbed.rounds(7), [("worn", 100 * length), ("fresh", length)], &page).await?,
    )
}
