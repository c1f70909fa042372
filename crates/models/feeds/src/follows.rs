//! The follow graph, both ways.
//!
//! Whom an account follows is the truth, and an author's followers mirror it. No write covers both, so a job names the
//! follows first, and after a crash it makes the mirror agree with whatever the truth then is.
//!
//! A follow and an unfollow that race may reach the two sides in opposite orders. So whoever writes the mirror reads
//! the truth afterwards, and writes again where they differ. The last to write has then seen the last change.

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashMap;
use unskew_base::{Error, ErrorKind, Result};
use unskew_sets::{Contents, MemberPage, SetKey};

use crate::limits::{self, check_name};
use crate::feed::{Feed, gather};
use crate::stored::{self, Link, Work};

const SETS_AT_ONCE: usize = 64;
const MAX_ROUNDS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Follow {
    pub follower: String,
    pub followee: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Followers,
    Following,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub followers: u64,
    pub following: u64,
}

#[derive(Clone, Debug, Default)]
pub struct AccountPage {
    pub users: Vec<String>,
    /// Of all pages.
    pub count: u64,
    /// Empty after the last page.
    pub next_page_token: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub follower: u64,
    pub followee: u64,
}

type Names = HashMap<u64, Bytes>;
/// Whether each follow exists.
type Edges = BTreeMap<Edge, bool>;

impl Follow {
    pub(crate) fn check(follows: &[Self]) -> Result<()> {
        Error::at_most("follows", follows.len(), limits::BATCH_FOLLOWS, "follows")?;
        for (index, follow) in follows.iter().enumerate() {
            check_name(format_args!("follows[{index}].follower"), &follow.follower)?;
            check_name(format_args!("follows[{index}].followee"), &follow.followee)?;
        }
        Ok(())
    }
}

impl Link {
    fn edges(&self) -> Vec<Edge> {
        let pairs = self.followers.iter().zip(&self.followees);
        pairs.map(|(&follower, &followee)| Edge { follower, followee }).collect()
    }
}

fn existing(edges: Edges) -> Vec<Edge> {
    edges.into_iter().filter_map(|(edge, exists)| exists.then_some(edge)).collect()
}

impl Feed {
    pub fn set(&self, name: &str) -> Result<SetKey> {
        SetKey::new(&self.state.graph, name.as_bytes())
    }

    pub fn side(&self, side: Side, account: u64) -> Result<SetKey> {
        self.set(&stored::set_name(side, account))
    }

    /// `None` for a name that the feed has never met.
    pub async fn account(&self, name: &str) -> Result<Option<u64>> {
        let names = [Bytes::copy_from_slice(name.as_bytes())];
        Ok(self.node.sets.look_up(&self.state.graph, &names).await?.pop().flatten())
    }

    pub async fn set_follows(&self, follows: Vec<Follow>, wanted: bool) -> Result<()> {
        let (edges, names) = self.identify(follows, wanted).await?;
        if edges.is_empty() {
            return Ok(());
        }
        let (followers, followees) = edges.keys().map(|edge| (edge.follower, edge.followee)).unzip();
        let change = async {
            self.apply(Side::Following, &edges, &names).await?;
            self.mirror(edges, &names).await.map(drop)
        };
        let change = async { change.await.map_err(Error::uncertain) };
        self.with_job(Work::Link(Link { followers, followees }), change).await
    }

    /// An unfollow gives no ids to new names, and leaves their follows out.
    async fn identify(&self, follows: Vec<Follow>, wanted: bool) -> Result<(Edges, Names)> {
        let names = follows.into_iter().flat_map(|follow| [follow.follower, follow.followee]);
        let (names, sets): (Vec<_>, _) = (names.map(Bytes::from).collect(), &self.node.sets);
        let ids = match wanted {
            true => sets.intern(&self.state.graph, &names).await?.into_iter().map(Some).collect(),
            false => sets.look_up(&self.state.graph, &names).await?,
        };
        let edge = |pair: &[Option<u64>]| Some((Edge { follower: pair[0]?, followee: pair[1]? }, wanted));
        let edges = ids.chunks_exact(2).filter_map(edge).collect();
        Ok((edges, ids.into_iter().zip(names).filter_map(|(id, name)| Some((id?, name))).collect()))
    }

