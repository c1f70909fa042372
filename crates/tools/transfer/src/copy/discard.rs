//! Removes what an unfinished copy has left in the target.

use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::Backend;
use unskew_store::Span;

use crate::copy::checkpoint::{Checkpoint, Stage};
use crate::copy::plan;

/// Discards the unfinished copies of these names, or with none all, and returns their names.
pub async fn discard(target: &Backend, names: &[String]) -> Result<Vec<String>> {
    let mut all = Checkpoint::list(&target.registers).await?;
    let catalogue = target.catalog().list().await?;
    all.retain(|copy| copy.stage() != Stage::Done && !copy.is_published_in(&catalogue));
    if let Some(name) = names.iter().find(|name| all.iter().all(|copy| copy.name() != *name)) {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("the target has no unfinished copy of {name:?}"),
        ));
    }
    all.retain(|copy| names.is_empty() || names.iter().any(|name| name == copy.name()));
    for copy in &all {
        remove(target, copy).await?;
    }
    Ok(all.iter().map(|copy| copy.name().into()).collect())
}

pub(super) async fn remove(target: &Backend, seen: &Checkpoint) -> Result<()> {
    let mut checkpoint = seen.clone();
    checkpoint.set_stage(Stage::Discarding);
    checkpoint.claim(target, Some(seen)).await?;
    // A run that is still alive may have its last write, or its publication, on the way.
    target.outlast_caches(1).await;
    if checkpoint.is_published_in(&target.catalog().list().await?) {
        let problem = format!("another copy of {:?} has finished meanwhile", checkpoint.name());
        return Err(Error::new(ErrorKind::FailedPrecondition, problem));
    }
    for copy in checkpoint.copies()? {
        for extent in plan::footprint(&target.registers, &copy).await? {
            match &extent.partition {
                Some(partition) => target.registers.discard(&target.stamper, partition, &Span::ALL).await?,
                None => target.store.drop_table(&extent.table).await?,
            }
        }
    }
    checkpoint.remove(target).await
}
