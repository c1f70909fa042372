//! What each table takes on disk.
//!
//! The tables share their files. So each one's keys and values are added up, and it is given that share of the files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::disk::{self, Disk, Space};
use super::{Embedded, READ_COST, closed, layout};
use crate::{DiskUsage, Result, StoreError};

/// So many keys take one turn at the gate.
const CHUNK_KEYS: usize = 50_000;
const METHOD: &str = "each table's share of the engine's files, by the size of its keys and values; the total \
                      also has the journal, and deleted data until it is compacted";

pub async fn measure(store: &Embedded) -> Result<DiskUsage> {
    let mut tables = BTreeMap::new();
    for space in Space::ALL {
        let mut sizes = Vec::new();
        for (name, id) in store.tables.all() {
            sizes.push((name, size_of_prefix(store, space, &id.to_be_bytes()).await?));
        }
        let held = move |disk: &Disk| Ok(disk.space(space).disk_space() + disk.database.write_buffer_size());
        let all: u64 = sizes.iter().map(|(_, bytes)| bytes).sum();
        let scale = (on_disk(store, held).await? as f64 / all as f64).min(1.0);
        for (name, bytes) in sizes {
            *tables.entry(name).or_default() += (bytes as f64 * scale) as u64;
        }
    }
    let total = on_disk(store, |disk| Ok(size_of_files(&disk.folder))).await?;
    Ok(DiskUsage { total: total.max(tables.values().sum()), tables, method: METHOD.into() })
}

/// A file may go while it is looked at. The journal is sparse, so blocks count and not lengths.
pub fn size_of_files(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(about) if about.is_dir() => size_of_files(&entry.path()),
        about => about.map_or(0, |about| about.blocks() * 512),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

async fn size_of_prefix(store: &Embedded, space: Space, prefix: &[u8]) -> Result<u64> {
    let mut total = 0;
    let mut unread = Some(prefix.to_vec());
    while let Some(start) = unread {
        let range = start..layout::prefix_end(prefix);
        let chunk = move |disk: &Disk| {
            let mut bytes = 0;
            for (index, entry) in disk.space(space).range(range).enumerate() {
                if index == CHUNK_KEYS {
                    return Ok((bytes, Some(entry.key()?.to_vec())));
                }
                bytes += match space {
                    // This fetches no blob. Its key is too small to count.
                    Space::Blobs => u64::from(entry.size()?),
                    _ => entry.into_inner().map(|(key, value)| (key.len() + value.len()) as u64)?,
                };
            }
            Ok((bytes, None))
        };
        let bytes;
        (bytes, unread) = on_disk(store, chunk).await?;
        total += bytes;
    }
    Ok(total)
}

async fn on_disk<T: Send + 'static>(
    store: &Embedded,
    work: impl FnOnce(&Disk) -> fjall::Result<T> + Send + 'static,
) -> Result<T> {
    let _permit = store.permit(READ_COST).await?;
    let disk = Arc::clone(&store.disk).read_owned().await;
    let done = spawn_blocking(move || {
        work(disk.as_ref().ok_or_else(closed)?)
            .map_err(|error| StoreError::Unavailable(disk::describe(&error)))
    });
    done.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
}
