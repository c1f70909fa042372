//! Keeps deleted series out of the list of hot keys. Every node goes on counting them for a while.

use futures::future::try_join_all;
use unskew_base::{ErrorKind, Result};
use unskew_cluster::{HotKey, Key, KeyKind};

use crate::node::LocalNode;

const CONCURRENT_CHECKS: usize = 20;

/// The first `limit` of `keys` that name no deleted series.
pub(super) async fn without_erased<'a>(
    node: &LocalNode,
    keys: Vec<&'a HotKey>,
    limit: usize,
) -> Result<Vec<&'a HotKey>> {
    let mut shown = Vec::new();
    for some in keys.chunks(CONCURRENT_CHECKS) {
        if shown.len() >= limit {
            break;
        }
        let erased = try_join_all(some.iter().map(|hot| is_erased(node, &hot.key))).await?;
        shown.extend(some.iter().zip(erased).filter(|(_, erased)| !erased).map(|(hot, _)| *hot));
    }
    shown.truncate(limit);
    Ok(shown)
}

async fn is_erased(node: &LocalNode, key: &Key) -> Result<bool> {
    if key.kind() != KeyKind::Series {
        return Ok(false);
    }
    match node.events.is_erased(key.namespace(), &String::from_utf8_lossy(key.name())).await {
        // It went with its namespace.
        Err(error) if error.kind == ErrorKind::NotFound => Ok(true),
        // A read that was refused is counted too.
        Err(error) if matches!(error.kind, ErrorKind::InvalidArgument | ErrorKind::FailedPrecondition) => {
            Ok(false)
        }
        outcome => outcome,
    }
}
