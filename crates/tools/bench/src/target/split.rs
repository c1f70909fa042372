//! Starts and watches the split of a series' one bucket, through the Splits service.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unskew_client::Encoding;
use unskew_client::v1::{ListSplitsRequest, PublishedSplit, Split, SplitState, SplitsRequest};

use super::Namespace;
use crate::data::Series;

const POLL: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(900);

/// A split that has been asked for.
pub struct Started<'a> {
    namespace: &'a Namespace,
    series: &'a str,
    earlier_generation: u32,
}

impl Namespace {
    /// Splits the bucket, and waits until reads use the split.
    pub async fn split(&self, series: &str) -> Result<PublishedSplit> {
        self.start_split(series).await?.published().await
    }

    pub async fn start_split<'a>(&'a self, series: &'a str) -> Result<Started<'a>> {
        let earlier_generation = self.find_split(series).await?.map_or(0, |split| split.generation);
        self.client.splits().start(self.splits_request(series)).await?;
        Ok(Started { namespace: self, series, earlier_generation })
    }

    /// Waits until the split bucket is sealed, and returns how many seconds that took once it had begun.
    pub async fn seal_time(&self, series: &str) -> Result<f64> {
        let split = Started { namespace: self, series, earlier_generation: 0 };
        split.reaches(|state| matches!(state, SplitState::Sealing | SplitState::Sealed)).await?;
        crate::timing::seconds(split.reaches(|state| state == SplitState::Sealed)).await
    }

    /// Drops the split if there is one, so that the next has no blocks to reuse.
    pub async fn drop_split(&self, series: &str) -> Result<()> {
        if self.find_split(series).await?.is_some() {
            self.client.splits().drop(self.splits_request(series)).await?;
        }
        Ok(())
    }

    /// Reads a whole series, and checks what came and that it all came from blocks.
    pub async fn scan_split(&self, series: &Series, encoding: Encoding) -> Result<()> {
        let seen = self.scan(self.request(&series.name), encoding).await?;
        ensure!(seen.rows == 0, "a scan of a split bucket read {} rows", seen.rows);
        seen.tally.check(series.whole())
    }

    fn splits_request(&self, series: &str) -> SplitsRequest {
        SplitsRequest { namespace: self.name.into(), series: series.into(), time: None }
    }

    async fn find_split(&self, series: &str) -> Result<Option<Split>> {
        let request =
            ListSplitsRequest { namespace: self.name.into(), series: series.into(), ..Default::default() };
        Ok(self.client.splits().list(request).await?.into_inner().splits.pop())
    }
}

impl Started<'_> {
    /// Waits until the split has stopped waiting for writers, and so is putting load on the store.
    pub async fn working(&self) -> Result<()> {
        self.reaches(|state| !matches!(state, SplitState::Queued | SplitState::Waiting)).await.map(drop)
    }

    pub async fn published(&self) -> Result<PublishedSplit> {
        let split = self.reaches(|state| state == SplitState::Published).await?;
        split.published.context("a published split has no manifest")
    }

    async fn reaches(&self, wanted: impl Fn(SplitState) -> bool) -> Result<Split> {
        let poll = async {
            loop {
                if let Some(split) = self.namespace.find_split(self.series).await? {
                    ensure!(split.state() != SplitState::Failed, "the split failed: {}", split.error);
                    if split.generation > self.earlier_generation && wanted(split.state()) {
                        return Ok(split);
                    }
                }
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::time::timeout(TIMEOUT, poll).await.with_context(|| format!("a split took over {TIMEOUT:?}"))?
    }
}
