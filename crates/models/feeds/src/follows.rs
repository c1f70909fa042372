//! Changing the follows, so that both directions agree.
//!
//! Whom an account follows is the truth, and an author's followers mirror it. No write covers both, so a job names the
//! follows first, and after a crash it makes the mirror agree with whatever the truth then is.
//!
//! A follow and an unfollow that race may reach the two sides in opposite orders. So whoever writes the mirror reads
//! the truth afterwards, and writes again where they differ. The last to write has then seen the last change.

use std::collections::BTreeMap;
use std::sync::Arc;

use unskew_base::{Error, ErrorKind, Result};
use unskew_store::Stamper;

use crate::graph::{Edge, Edges, Graph, Names, SETS_AT_ONCE};
use crate::lossy::Lossy;
use crate::stored::FollowChange;
use crate::support::gather;
use crate::types::Side;

const MAX_ROUNDS: usize = 8;

pub(crate) struct Follows {
    pub graph: Arc<Graph>,
    pub lossy: Arc<Lossy>,
    pub stamper: Arc<Stamper>,
}

impl Follows {
    pub async fn change(&self, edges: Edges, names: &Names) -> Result<()> {
        self.graph.apply(Side::Following, &edges, names).await?;
        self.mirror(edges, names).await.map(drop)
    }

    /// Those of a job's follows that exist.
    pub async fn existing(&self, change: &FollowChange) -> Result<Vec<Edge>> {
        Ok(existing_of(self.truth(edges_of(change)).await?.0))
    }

    /// Finishes what a request may have left halfway, and returns the follows that exist.
    pub async fn repair(&self, change: &FollowChange) -> Result<Vec<Edge>> {
        let names = self.graph.names(&change.followers).await?;
        let names = change.followers.iter().copied().zip(names).collect();
        Ok(existing_of(self.mirror(self.truth(edges_of(change)).await?.0, &names).await?))
    }

    /// Makes all that derives from the follows agree with them, starting from a guess. Returns what they are.
    async fn mirror(&self, mut edges: Edges, names: &Names) -> Result<Edges> {
        let stamp = self.stamper.stamp()?;
        let mut unsure = edges.clone();
        let mut counts = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            self.graph.apply(Side::Followers, &unsure, names).await?;
            let (mut truth, found) = self.truth(unsure.keys().copied().collect()).await?;
            truth.retain(|edge, exists| unsure.get(edge) != Some(exists));
            counts.extend(found);
            edges.extend(&truth);
            unsure = truth;
            if unsure.is_empty() {
                let has_ended = edges.values().any(|exists| !exists);
                self.lossy.store_counts(counts.into_iter().collect(), has_ended, stamp).await?;
                self.stamper.outlast(stamp).await?;
                return Ok(edges);
            }
        }
        Err(Error::new(
            ErrorKind::Overloaded,
            format!("others reversed a follow {MAX_ROUNDS} times in a row"),
        ))
    }

    /// Whether each of `edges`, which are in order, exists, and how many each follower follows.
    async fn truth(&self, edges: Vec<Edge>) -> Result<(Edges, Vec<(u64, u64)>)> {
        let runs = edges.chunk_by(|a, b| a.follower == b.follower);
        let reads = runs.map(|run| self.truth_of_one(run)).collect();
        let (found, counts): (Vec<_>, _) = gather(reads, SETS_AT_ONCE).await?.into_iter().unzip();
        Ok((found.into_iter().flatten().collect(), counts))
    }

    async fn truth_of_one(&self, edges: &[Edge]) -> Result<(Edges, (u64, u64))> {
        let follower = edges[0].follower;
        let following = Box::pin(self.graph.neighbours(Side::Following, follower)).await?;
        let found = edges.iter().map(|edge| (*edge, following.contains(edge.followee))).collect();
        Ok((found, (follower, following.len())))
    }
}

fn edges_of(change: &FollowChange) -> Vec<Edge> {
    let pairs = change.followers.iter().zip(&change.followees);
    pairs.map(|(&follower, &followee)| Edge { follower, followee }).collect()
}

fn existing_of(edges: Edges) -> Vec<Edge> {
    edges.into_iter().filter_map(|(edge, exists)| exists.then_some(edge)).collect()
}
