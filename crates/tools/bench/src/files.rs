//! The files of a store on this machine.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{Advice, fadvise};

pub fn size(path: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    each(path, &mut |file| file.metadata().map(|about| bytes += about.len()))?;
    Ok(bytes)
}

/// What a process has mapped stays.
pub fn drop_from_page_cache(path: &Path) -> io::Result<()> {
    each(path, &mut |file| {
        file.sync_data()?;
        Ok(fadvise(file, 0, None, Advice::DontNeed)?)
    })
}

fn each(path: &Path, visit: &mut impl FnMut(&File) -> io::Result<()>) -> io::Result<()> {
    let outcome = match path.is_dir() {
        true => {
            path.read_dir().and_then(|mut entries| entries.try_for_each(|entry| each(&entry?.path(), visit)))
        }
        false => File::open(path).and_then(|file| visit(&file)),
    };
    // A compaction may have removed it.
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
