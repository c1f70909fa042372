//! A folder whose first start was cut short, by a kill or a full disk.
//!
//! fjall creates `lock`, an empty `keyspaces`, the journal and then `version`, and only after that any keyspace. It can
//! neither create nor recover a folder that has the journal and no whole `version`.

use std::fs::{self, File};
use std::io::{ErrorKind, Result};
use std::path::Path;

const VERSION_BYTES: u64 = 4;

/// Removes those two files, where there is no keyspace and so has never been any data.
pub fn undo_unfinished_creation(folder: &Path) -> Result<()> {
    if !is_unfinished(folder) {
        return Ok(());
    }
    // Another process may be creating it now, or may have finished meanwhile.
    let lock = File::open(folder.join("lock"))?;
    if lock.try_lock().is_err() || !is_unfinished(folder) {
        return Ok(());
    }
    ["version", "0.jnl"].into_iter().try_for_each(|name| match fs::remove_file(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}

fn is_unfinished(folder: &Path) -> bool {
    let has_no_keyspace = fs::read_dir(folder.join("keyspaces")).is_ok_and(|mut all| all.next().is_none());
    let has_version = fs::metadata(folder.join("version")).is_ok_and(|file| file.len() >= VERSION_BYTES);
    has_no_keyspace && !has_version && folder.join("lock").exists()
}
