//! Filling a page: references in order, checked against the follows and the posts as they are now.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use unskew_base::format::Record;
use unskew_base::{ErrorKind, Result};
use unskew_store::{Order, Position, Row};

use crate::registry::unless;
use crate::read::merge::Merge;
use crate::feed::{Feed, gather};
use crate::stored::{self, Reference, Shelf};
use crate::read::View;
use crate::{Post, PostPage, limits};

/// The posts that are fetched at once.
const ROUND: usize = 128;
/// The fewest references in a round that follows one which fell short.
const LATER_ROUND: usize = 16;

/// What a caller asks of each page.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub size: usize,
    pub has_profiles: bool,
}

/// Why a page ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Full,
    /// It has looked at too many references, most of the dead ones on this shelf.
    GaveUp(Shelf),
    /// Going down, it has met a cut of this shelf.
    Cut(Shelf),
    End,
}

pub(crate) struct Draft {
    pub page: PostPage,
    /// The last reference that was looked at.
    pub last: Option<Position>,
    pub stop: Stop,
    shape: Shape,
    bytes: usize,
}

impl Draft {
    pub async fn fill(feed: &Feed, view: &View, shape: Shape, merge: Merge<'_>) -> Result<Self> {
        let mut draft = Self { page: PostPage::default(), last: None, stop: Stop::End, shape, bytes: 0 };
        draft.stop = draft.take_from(feed, view, merge).await?;
        Ok(draft)
    }

    fn is_full(&self) -> bool {
        self.page.posts.len() >= self.shape.size || self.bytes >= limits::PAGE_BYTES
    }

    async fn take_from(&mut self, feed: &Feed, view: &View, mut merge: Merge<'_>) -> Result<Stop> {
        let mut looked_at = 0;
        let mut dead = BTreeMap::<Shelf, usize>::new();
        while !self.is_full() && !merge.is_finished() && looked_at < limits::PAGE_REFERENCES {
            let least = if looked_at == 0 { 1 } else { LATER_ROUND };
            let references =
                merge.take((self.shape.size - self.page.posts.len()).clamp(least, ROUND)).await?;
            let fetches = references.iter().map(|(_, row)| feed.post_at(view, row)).collect();
            let posts = gather(fetches, ROUND).await?;
            let mut profiles =
                if self.shape.has_profiles { feed.profiles(&posts).await? } else { BTreeMap::new() };
            for ((shelf, reference), post) in references.into_iter().zip(posts) {
                match post {
                    _ if self.is_full() => return Ok(Stop::Full),
                    Some(post) => self.push(post, &mut profiles),
                    None if !stored::is_cut(&reference.position) => *dead.entry(shelf).or_default() += 1,
                    None if merge.order == Order::Descending => return Ok(Stop::Cut(shelf)),
                    None => self.page.gap |= reference.position > merge.span.start,
                }
                self.last = Some(reference.position);
                looked_at += 1;
            }
        }
        Ok(match dead.into_iter().max_by_key(|(_, count)| *count) {
            _ if merge.is_finished() => Stop::End,
            Some((shelf, _)) if !self.is_full() => Stop::GaveUp(shelf),
            _ => Stop::Full,
        })
    }

    fn push(&mut self, post: Post, profiles: &mut BTreeMap<String, Bytes>) {
        let profile = profiles.remove_entry(&post.key.author);
        if let Some((author, profile)) =
            profile.filter(|(author, _)| !self.page.profiles.contains_key(author))
        {
            self.bytes += author.len() + profile.len();
            self.page.profiles.insert(author, profile);
        }
        self.bytes += post.size();
        self.page.posts.push(post);
    }
}

impl Feed {
    async fn post_at(&self, view: &View, reference: &Row) -> Result<Option<Post>> {
        let author = Reference::from_bytes(&reference.value)?.author;
        if stored::is_cut(&reference.position) || (author != view.account && !view.following.contains(author))
        {
            return Ok(None);
        }
        self.fetch_post(reference.position.clone()).await
    }

    /// There are none if the namespace of the profiles has been deleted.
    async fn profiles(&self, posts: &[Option<Post>]) -> Result<BTreeMap<String, Bytes>> {
        let namespace = &self.namespace.settings.profiles;
        if namespace.is_empty() {
            return Ok(BTreeMap::new());
        }
        let authors: BTreeSet<_> = posts.iter().flatten().map(|post| &post.key.author).collect();
        let keys =
            authors.iter().map(|author| unskew_records::key(namespace, "", author)).collect::<Result<_>>()?;
        let found = unless(ErrorKind::NotFound, self.node.records.get_many(keys, false).await)?;
        let found = authors.into_iter().zip(found.unwrap_or_default());
        Ok(found.filter_map(|(author, found)| Some((author.clone(), found?.value))).collect())
    }
}
