//! Enters the splits of a namespace that was copied from another store in this store's log.

use std::sync::Arc;

use unskew_base::Result;
use unskew_catalog::Backend;

use super::registry::Walk;
use super::view::View;
use crate::config::Config;
use crate::layout::{Bucket, SizeClass};
use crate::namespace::Namespace;

/// Logs every bucket that has a generation, and waits until every valid view shows it.
pub(crate) async fn announce_all(backend: &Backend, namespace: Arc<Namespace>) -> Result<()> {
    let view = View::open(backend.clone(), Config::default().safeguards()).await?;
    let mut announced = false;
    let mut registered = Walk::new(backend, &namespace);
    while let Some((series, start, split)) = registered.next().await? {
        if split.generation == 0 {
            continue;
        }
        let bucket = Bucket {
            namespace: namespace.clone(),
            series,
            start,
            end: split.bucket_end,
            group: split.group,
            // The log knows a bucket by its namespace, series and start alone.
            lanes: 1,
            class: SizeClass::default(),
            row_epoch: 0,
        };
        view.announce(&bucket, false).await?;
        announced = true;
    }
    if announced {
        backend.outlast_caches(2).await;
    }
    Ok(())
}
