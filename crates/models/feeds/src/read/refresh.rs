//! What has reached a timeline since an earlier read, in the order of deliveries and not of the posts' times.
//!
//! Every reference holds the stamp of its write, and every delivery that a read does not see has a stamp above the
//! read's own less [`OVERLAP`]. So a token holds that stamp. The price is that a post can come twice.
//!
//! The embedded engine has only its own clock, and after a restart its stamps may go back as far as the last one that
//! it saved. So there a token also holds that stamp, which any later process goes by.
//!
//! A home timeline is read whole for such references. Merged authors are too many for that, so each has a log by stamp.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use prost::Message;
use unskew_base::format::{PageToken, Record};
use unskew_base::{Error, Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_2};
use unskew_store::{Order, Row, Span};

use super::snapshot::Snapshot;
use crate::limits::{REFRESH_AGE, REFRESH_REFERENCES};
use crate::stored::{self, Generation, Reference, Timeline};
use crate::support::gather;
use crate::timelines::{OVERLAP, Timelines};

/// Reads of a log start at a multiple of this many microseconds, so that those of many readers are the same.
const LOG_STEP: i64 = 1 << 24;
const LOG_ROWS: usize = 256;
const LOGS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct RefreshToken {
    /// A hash of the namespace and the user. A page token has it under another tag, so neither passes for the other.
    #[prost(fixed64, tag = "15")]
    pub timeline: u64,
    /// Every delivery with a lower stamp had landed. 0 where that is not known.
    #[prost(int64, tag = "2")]
    pub since: i64,
    #[prost(int64, tag = "3")]
    pub generation: i64,
    /// The embedded process that gave it, or 0 on a shared store.
    #[prost(fixed64, tag = "4")]
    pub process: u64,
    /// Every later process gives stamps above this one.
    #[prost(int64, tag = "5")]
    pub saved: i64,
}

impl Record for RefreshToken {
    const NAME: &'static str = "refresh token";
}

impl PageToken for RefreshToken {}

impl RefreshToken {
    pub fn parse(text: &str, timeline: u64) -> Result<Option<Self>> {
        Self::from_text(text, "", |token| (token.timeline == timeline).then_some(token))
            .map_err(|_| Error::invalid("refreshToken", "is not a refresh token of this timeline"))
    }
}

pub(crate) struct Refresher {
    pub backend: Backend,
    pub timelines: Arc<Timelines>,
    /// See [`RefreshToken::process`].
    pub process: u64,
}

impl Refresher {
    /// The token of a read that has yet to begin, but for its generation.
    pub(super) fn token(&self, timeline: u64) -> RefreshToken {
        // Nodes of the first release stamp no references.
        let is_stamped = self.backend.store_version() >= STORE_VERSION_2;
        let since =
            self.timelines.stamp().ok().filter(|_| is_stamped).map_or(0, |stamp| stamp.0 - micros(OVERLAP));
        let process = self.process;
        let saved = if process == 0 { 0 } else { self.backend.horizon.saved_stamp().0 };
        RefreshToken { timeline, since, generation: 0, process, saved }
    }

    /// The references in `span` that have arrived since `token`, newest first. `None` if some may be missing.
    pub(super) async fn arrivals(
        &self,
        snapshot: &Snapshot,
        token: RefreshToken,
        span: &Span,
    ) -> Result<Option<Vec<Row>>> {
        let has_restarted = token.process != 0 && token.process != self.process;
        let since = if has_restarted { token.since.min(token.saved) } else { token.since };
        let Some(age) = self.timelines.stamp().ok().map(|now| now.0.saturating_sub(since)) else {
            return Ok(None);
        };
        let is_too_old = !snapshot.merged.is_empty() && age > micros(REFRESH_AGE - OVERLAP);
        let is_rebuilt =
            snapshot.metadata.generation != Generation { stamp: token.generation, is_unfinished: false };
        if since <= 0 || age < 0 || is_too_old || is_rebuilt {
            return Ok(None);
        }
        let read = AtomicUsize::new(0);
        let logs = snapshot.merged.iter().map(|author| self.logged(*author, since, &read)).collect();
        let (home, logs) =
            tokio::try_join!(self.delivered(snapshot, since, &read), gather(logs, LOGS_AT_ONCE))?;
        let Some(home) = home.filter(|_| read.into_inner() <= REFRESH_REFERENCES) else { return Ok(None) };
        let all =
            home.into_iter().chain(logs.into_iter().flatten()).filter(|row| span.contains(&row.position));
        let distinct: BTreeMap<_, _> = all.map(|row| (row.position, row.value)).collect();
        Ok(Some(distinct.into_iter().rev().map(|(position, value)| Row { position, value }).collect()))
    }

    /// `None` if a trim has taken any of them.
    async fn delivered(
        &self,
        snapshot: &Snapshot,
        since: i64,
        read: &AtomicUsize,
    ) -> Result<Option<Vec<Row>>> {
        // Below the floor too: deletes and unfollows may have made room for what has arrived there.
        let rows = self
            .timelines
            .newest(Timeline::Home(snapshot.account), Span::ALL, REFRESH_REFERENCES + 1)
            .await?;
        read.fetch_add(rows.len(), Ordering::Relaxed);
        let is_whole = !snapshot.metadata.lacks_cut(&rows);
        let mut arrived = Vec::new();
        for row in rows {
            if Reference::from_bytes(&row.value)?.arrived(snapshot.metadata.generation.stamp) >= since {
                arrived.push(row);
            }
        }
        Ok(Some(arrived).filter(|rows| is_whole && !rows.iter().any(|row| stored::is_cut(&row.position))))
    }

    /// It stops short once too many have been `read`.
    async fn logged(&self, author: u64, since: i64, read: &AtomicUsize) -> Result<Vec<Row>> {
        let mut rest = Some(Span::times(since - since % LOG_STEP, i64::MAX));
        let mut arrived = Vec::new();
        while let Some(span) = rest.filter(|_| read.load(Ordering::Relaxed) <= REFRESH_REFERENCES) {
            let page = self
                .timelines
                .read_shared(stored::arrivals(author), span, Order::Ascending, LOG_ROWS)
                .await?;
            read.fetch_add(page.rows.len(), Ordering::Relaxed);
            for entry in page.rows.into_iter().filter(|entry| entry.position.time >= since) {
                arrived.push(stored::reference_in(entry)?);
            }
            rest = page.rest;
        }
        Ok(arrived)
    }
}
