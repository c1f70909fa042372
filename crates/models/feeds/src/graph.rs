//! The sets namespace of a feed: the accounts' ids, the follows both ways, and the authors whose posts are merged.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use unskew_base::{Error, ErrorKind, Result};
use unskew_sets::{Bitmap, Contents, MemberPage, SetKey, Sets};
use unskew_store::Partition;

use crate::stored;
use crate::support::gather;
use crate::types::{AccountPage, Counts, Follow, Side};

pub(crate) const SETS_AT_ONCE: usize = 64;
const KEYS_IN_A_PAGE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Edge {
    pub follower: u64,
    pub followee: u64,
}

/// Whether each follow exists.
pub(crate) type Edges = BTreeMap<Edge, bool>;
/// By account.
pub(crate) type Names = HashMap<u64, Bytes>;

pub(crate) struct Graph {
    sets: Arc<Sets>,
    namespace: Arc<unskew_sets::Namespace>,
}

impl Graph {
    pub fn new(sets: Arc<Sets>, namespace: Arc<unskew_sets::Namespace>) -> Self {
        Self { sets, namespace }
    }

    fn key(&self, name: &str) -> Result<SetKey> {
        SetKey::new(&self.namespace, name.as_bytes())
    }

    fn side(&self, side: Side, account: u64) -> Result<SetKey> {
        self.key(&stored::set_name(side, account))
    }

    /// `None` for a name that the feed has never met.
    pub async fn account(&self, name: &str) -> Result<Option<u64>> {
        let names = [Bytes::copy_from_slice(name.as_bytes())];
        Ok(self.sets.look_up(&self.namespace, &names).await?.pop().flatten())
    }

    /// As [`Self::account`], and gives an id to a new name.
    pub async fn intern(&self, name: &str) -> Result<u64> {
        let account =
            self.sets.intern(&self.namespace, &[Bytes::copy_from_slice(name.as_bytes())]).await?.pop();
        account.ok_or_else(|| Error::new(ErrorKind::Internal, "the author was given no id"))
    }

    pub async fn names(&self, accounts: &[u64]) -> Result<Vec<Bytes>> {
        self.sets.members_of(&self.namespace, accounts).await
    }

    /// An unfollow gives no ids to new names, and leaves their follows out.
    pub async fn identify(&self, follows: Vec<Follow>, wanted: bool) -> Result<(Edges, Names)> {
        let names = follows.into_iter().flat_map(|follow| [follow.follower, follow.followee]);
        let names: Vec<_> = names.map(Bytes::from).collect();
        let ids = match wanted {
            true => self.sets.intern(&self.namespace, &names).await?.into_iter().map(Some).collect(),
            false => self.sets.look_up(&self.namespace, &names).await?,
        };
        let edge = |pair: &[Option<u64>]| Some((Edge { follower: pair[0]?, followee: pair[1]? }, wanted));
        let edges = ids.chunks_exact(2).filter_map(edge).collect();
        Ok((edges, ids.into_iter().zip(names).filter_map(|(id, name)| Some((id?, name))).collect()))
    }

    pub async fn neighbours(&self, side: Side, account: u64) -> Result<Arc<Bitmap>> {
        self.sets.bitmap(&self.side(side, account)?).await
    }

    pub async fn count(&self, side: Side, account: u64) -> Result<u64> {
        self.sets.count(&self.side(side, account)?).await
    }

    /// Every author that has ever had a post merged.
    pub async fn merged_authors(&self) -> Result<Arc<Bitmap>> {
        self.sets.bitmap(&self.key(stored::MERGED_AUTHORS)?).await
    }

    pub async fn add_merged_author(&self, author: &str) -> Result<()> {
        let author = [Bytes::copy_from_slice(author.as_bytes())];
        self.sets.add(&self.key(stored::MERGED_AUTHORS)?, &author).await.map(drop)
    }

    /// Changes one side, with one change to each set.
    pub async fn apply(&self, side: Side, edges: &Edges, names: &Names) -> Result<()> {
        let mut changes = BTreeMap::<(u64, bool), Vec<Bytes>>::new();
        for (&Edge { follower, followee }, &exists) in edges {
            let (owner, member) =
                if side == Side::Following { (follower, followee) } else { (followee, follower) };
            changes.entry((owner, exists)).or_default().extend(names.get(&member).cloned());
        }
        let change = |((owner, exists), members): ((u64, bool), Vec<Bytes>)| async move {
            let key = self.side(side, owner)?;
            if exists {
                Box::pin(self.sets.add(&key, &members)).await
            } else {
                Box::pin(self.sets.remove(&key, &members)).await
            }
        };
        gather(changes.into_iter().map(change).collect(), SETS_AT_ONCE).await.map(drop)
    }

    /// A page of the accounts that follow anyone, and where the next begins.
    pub async fn all_followers(&self, after: Option<&Partition>) -> Result<(Vec<u64>, Option<Partition>)> {
        let page = self.sets.keys(&self.namespace, after, KEYS_IN_A_PAGE).await?;
        let accounts = page.entries.iter().filter_map(|(key, _)| stored::follower_in(key.name())).collect();
        Ok((accounts, page.next))
    }

    pub async fn accounts(&self, user: &str, side: Side, size: usize, token: &str) -> Result<AccountPage> {
        let start = MemberPage::start(&self.namespace, token)?;
        let bitmap = match self.account(user).await? {
            Some(account) => self.neighbours(side, account).await?,
            None => Default::default(),
        };
        let page = self.sets.page(&self.namespace, &bitmap, start, size).await?;
        let users = page.members.iter().map(text).collect();
        Ok(AccountPage { users, count: bitmap.len(), next_page_token: page.token(&self.namespace) })
    }

    /// A page of all follows, and the token of the next.
    pub async fn export(&self, token: &str) -> Result<(Vec<Follow>, String)> {
        let page =
            self.sets.export(&self.namespace, token, |name| stored::follower_in(name).is_some()).await?;
        let accounts: Vec<_> =
            page.chunks.iter().filter_map(|chunk| stored::follower_in(chunk.key.name())).collect();
        let mut follows = Vec::new();
        for (follower, chunk) in self.names(&accounts).await?.iter().zip(page.chunks) {
            if let Contents::Members(followees) = chunk.contents {
                let follow = |followee: &Bytes| Follow { follower: text(follower), followee: text(followee) };
                follows.extend(followees.iter().map(follow));
            }
        }
        Ok((follows, page.next_page_token))
    }

    pub async fn counts(&self, user: &str) -> Result<Counts> {
        let Some(account) = self.account(user).await? else { return Ok(Counts::default()) };
        let (followers, following) =
            tokio::try_join!(self.count(Side::Followers, account), self.count(Side::Following, account))?;
        Ok(Counts { followers, following })
    }
}

fn text(name: &Bytes) -> String {
    String::from_utf8_lossy(name).into_owned()
}
