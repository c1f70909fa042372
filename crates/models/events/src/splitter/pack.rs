//! Stores a range as a sealed block that never had rows in this store, for imports and copies.

use bytes::Bytes;
use unskew_base::Result;
use unskew_catalog::Backend;
use unskew_store::Reach;

use super::copy::summarise;
use super::cut::Planned;
use super::validate::mismatch;
use crate::layout::Bucket;
use crate::namespace::Strategy;
use crate::split::{Destination, Range, copier_for, stored_rows};

/// The block is read back in every data centre, and compared with the checksum of its rows.
pub(crate) async fn pack_sealed(
    backend: &Backend,
    bucket: &Bucket,
    destination: Destination,
    Planned { range, rows }: Planned,
    backfills: Bytes,
) -> Result<Range> {
    if rows.is_empty() {
        return Ok(Range { copied: true, ..range });
    }
    let (summary, rows) = summarise(&backend.env, rows).await?;
    let piece = copier_for(Strategy::Blocks).write(backend, bucket, destination, rows).await?;
    let range = Range { copied: true, sealed: true, piece: Some(piece), summary, backfills, ..range };
    match stored_rows(backend, bucket, Strategy::Blocks, &range, Reach::Everywhere).await? {
        Ok(_) => Ok(range),
        Err(_) => Err(mismatch(&range)),
    }
}
