//! What a read learns about its account before it reads any reference.

use std::sync::Arc;

use unskew_base::Result;
use unskew_sets::Bitmap;

use crate::graph::Graph;
use crate::lossy::Lossy;
use crate::timelines::{Metadata, Timelines};
use crate::types::Side;

pub(super) struct Snapshot {
    pub account: u64,
    pub following: Arc<Bitmap>,
    /// The authors whose timelines it reads beside its own.
    pub merged: Vec<u64>,
    pub metadata: Metadata,
}

impl Snapshot {
    pub async fn read(graph: &Graph, timelines: &Timelines, lossy: &Lossy, account: u64) -> Result<Self> {
        let (following, merged, metadata) = tokio::try_join!(
            graph.neighbours(Side::Following, account),
            graph.merged_authors(),
            timelines.metadata(account)
        )?;
        let (few, many) =
            if following.len() < merged.len() { (&following, &merged) } else { (&merged, &following) };
        let merged =
            lossy.sample(account, few.iter_from(0).filter(|author| many.contains(*author)).collect());
        Ok(Self { account, following, merged, metadata })
    }

    /// Whether the posts of `author` belong in its timeline.
    pub fn shows(&self, author: u64) -> bool {
        author == self.account || self.following.contains(author)
    }
}
