//! Makes a folder ready for fjall: private, and rid of what a kill or a full disk left half done.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Mode;
use rustix::process::umask;

use super::journal::{self, SyncPoint};

const VERSION_BYTES: u64 = 4;
const GROUP_AND_OTHERS: u32 = 0o077;
const OTHERS: u32 = 0o007;
const STICKY: u32 = 0o1000;
/// A process that was just killed may hold the lock a moment longer.
const LOCK_PAUSES: [Duration; 2] = [Duration::from_millis(100); 2];

/// Returns where the journal ends.
pub fn prepare(folder: &Path) -> fjall::Result<SyncPoint> {
    // fjall makes files for as long as it runs, and takes no mode for them.
    umask(umask(Mode::RWXG | Mode::RWXO) | Mode::RWXG | Mode::RWXO);
    fs::create_dir_all(folder)?;
    make_private(folder)?;
    let lock = match File::open(folder.join("lock")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(SyncPoint::default()),
        lock => lock?,
    };
    take(&lock)?;
    let end = undo_unfinished_creation(folder).and_then(|()| journal::recover(folder));
    lock.unlock()?;
    Ok(end?)
}

fn take(lock: &File) -> fjall::Result<()> {
    let mut pauses = LOCK_PAUSES.into_iter();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(pauses.next().ok_or(fjall::Error::Locked)?),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

/// Closes the store's files to all but their owner, and the folder too unless it serves others as well.
fn make_private(folder: &Path) -> Result<()> {
    let mut is_shared = fs::metadata(folder)?.permissions().mode() & STICKY != 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_name().to_str() {
            Some("lock" | "version" | "keyspaces" | journal::SYNCED_FILE) => close_tree(&entry.path())?,
            Some(name) if journal::number(name).is_some() => close_tree(&entry.path())?,
            Some("lost+found") => {}
            _ => is_shared = true,
        }
    }
    // A mounted volume often belongs to someone else. What it holds is closed all the same.
    if !is_shared && let Err(error) = close(folder) {
        tracing::debug!(%error, "the folder itself stays open");
    }
    Ok(())
}

fn close_tree(path: &Path) -> Result<()> {
    let closed = close(path).and_then(|()| match path.is_dir() {
        true => fs::read_dir(path)?.try_for_each(|entry| close_tree(&entry?.path())),
        false => Ok(()),
    });
    match closed {
        // The process that has the folder, if one does, removes files as it compacts.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        closed => closed,
    }
}

fn close(path: &Path) -> Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    match fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHERS)) {
        // Its owner shares it with a group, which this process is in.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && mode & OTHERS == 0 => Ok(()),
        Err(error) => {
            let path = path.display();
            let problem =
                format!("{path} is open to other users ({error}); its owner must run `chmod -R o= {path}`");
            Err(Error::new(error.kind(), problem))
        }
        Ok(()) => Ok(()),
    }
}

/// fjall creates `lock`, an empty `keyspaces`, the journal and then `version`, and only after that any keyspace. It can
/// neither create nor recover a folder that has the journal and no whole `version`. This removes those two files, where
/// there is no keyspace and so has never been any data.
fn undo_unfinished_creation(folder: &Path) -> Result<()> {
    let has_no_keyspace = fs::read_dir(folder.join("keyspaces")).is_ok_and(|mut all| all.next().is_none());
    let has_version = fs::metadata(folder.join("version")).is_ok_and(|file| file.len() >= VERSION_BYTES);
    if has_version || !has_no_keyspace {
        return Ok(());
    }
    ["version", "0.jnl"].into_iter().try_for_each(|name| match fs::remove_file(folder.join(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}
