//! Finds the wide partitions of a namespace that seals, and has them packed into sealed blocks before the rest is copied.

use futures::TryStreamExt;
use unskew_base::Result;
use unskew_events::relocation::WideBuckets;
use unskew_store::Row;

use super::calls::StoreRetries;
use super::plan::Part;
use super::walk::Walker;

/// No store tells the size of a partition, so this reads every row of `part`.
pub(super) async fn pack(source: &Walker, part: &Part, wide: &WideBuckets<'_>) -> Result<()> {
    if !source.has_table(&part.from).await? {
        return Ok(());
    }
    let mut chunks = source.chunks(&part.from, None);
    let mut bytes = 0;
    while let Some(chunk) = chunks.try_next().await? {
        bytes += chunk.rows.iter().map(Row::size).sum::<usize>() as u64;
        let has_ended = chunk.cursor().unread_below.is_none();
        if has_ended && std::mem::take(&mut bytes) > wide.wide_bytes() && part.has_backfills(&chunk.partition)
        {
            let mut retries = StoreRetries::new(&source.env);
            while let Err(error) = Box::pin(wide.pack(&chunk.partition)).await {
                retries.after(error).await?;
            }
        }
    }
    Ok(())
}