    /// Changes one side, with one change to each set.
    async fn apply(&self, side: Side, edges: &Edges, names: &Names) -> Result<()> {
        let mut changes = BTreeMap::<(u64, bool), Vec<Bytes>>::new();
        for (&Edge { follower, followee }, &exists) in edges {
            let (owner, member) =
                if side == Side::Following { (follower, followee) } else { (followee, follower) };
            changes.entry((owner, exists)).or_default().extend(names.get(&member).cloned());
        }
        let change = |((owner, exists), members): ((u64, bool), Vec<Bytes>)| async move {
            let sets = &self.node.sets;
            let key = self.side(side, owner)?;
            if exists {
                Box::pin(sets.add(&key, &members)).await
            } else {
                Box::pin(sets.remove(&key, &members)).await
            }
        };
        gather(changes.into_iter().map(change).collect(), SETS_AT_ONCE).await.map(drop)
    }

    /// Makes all that derives from the follows agree with them, starting from a guess. Returns what they are.
    async fn mirror(&self, mut edges: Edges, names: &Names) -> Result<Edges> {
        let stamp = self.stamp()?;
        let mut unsure = edges.clone();
        let mut counts = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            self.apply(Side::Followers, &unsure, names).await?;
            let (mut truth, found) = self.truth(unsure.keys().copied().collect()).await?;
            truth.retain(|edge, exists| unsure.get(edge) != Some(exists));
            counts.extend(found);
            edges.extend(&truth);
            unsure = truth;
            if unsure.is_empty() {
                let has_ended = edges.values().any(|exists| !exists);
                self.store_counts(counts.into_iter().collect(), has_ended, stamp).await?;
                self.node.backend.stamper.outlast(stamp).await?;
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
        let key = self.side(Side::Following, edges[0].follower)?;
        let following = Box::pin(self.node.sets.bitmap(&key)).await?;
        let found = edges.iter().map(|edge| (*edge, following.contains(edge.followee))).collect();
        Ok((found, (edges[0].follower, following.len())))
    }

    /// Those of a job's follows that exist.
    pub async fn followed_of(&self, link: &Link) -> Result<Vec<Edge>> {
        Ok(existing(self.truth(link.edges()).await?.0))
    }

    /// Finishes what a request may have left halfway, and returns the follows that exist.
    pub async fn repair(&self, link: &Link) -> Result<Vec<Edge>> {
        let names = self.node.sets.members_of(&self.state.graph, &link.followers).await?;
        let names = link.followers.iter().copied().zip(names).collect();
        Ok(existing(self.mirror(self.truth(link.edges()).await?.0, &names).await?))
    }

    pub async fn accounts(&self, user: &str, side: Side, size: usize, token: &str) -> Result<AccountPage> {
        let sets = &self.node.sets;
        let graph = &self.state.graph;
        let start = MemberPage::start(graph, token)?;
        let bitmap = match self.account(user).await? {
            Some(account) => sets.bitmap(&self.side(side, account)?).await?,
            None => Default::default(),
        };
        let page = sets.page(graph, &bitmap, start, size).await?;
        let users = page.members.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Ok(AccountPage { users, count: bitmap.len(), next_page_token: page.token(graph) })
    }

    /// A page of all follows, and the token of the next.
    pub async fn export_follows(&self, token: &str) -> Result<(Vec<Follow>, String)> {
        let sets = &self.node.sets;
        let graph = &self.state.graph;
        let page = sets.export(graph, token, |name| stored::follower_in(name).is_some()).await?;
        let accounts: Vec<_> =
            page.chunks.iter().filter_map(|chunk| stored::follower_in(chunk.key.name())).collect();
        let text = |name: &Bytes| String::from_utf8_lossy(name).into_owned();
        let mut follows = Vec::new();
        for (follower, chunk) in sets.members_of(graph, &accounts).await?.iter().zip(page.chunks) {
            if let Contents::Members(followees) = chunk.contents {
                let follow = |followee: &Bytes| Follow { follower: text(follower), followee: text(followee) };
                follows.extend(followees.iter().map(follow));
            }
        }
        Ok((follows, page.next_page_token))
    }

    pub async fn counts(&self, user: &str) -> Result<Counts> {
        let Some(account) = self.account(user).await? else { return Ok(Counts::default()) };
        let count = |side| async move { self.node.sets.count(&self.side(side, account)?).await };
        let (followers, following) = tokio::try_join!(count(Side::Followers), count(Side::Following))?;
        Ok(Counts { followers, following })
    }
}
