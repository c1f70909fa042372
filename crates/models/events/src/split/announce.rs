//! Enters the splits of a namespace that was copied from another store in this store's log.

use std::sync::Arc;

use unskew_base::{Error, Result};
use unskew_catalog::Backend;
use unskew_store::Span;

use super::registry::Split;
use super::view::View;
use crate::keys;
use crate::layout::{Bucket, SizeClass};
use crate::namespace::Namespace;

const PAGE: usize = 100;

/// Logs every bucket that has a generation, and waits until every valid view shows it.
pub(crate) async fn announce_all(backend: &Backend, namespace: Arc<Namespace>) -> Result<()> {
    let view = View::open(backend.clone()).await?;
    let mut announced = false;
    for lane in 0..keys::REGISTRY_LANES {
        let mut unread = Some(Span::ALL);
        while let Some(span) = unread {
            let page =
                backend.registers.list::<Split>(keys::registry(namespace.id, lane), span, PAGE).await?;
            unread = page.last().map(|(last, _)| Span { start: last.successor(), ..Span::ALL });
            for (position, split) in page.iter().filter(|(_, split)| split.generation > 0) {
                let bucket = Bucket {
                    namespace: namespace.clone(),
                    series: str::from_utf8(&position.id).map_err(Error::damaged)?.into(),
                    start: position.time,
                    end: split.bucket_end,
                    group: split.group,
                    // The log knows a bucket by its namespace, series and start alone.
                    lanes: 1,
                    class: SizeClass::default(),
                };
                view.announce(&bucket, false).await?;
                announced = true;
            }
        }
    }
    if announced {
        backend.outlast_caches(2).await;
    }
    Ok(())
}
