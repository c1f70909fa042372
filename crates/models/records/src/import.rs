//! Storing records at the versions that they had in another namespace.
//!
//! A later write takes a version above the imported one, whatever the clock says, so versions still only grow.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_base::{Error, ErrorKind, Result};
use unskew_cluster::Key;

use crate::stored::Stored;
use crate::write::Action;
use crate::{Content, MAX_VALUE_BYTES, Records, Slot};

const RECORDS: usize = 100_000;
const RECORDS_AT_ONCE: usize = 32;
/// It leaves room for every later write.
const MAX_VERSION: u64 = 1 << 62;

#[derive(Clone, Debug)]
pub struct Imported {
    pub value: Bytes,
    pub version: u64,
    /// In milliseconds since 1970. Only a key of a sets namespace has one.
    pub expires: Option<i64>,
}

impl Imported {
    fn check(&self) -> Result<()> {
        Error::at_most("value", self.value.len(), MAX_VALUE_BYTES, "bytes")?;
        if !(1..=MAX_VERSION).contains(&self.version) {
            return Err(Error::invalid("version", format!("must be from 1 to {MAX_VERSION}")));
        }
        Ok(())
    }

    pub(crate) fn apply(&self, slot: &mut Slot, now: i64) -> Result<u64> {
        let version = self.version;
        let problem = match slot.found(now)? {
            Some(held) if held.version > version => {
                format!("it is at version {}, and cannot go back to {version}", held.version)
            }
            Some(held) if held.version == version && held.value != self.value => {
                format!("it has another value at version {version}")
            }
            _ => {
                let content = Some(Content::Value(self.value.clone()));
                slot.stored = Stored { version, content, expires: self.expires, intent: None };
                return Ok(version);
            }
        };
        Err(Error::new(ErrorKind::FailedPrecondition, problem))
    }
}

impl Records {
    /// It is not atomic, but stores nothing if a record is invalid.
    pub async fn import(&self, records: Vec<(Key, Imported)>) -> Result<()> {
        Error::at_most("records", records.len(), RECORDS, "records")?;
        for (key, imported) in &records {
            imported.check().map_err(|error| naming(key, error))?;
        }
        let import = |(key, imported): (Key, Imported)| async move {
            match self.change(key.clone(), Action::Import(imported)).await {
                Ok(_) => Ok(()),
                Err(error) if error.kind == ErrorKind::FailedPrecondition => Err(naming(&key, error)),
                Err(error) => Err(error.uncertain()),
            }
        };
        stream::iter(records).map(import).buffer_unordered(RECORDS_AT_ONCE).try_collect().await
    }
}

fn naming(key: &Key, error: Error) -> Error {
    let name = String::from_utf8_lossy(key.name());
    let group = if key.group().is_empty() { String::new() } else { format!(" of group {:?}", key.group()) };
    Error::new(error.kind, format!("record {name:?}{group}: {error}"))
}
