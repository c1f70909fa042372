//! Keeping older nodes from a namespace.
//!
//! A node refuses a catalogue record of a later format, and reads the record again before its copy is [`VALIDITY`] old.
//! So a namespace is fenced in two steps: its record is rewritten in the later format, and once the copies have run out
//! that is noted in it. Whoever meets a record that lacks a step takes it. That also covers a namespace which an older
//! node creates after the store has moved: it is that node's alone until it is fenced.
//!
//! [`VALIDITY`]: crate::VALIDITY

use bytes::Bytes;
use prost::Message;
use unskew_base::Result;
use unskew_base::format::Record;

use crate::catalog::key;
use crate::{Catalog, NamespaceEntry, STORE_VERSION_1};

/// What a namespace's register holds. While every node may use it, that is the bare [`NamespaceEntry`], in format 1.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct FencedEntry {
    #[prost(message, required, tag = "1")]
    pub entry: NamespaceEntry,
    /// The store version that a node must know to read the record.
    #[prost(uint32, tag = "2")]
    readers: u32,
    /// The store version that every node knows which still has a copy of it.
    #[prost(uint32, tag = "3")]
    users: u32,
}

impl FencedEntry {
    pub fn new(entry: NamespaceEntry, version: u32) -> Self {
        Self { entry, readers: version, users: version }
    }

    pub fn is_fenced(&self, version: u32) -> bool {
        self.users >= version
    }
}

impl Record for FencedEntry {
    const NAME: &'static str = NamespaceEntry::NAME;
    const VERSION: u8 = 2;

    fn to_bytes(&self) -> Bytes {
        if self.readers == STORE_VERSION_1 {
            self.entry.to_bytes()
        } else {
            unskew_base::format::encode(self)
        }
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.first() == Some(&NamespaceEntry::VERSION) {
            return Ok(Self::new(NamespaceEntry::from_bytes(bytes)?, STORE_VERSION_1));
        }
        unskew_base::format::decode(bytes)
    }
}

impl Catalog {
    /// Returns when no node that knows less than `version` can use these namespaces.
    pub(crate) async fn fence(&self, entries: &[&NamespaceEntry], version: u32) -> Result<()> {
        for entry in entries {
            self.rewrite(entry, |fenced| fenced.readers = fenced.readers.max(version)).await?;
        }
        // The second period is for the requests that began in the first.
        self.registers.outlast_caches(2).await;
        for entry in entries {
            self.rewrite(entry, |fenced| fenced.users = fenced.users.max(version)).await?;
        }
        Ok(())
    }

    async fn rewrite(&self, entry: &NamespaceEntry, change: impl Fn(&mut FencedEntry)) -> Result<()> {
        let rewrite = |found: &mut Option<FencedEntry>| {
            found.iter_mut().filter(|fenced| fenced.entry.id == entry.id).for_each(&change);
            Ok(())
        };
        self.registers.update(&key("name", &entry.name)?, rewrite).await.map(drop)
    }
}
