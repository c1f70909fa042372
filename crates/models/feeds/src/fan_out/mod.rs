//! Who gets a post: its author's followers, and later each new one.
//!
//! A post is stored before its job reads the followers, and a follower is stored before its job reads the posts. So
//! where the two race, at least one sees the other. If both do they write the same row.
//!
//! To fan out or to merge is decided for each post, and an author that has had a post merged stays among those that
//! readers merge. So crossing the line, or moving it, leaves every earlier post where readers look.

pub(crate) mod delivery;

use std::collections::BTreeMap;

use bytes::Bytes;
use unskew_base::{Error, Result};

use crate::follows::Edge;
use crate::jobs::Ticket;
use crate::feed::{Feed, gather};
use crate::stored::{self, FanOut, Shelf};
use crate::{PostKey, Side};

const AUTHORS_AT_ONCE: usize = 16;

impl FanOut {
    fn key(&self) -> PostKey {
        PostKey { time: self.time, author: self.author.clone(), id: self.id.clone() }
    }
}

impl Feed {
    /// Returns how many followers the post is to be written to, which is none if it is merged instead.
    pub async fn plan_fan_out(&self, post: &FanOut, needs_repair: bool) -> Result<u64> {
        let reference = post.key().reference(post.account);
        if needs_repair {
            self.shelve(Shelf::Home(post.account), reference.clone()).await?;
        }
        let followers = self.node.sets.count(&self.side(Side::Followers, post.account)?).await?;
        let line = u64::from(self.namespace.settings.merge_after_followers);
        if line == 0 || followers <= line {
            return Ok(followers);
        }
        let author = [Bytes::from(post.author.clone())];
        self.node.sets.add(&self.set(stored::MERGED_AUTHORS)?, &author).await?;
        self.shelve(Shelf::Merged(post.account), reference).await.map(|()| 0)
    }

    pub async fn fan_out(&self, post: FanOut, ticket: &mut Ticket) -> Result<()> {
        let followers = self.node.sets.bitmap(&self.side(Side::Followers, post.account)?).await?;
        let references = [post.key().reference(post.account)];
        let reached = |checkpoint| ticket.checkpoint(FanOut { checkpoint, ..post.clone() });
        self.deliver(&references, Box::new(followers.iter_from(post.checkpoint)), reached).await
    }

    /// Brings each followee's newest posts to its follower.
    pub async fn backfill(&self, edges: Vec<Edge>) -> Result<()> {
        let mut followers = BTreeMap::<u64, Vec<u64>>::new();
        edges.iter().for_each(|edge| followers.entry(edge.followee).or_default().push(edge.follower));
        let authors: Vec<_> = followers.keys().copied().collect();
        let names = self.node.sets.members_of(&self.state.graph, &authors).await?;
        let each =
            followers.into_iter().zip(names).map(|((author, to), name)| self.backfill_one(author, name, to));
        gather(each.collect(), AUTHORS_AT_ONCE).await.map(drop)
    }

    async fn backfill_one(&self, author: u64, name: Bytes, followers: Vec<u64>) -> Result<()> {
        let name = str::from_utf8(&name).map_err(Error::damaged)?;
        let references: Vec<_> =
            self.recent_posts(name).await?.iter().map(|key| key.reference(author)).collect();
        if references.is_empty() {
            return Ok(());
        }
        self.deliver(&references, Box::new(followers.into_iter()), drop).await
    }
}
