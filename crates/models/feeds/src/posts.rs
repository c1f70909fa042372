//! Posts, which are the events of their author's series.

use std::collections::BTreeMap;

use bytes::Bytes;
use unskew_base::{Error, ErrorKind, Result};
use unskew_events::limits::{END_TIME, MIN_TIME};
use unskew_events::{Batch, Deletion, Event, PageSink, ReadRequest, Selection, WriteOptions};
use unskew_store::Position;

use crate::limits::{self, check_name};
use crate::feed::Feed;
use crate::stored::{FanOut, Shelf, Work};

/// A post's identity. Its order is the order of timelines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PostKey {
    /// Microseconds since 1970.
    pub time: i64,
    pub author: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    pub key: PostKey,
    pub items: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct PageRequest {
    /// Asks for the posts that are newer than this one, oldest first. Otherwise the newest come first.
    pub after: Option<PostKey>,
    /// 0 is 50.
    pub page_size: usize,
    pub page_token: String,
    /// The only namespace whose records a timeline may show as profiles. `None` is any.
    pub profiles_from: Option<String>,
    /// Asks for the posts that have reached a timeline since the page that had this token.
    pub refresh_token: String,
}

#[derive(Clone, Debug, Default)]
pub struct PostPage {
    pub posts: Vec<Post>,
    /// Of the authors on a page of a timeline that have one.
    pub profiles: BTreeMap<String, Bytes>,
    /// Empty after the last page, which is the only sign of the end.
    pub next_page_token: String,
    /// On the first page of a timeline, or of a refresh.
    pub refresh_token: String,
    /// Posts that were asked for may be missing. In answer to a refresh, this is then the timeline's first page.
    pub gap: bool,
}

impl PostKey {
    /// `prefix` leads the names of the fields.
    pub(crate) fn check(&self, prefix: &str) -> Result<()> {
        check_name(format_args!("{prefix}author"), &self.author)?;
        check_name(format_args!("{prefix}id"), &self.id)?;
        self.check_time(prefix)
    }

    fn check_time(&self, prefix: &str) -> Result<()> {
        if !(MIN_TIME..END_TIME).contains(&self.time) {
            return Err(Error::invalid(format_args!("{prefix}time"), "must lie in the years 1 to 9999"));
        }
        Ok(())
    }

    /// As a bound, it need not name a post: a time alone will do.
    pub(crate) fn check_bound(&self) -> Result<()> {
        Error::at_most("after.author", self.author.len(), limits::NAME_BYTES, "bytes")?;
        Error::at_most("after.id", self.id.len(), limits::NAME_BYTES, "bytes")?;
        self.check_time("after.")
    }

    fn in_series(&self) -> Position {
        Position::new(self.time, self.id.clone())
    }
}

impl Post {
    pub(crate) fn check(&self) -> Result<()> {
        self.key.check("")?;
        Error::at_most("items", self.items.len(), limits::ITEMS, "items")?;
        Error::at_most("items", self.item_bytes(), limits::POST_BYTES, "bytes")
    }

    fn item_bytes(&self) -> usize {
        self.items.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// About what it takes in an answer.
    pub(crate) fn size(&self) -> usize {
        32 + self.key.author.len() + self.key.id.len() + 8 * self.items.len() + self.item_bytes()
    }
}

struct Sink<'a> {
    author: &'a str,
    with_items: bool,
    posts: Vec<Post>,
    bytes: usize,
}

impl<'a> Sink<'a> {
    fn new(author: &'a str, with_items: bool) -> Self {
        Self { author, with_items, posts: Vec::new(), bytes: 0 }
    }
}

impl PageSink for Sink<'_> {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn push(&mut self, event: &impl Event) {
        let key = PostKey { time: event.time(), author: self.author.into(), id: event.id().into() };
        let items = event.items().take_while(|_| self.with_items);
        let post = Post { key, items: items.map(|(key, value)| (key.into(), value.into())).collect() };
        self.bytes += post.size();
        self.posts.push(post);
    }
}

