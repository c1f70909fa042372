//! The one lease of a cluster, under which a node samples and tunes.
//!
//! It bounds the load and keeps decisions in order. Nothing rests on it: settings change by compare-and-set.

use std::time::Duration;

use prost::Message;
use unskew_base::format::Record;
use unskew_base::{Error, ErrorKind, Result, micros};
use unskew_catalog::Backend;

use crate::{flows, keys};

pub(super) const TERM: Duration = Duration::from_secs(60);
/// Work is given up this long before the lease ends.
const MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Message)]
struct SizingLease {
    /// Random each time that it is taken.
    #[prost(fixed64, tag = "1")]
    holder: u64,
    #[prost(sint64, tag = "2")]
    expires: i64,
}

impl Record for SizingLease {
    const NAME: &'static str = "sizing lease";
}

/// Runs `work` under the lease, or returns `None` if another holds it.
pub(super) async fn hold<T>(backend: &Backend, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    // A node that does not know the time can judge neither a lease nor which buckets are finished.
    backend.stamper.stamp()?;
    let key = keys::sizing_lease();
    let now = backend.env.now();
    let mine = SizingLease { holder: backend.env.random(), expires: now + micros(TERM) };
    // One that ends later than any could was taken by a clock that has since been put right.
    let take = |lease: &mut Option<SizingLease>| {
        *lease = lease
            .filter(|stored| (now..=mine.expires + micros(MARGIN)).contains(&stored.expires))
            .or(Some(mine));
        Ok(())
    };
    if backend.registers.update(&key, take).await?.0 != Some(mine) {
        return Ok(None);
    }
    let outcome = tokio::time::timeout(TERM - MARGIN, work).await.unwrap_or_else(|_| {
        let problem = format!("sampling took longer than its limit of {} s", (TERM - MARGIN).as_secs());
        Err(Error::new(ErrorKind::Unavailable, problem))
    });
    let release = |lease: &mut Option<SizingLease>| {
        *lease = lease.map(|stored| if stored == mine { SizingLease::default() } else { stored });
        Ok(())
    };
    if let Err(error) = flows::reserved(backend).run(backend.registers.update(&key, release)).await {
        tracing::warn!(%error, "could not release the sizing lease; it will expire");
    }
    outcome.map(Some)
}
