//! A page of a timeline: going down, going up from a post, or what has arrived since an earlier read.
//!
//! A cut is never the last word. A reader that goes down counts the posts that it has been shown, and if it meets a cut
//! before it has had `timelineLength` of them, that shelf is rebuilt and the page made again. A read that meets none pays
//! nothing for this.

pub(crate) mod cursor;
pub(crate) mod merge;
pub(crate) mod page;
pub(crate) mod refresh;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use unskew_base::format::PageToken;
use unskew_base::{Result, micros};
use unskew_catalog::STORE_VERSION_2;
use unskew_sets::Bitmap;
use unskew_store::{Order, Span};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::read::cursor::Cursor;
use crate::read::page::{Draft, Shape, Stop};
use crate::read::merge::Merge;
use crate::feed::Feed;
use crate::read::refresh::RefreshToken;
use crate::stored::{self, Generation, Shelf};
use crate::timelines::Upkeep;
use crate::{PageRequest, PostPage, Side, limits};

/// A rebuild that began to write this long ago and has not ended is taken for dead.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

/// What a read knows of its account.
pub(crate) struct View {
    pub account: u64,
    pub following: Arc<Bitmap>,
    /// The authors whose shelves it reads beside its own.
    pub merged: Vec<u64>,
    pub upkeep: Upkeep,
}

impl Feed {
    pub async fn timeline(&self, user: &str, request: PageRequest) -> Result<PostPage> {
        let timeline = xxh3_64_with_seed(user.as_bytes(), self.namespace.id as u64);
        let size = limits::page_size(request.page_size)?;
        let cursor = Cursor::of(timeline, &request)?;
        let has_profiles = request.profiles_from.is_none_or(|from| from == self.namespace.settings.profiles);
        let shape = Shape { size, has_profiles };
        let mut token = self.refresh_token(timeline);
        let mut page = PostPage::default();
        if let Some(account) = self.account(user).await? {
            let mut view = self.view(account).await?;
            page = match (cursor.refresh, cursor.order) {
                (Some(earlier), _) => Box::pin(self.refresh(&mut view, &cursor, earlier, shape)).await?,
                (None, Order::Ascending) => self.go_up(&view, &cursor, shape).await?,
                (None, Order::Descending) => self.go_down(&mut view, &cursor, shape).await?,
            };
            token.generation = view.upkeep.generation.stamp;
        }
        if cursor.is_first || (page.gap && cursor.refresh.is_some()) {
            page.refresh_token = token.to_text();
        }
        Ok(page)
    }

    async fn view(&self, account: u64) -> Result<View> {
        let sets = &self.node.sets;
        let keys = [self.side(Side::Following, account)?, self.set(stored::MERGED_AUTHORS)?];
        let (following, merged, upkeep) =
            tokio::try_join!(sets.bitmap(&keys[0]), sets.bitmap(&keys[1]), self.upkeep(account))?;
        let (few, many) =
            if following.len() < merged.len() { (&following, &merged) } else { (&merged, &following) };
        let merged = self.sample(account, few.iter_from(0).filter(|author| many.contains(*author)).collect());
        Ok(View { account, following, merged, upkeep })
    }

    /// Whether posts may be missing above the cut.
    pub fn needs_rebuild(&self, view: &View) -> bool {
        let is_due = view.upkeep.rebuild.is_due(self.node.backend.env.now());
        let Generation { stamp, is_unfinished } = view.upkeep.generation;
        let is_abandoned =
            is_unfinished && self.stamp().is_ok_and(|now| now.0 - stamp > micros(ABANDONED_AFTER));
        view.upkeep.is_floor_void || is_abandoned || (is_due && !self.is_lossy(&view.following))
    }

    /// After an upgrade this holds for most timelines, so no read queues for it. An older node would undo it.
    fn should_verify(&self, view: &View) -> bool {
        view.upkeep.is_unverified
            && !self.is_lossy(&view.following)
            && self.node.backend.store_version() >= STORE_VERSION_2
            && self.node.rebuilds.has_spare_room()
    }

    async fn draft(&self, view: &View, cursor: &Cursor, shape: Shape) -> Result<Draft> {
        let span = cursor.span.intersect(&Span { start: view.upkeep.start(), ..Span::ALL });
        let merge = Merge::new(self, view.account, &view.merged, span, cursor.order, shape.size);
        Draft::fill(self, view, shape, merge).await
    }