impl Feed {
    pub async fn post(&self, Post { key, items }: Post) -> Result<()> {
        self.check_skew(key.time)?;
        let mut batch = Batch::default();
        let mut items = items.iter().map(|(k, v)| (&**k, &**v)).collect();
        batch.push(&key.author, key.time, &key.id, &mut items, &[])?;
        let account = self.node.sets.intern(&self.state.graph, &[key.author.clone().into()]).await?.pop();
        let account = account.ok_or_else(|| Error::new(ErrorKind::Internal, "the author was given no id"))?;
        let reference = key.reference(account);
        let change = async {
            self.node.events.write(&self.namespace.posts, batch, WriteOptions::default()).await?;
            self.shelve(Shelf::Home(account), reference).await.map_err(Error::uncertain)
        };
        let PostKey { time, author, id } = key;
        self.with_job(Work::FanOut(FanOut { account, author, time, id, checkpoint: 0 }), change).await
    }

    fn check_skew(&self, time: i64) -> Result<()> {
        let most = self.namespace.settings.max_future_skew;
        if most > 0 && time - self.node.backend.env.now() > most {
            let seconds = most as f64 / 1e6;
            return Err(Error::invalid(
                "time",
                format!("is further ahead than the maxFutureSkew of {seconds}s"),
            ));
        }
        Ok(())
    }

    /// The references stay, and lead nowhere.
    pub async fn delete_post(&self, key: PostKey) -> Result<()> {
        self.node
            .events
            .delete(&self.namespace.posts, &key.author, Deletion::Events(vec![key.in_series()]))
            .await
    }

    pub async fn posts(&self, author: &str, request: PageRequest) -> Result<PostPage> {
        request.after.iter().try_for_each(PostKey::check_bound)?;
        let mut sink = Sink::new(author, true);
        let next_page_token = self.read_series(request, &mut sink).await?;
        Ok(PostPage { posts: sink.posts, next_page_token, ..PostPage::default() })
    }

    /// Those that a new follow brings in.
    pub async fn recent_posts(&self, author: &str) -> Result<Vec<PostKey>> {
        let size = self.namespace.settings.backfill_posts as usize;
        Ok(Box::pin(self.post_keys(self.series(author), size)).await?.0)
    }

    /// All of an author's posts.
    pub fn series(&self, author: &str) -> Selection {
        Selection { namespace: self.namespace.posts.clone(), series: author.into(), ..Selection::default() }
    }

    /// A page, newest first, and the token of the next.
    pub async fn post_keys(&self, selection: Selection, page_size: usize) -> Result<(Vec<PostKey>, String)> {
        let author = selection.series.clone();
        let mut sink = Sink::new(&author, false);
        let request = ReadRequest { selection, oldest_first: false, page_size, limit: 0 };
        let token = self.node.events.read(request).await?.next_page(&mut sink).await?.next_page_token;
        Ok((sink.posts.into_iter().map(|post| post.key).collect(), token))
    }

    /// Returns the token of the next page.
    async fn read_series(&self, request: PageRequest, sink: &mut Sink<'_>) -> Result<String> {
        let after = request.after.as_ref().map(PostKey::in_series);
        let selection = Selection { after, page_token: request.page_token, ..self.series(sink.author) };
        let oldest_first = request.after.is_some();
        let page_size = limits::page_size(request.page_size)?;
        let mut reader =
            self.node.events.read(ReadRequest { selection, oldest_first, page_size, limit: 0 }).await?;
        Ok(reader.next_page(sink).await?.next_page_token)
    }

    /// The post that a reference leads to, through a read that all who want it now share.
    pub async fn fetch_post(&self, reference: Position) -> Result<Option<Post>> {
        let key = PostKey::at(&reference)?;
        let events = self.node.events.clone();
        let namespace = self.namespace.clone();
        let route = unskew_cluster::route(&namespace.posts, &key.author);
        let query = move || async move {
            let mut sink = Sink::new(&key.author, true);
            events.get(&namespace.posts, &key.author, vec![key.in_series()], &mut sink).await?;
            Ok(sink.posts.pop())
        };
        self.node.posts.read((self.namespace.id, reference), Some(route), query).await
    }
}
