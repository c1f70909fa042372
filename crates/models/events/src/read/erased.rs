//! Keeps the name of a deleted series out of every answer.
//!
//! The directory, the registry of splits and the histograms keep a name until retention removes it, and other nodes
//! count its reads. None of them could be emptied in one step with the delete, so whoever shows a name asks here.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::Result;

use super::series::has_live_event;
use crate::node::Node;
use crate::{Namespace, write};

const CONCURRENT_CHECKS: usize = 16;

/// Whether the series, or a range of it, was deleted, and it has no event left. For most series that is one query.
pub(crate) async fn is_erased(
    node: &Arc<Node>,
    namespace: &Arc<Namespace>,
    series: &Arc<str>,
) -> Result<bool> {
    Ok(write::has_marker(&node.backend, namespace, series).await?
        && !Box::pin(has_live_event(node, namespace, series)).await?)
}

/// Those of `names` that are erased.
pub(crate) async fn erased_among(
    node: &Arc<Node>,
    namespace: &Arc<Namespace>,
    names: BTreeSet<Arc<str>>,
) -> Result<BTreeSet<Arc<str>>> {
    let check =
        |series| async move { Result::<_>::Ok(is_erased(node, namespace, &series).await?.then_some(series)) };
    let checks: Vec<_> = names.into_iter().map(check).collect();
    let erased: Vec<_> = stream::iter(checks).buffered(CONCURRENT_CHECKS).try_collect().await?;
    Ok(erased.into_iter().flatten().collect())
}
