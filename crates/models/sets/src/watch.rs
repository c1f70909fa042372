//! Telling later whether a key has changed. Nobody is told of changes: the key is compared with what it was.

use std::sync::Arc;

use unskew_base::Result;
use unskew_cluster::{Key, KeyKind};
use unskew_records::MarkerPin;

use crate::{Namespace, SetKey, View};

/// A key as it was.
pub struct Watch {
    /// The id of its namespace, if that existed.
    namespace: Option<i64>,
    version: u64,
    existed: bool,
    pin: MarkerPin,
}

impl View<'_> {
    /// `found` is the namespace called `namespace`, if that exists.
    pub async fn watch(&self, namespace: &str, found: Option<&Arc<Namespace>>, name: &[u8]) -> Result<Watch> {
        let pin = self.node.records.pin_marker(Key::new(KeyKind::Record, namespace, "", name)?);
        let Some(found) = found else {
            return Ok(Watch { namespace: None, version: 0, existed: false, pin });
        };
        let slot = self.stored(&SetKey::new(found, name)?).await?;
        Ok(Watch {
            namespace: Some(found.id),
            version: slot.version(),
            existed: slot.live(self.now()).is_some(),
            pin,
        })
    }

    /// Whether the key has surely neither changed nor expired. It goes by what is stored, not by a transaction's changes.
    pub async fn is_unchanged(
        &self,
        found: Option<&Arc<Namespace>>,
        name: &[u8],
        watch: &Watch,
    ) -> Result<bool> {
        // The markers of a deleted namespace are gone with it.
        if watch.namespace.is_some_and(|id| found.is_none_or(|found| found.id != id)) {
            return Ok(false);
        }
        let Some(found) = found else { return Ok(true) };
        let slot = self.stored(&SetKey::new(found, name)?).await?;
        // A deleted key loses its version with its marker.
        let is_same_version = match slot.version() {
            0 => watch.pin.holds_at(self.node.backend.env.instant()),
            version => version == watch.version,
        };
        Ok(is_same_version && slot.live(self.now()).is_some() == watch.existed)
    }
}