    /// Where it cannot tell what has arrived, it answers with the timeline's first page.
    async fn refresh(
        &self,
        view: &mut View,
        cursor: &Cursor,
        token: RefreshToken,
        shape: Shape,
    ) -> Result<PostPage> {
        let counters = &self.node.counters;
        let Some(rows) = self.arrivals(view, token, &cursor.span).await? else {
            counters.gaps.fetch_add(1, Ordering::Relaxed);
            return Ok(PostPage {
                gap: true,
                ..self.go_down(view, &Cursor::top(cursor.timeline), shape).await?
            });
        };
        counters.refreshes.fetch_add(1, Ordering::Relaxed);
        let draft = Draft::fill(self, view, shape, Merge::of(self, Shelf::Home(view.account), rows)).await?;
        Ok(finish(draft, cursor, 0))
    }

    async fn go_up(&self, view: &View, cursor: &Cursor, shape: Shape) -> Result<PostPage> {
        let mut draft = self.draft(view, cursor, shape).await?;
        draft.page.gap |= view.upkeep.start() > cursor.span.start || self.needs_rebuild(view);
        Ok(finish(draft, cursor, 0))
    }

    async fn go_down(&self, view: &mut View, cursor: &Cursor, shape: Shape) -> Result<PostPage> {
        let mut rebuilt = Vec::new();
        // If this fails, what the timeline has is still worth showing. Its end is not taken for the end.
        if cursor.is_first
            && (self.needs_rebuild(view) || self.should_verify(view))
            && let Err(error) = self.mend(view, Shelf::Home(view.account), &mut rebuilt).await
        {
            tracing::debug!(namespace = self.namespace.name, %error, "could not rebuild a timeline");
        }
        let mut attempts = 0;
        loop {
            let mut draft = self.draft(view, cursor, shape).await?;
            let now = self.node.backend.env.now();
            let counted = draft.page.posts.iter().filter(|post| post.key.time < now).count();
            let shown = cursor.shown.saturating_add(counted as u32);
            let Some(shelf) =
                self.short_shelf(view, cursor, &draft, shown).filter(|shelf| !rebuilt.contains(shelf))
            else {
                return Ok(finish(draft, cursor, shown));
            };
            attempts += 1;
            if attempts <= limits::PAGE_REBUILDS && draft.page.posts.len() < shape.size {
                match self.mend(view, shelf, &mut rebuilt).await {
                    Ok(()) => continue,
                    Err(error) if draft.page.posts.is_empty() => return Err(error),
                    Err(_) => {}
                }
            }
            // The next page meets the same cut.
            draft.stop = Stop::Full;
            return Ok(finish(draft, cursor, shown));
        }
    }

    /// The shelf that has let a reader down, who has been `shown` so many posts.
    fn short_shelf(&self, view: &View, cursor: &Cursor, draft: &Draft, shown: u32) -> Option<Shelf> {
        let home = Shelf::Home(view.account);
        // A floor above the reader was raised by newer posts, which it has not counted.
        let is_at_floor = view.upkeep.floor.as_ref().is_some_and(|floor| *floor <= cursor.span.end);
        match draft.stop {
            _ if shown as usize >= self.length() => None,
            Stop::Cut(shelf) => Some(shelf),
            Stop::End if is_at_floor || self.needs_rebuild(view) => Some(home),
            // A lossy timeline keeps references that a rebuild has not checked.
            Stop::GaveUp(shelf) if cursor.is_first && !self.is_lossy(&view.following) => Some(shelf),
            Stop::Full | Stop::GaveUp(_) | Stop::End => None,
        }
    }

    async fn mend(&self, view: &mut View, shelf: Shelf, rebuilt: &mut Vec<Shelf>) -> Result<()> {
        rebuilt.extend(Box::pin(self.rebuild(shelf)).await?.then_some(shelf));
        view.upkeep = self.upkeep(view.account).await?;
        Ok(())
    }
}

fn finish(draft: Draft, cursor: &Cursor, shown: u32) -> PostPage {
    match draft.stop {
        Stop::Full | Stop::GaveUp(_) => {
            PostPage { next_page_token: cursor.next(draft.last, shown), ..draft.page }
        }
        Stop::Cut(_) | Stop::End => draft.page,
    }
}
