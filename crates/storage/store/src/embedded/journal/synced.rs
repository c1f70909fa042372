//! The file `synced`, which says how far the journal is known to have reached the disk.
//!
//! It holds a version (1 byte), a [`SyncPoint`] (twice 8) and the XXH3 of those (8), big-endian. Each write to the
//! journal first moves it to the end of the write before, and a clean stop moves it to the end. It is a lower bound,
//! which a loss of power only makes lower, so it costs no sync of its own.

use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

pub const FILE: &str = "synced";
const VERSION: u8 = 1;

/// While `journal` is the newest, it holds a batch whose sequence number is at least `next_seqno - 1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncPoint {
    pub journal: u64,
    pub next_seqno: u64,
}

impl SyncPoint {
    fn encode(self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        bytes.extend(self.journal.to_be_bytes());
        bytes.extend(self.next_seqno.to_be_bytes());
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        bytes
    }
}

/// `None` where the file is missing or damaged.
pub fn load(folder: &Path) -> Result<Option<SyncPoint>> {
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let checked = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body).to_be_bytes() == **sum);
    let Some((&version, numbers)) = checked.and_then(|(body, _)| body.split_first()) else { return Ok(None) };
    match numbers.as_chunks() {
        (&[journal, next_seqno], []) if version == VERSION => Ok(Some(SyncPoint {
            journal: u64::from_be_bytes(journal),
            next_seqno: u64::from_be_bytes(next_seqno),
        })),
        _ => Err(Error::other(format!(
            "its file `{FILE}` has format version {version}, and this unskew reads version {VERSION}"
        ))),
    }
}

/// Keeps the file up to date.
pub struct Synced {
    folder: PathBuf,
    /// `None` where a full disk had no room for it. The store can then still be read.
    file: Option<File>,
    /// The newest journal, or for a moment the one before.
    journal: u64,
    written: SyncPoint,
    /// A point that is synced, and not yet in the file.
    unsaved: Option<SyncPoint>,
}

impl Synced {
    /// `end` is where the journal ends, all of it synced.
    pub fn new(folder: &Path, end: SyncPoint) -> Self {
        let file = File::options().write(true).create(true).truncate(false).open(folder.join(FILE));
        let file =
            file.inspect_err(|error| tracing::warn!(%error, "the file `{FILE}` cannot be written")).ok();
        let mut synced =
            Self { folder: folder.into(), file, journal: end.journal, written: end, unsaved: Some(end) };
        synced.save();
        synced
    }

    /// A batch is about to be written, and gets this sequence number or a higher one.
    pub fn note_write(&mut self, seqno: u64) {
        self.save();
        self.written = SyncPoint { journal: self.journal, next_seqno: seqno + 1 };
    }

    pub fn note_sync(&mut self) {
        self.unsaved = Some(self.written);
    }

    fn save(&mut self) {
        let Some(point) = self.unsaved.take() else { return };
        if let Some(Err(error)) = self.file.as_ref().map(|file| file.write_all_at(&point.encode(), 0)) {
            tracing::debug!(%error, "the file `{FILE}` stays behind");
        }
        while super::path(&self.folder, self.journal + 1).exists() {
            self.journal += 1;
        }
    }
}

impl Drop for Synced {
    fn drop(&mut self) {
        self.save();
    }
}
