//! The everyday calls on records, where absence is `None` and not an error.

use bytes::Bytes;
use futures::future::OptionFuture;
use tonic::Code;
use unskew_proto::v1;
pub use unskew_proto::v1::GetRecordResponse as Versioned;

use crate::{Client, Result};

/// The name of a record. The group may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordKey<'a> {
    pub namespace: &'a str,
    pub group: &'a str,
    pub key: &'a str,
}

impl RecordKey<'_> {
    fn owned(self) -> [String; 3] {
        [self.namespace, self.group, self.key].map(String::from)
    }
}

/// What must be so for a write to happen. If it is not, the code is `FailedPrecondition`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    None,
    Absent,
    Version(u64),
}

impl Client {
    /// Reads through the cache. A namespace that does not exist is an error.
    pub async fn get_record(&self, key: RecordKey<'_>) -> Result<Option<Versioned>> {
        let gathered = self.sharing.as_ref().and_then(|sharing| sharing.get_record(self, key));
        // What may have failed for another key's sake is tried alone, so that each caller gets its own error.
        match OptionFuture::from(gathered).await {
            Some(Ok(found)) => found,
            _ => self.fetch_record(key, false).await,
        }
    }

    /// Reads the store, whatever is cached, and settles a write whose outcome is unknown.
    pub async fn get_record_consistent(&self, key: RecordKey<'_>) -> Result<Option<Versioned>> {
        self.fetch_record(key, true).await
    }

    pub(crate) async fn fetch_record(
        &self,
        key: RecordKey<'_>,
        consistent: bool,
    ) -> Result<Option<Versioned>> {
        let [namespace, group, key] = key.owned();
        match self.records().get(v1::GetRecordRequest { namespace, group, key, consistent }).await {
            Ok(found) => Ok(Some(found.into_inner())),
            Err(status) if is_missing_record(&status) => Ok(None),
            Err(status) => Err(status.into()),
        }
    }

    /// Returns the new version.
    pub async fn put_record(
        &self,
        key: RecordKey<'_>,
        value: impl Into<Bytes>,
        condition: Condition,
    ) -> Result<u64> {
        let [namespace, group, key] = key.owned();
        let if_absent = condition == Condition::Absent;
        let if_version = if let Condition::Version(version) = condition { Some(version) } else { None };
        let request =
            v1::PutRecordRequest { namespace, group, key, value: value.into(), if_version, if_absent };
        Ok(self.records().put(request).await?.into_inner().version)
    }

    /// Tells whether there was a record.
    pub async fn delete_record(&self, key: RecordKey<'_>, if_version: Option<u64>) -> Result<bool> {
        let [namespace, group, key] = key.owned();
        Ok(self
            .records()
            .delete(v1::DeleteRecordRequest { namespace, group, key, if_version })
            .await?
            .into_inner()
            .deleted)
    }
}

/// A missing namespace has the same code as a missing record, and servers tell them apart in the message alone.
fn is_missing_record(status: &tonic::Status) -> bool {
    status.code() == Code::NotFound && status.message().starts_with("record ")
}
