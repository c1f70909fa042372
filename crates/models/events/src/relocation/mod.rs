//! What a copy between stores must know of an events namespace: where its rows lie, and how they change on the way.
//!
//! A table's name is never used twice, and a namespace may be copied to one store again after it was deleted there.
//! So a copy has ids of its own: those of the original, each XORed with a `salt`.

mod wide;

use bytes::Bytes;
use unskew_base::Result;
use unskew_base::format::Record;
use unskew_catalog::{Backend, Definition, Key, NamespaceEntry, Registers};
use unskew_store::{Partition, Span, Stamp, Table};

pub use self::wide::{Packed, WideBuckets};
use crate::layout::Slice;
use crate::namespace::{Body, Namespace};
use crate::split::Split;
use crate::{keys, layout, sizing, split};

/// What a [`Location`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Events,
    Directory,
    Copies,
    Slices,
    Registry,
    Tuner,
}

/// A table of the namespace's own, or its partition of the shared registers.
#[derive(Clone, Debug)]
pub struct Location {
    pub role: Role,
    pub table: Table,
    pub partition: Option<Partition>,
    /// Whether its table is sure to exist. The others are created when they are first needed.
    pub exists: bool,
}

/// All that the namespace stores, but for expired tables and what [`settle`] brings. A copy's are in the same order.
pub async fn locations(registers: &Registers, entry: &NamespaceEntry) -> Result<Vec<Location>> {
    let Namespace { name, id, groups, directory, .. } = Namespace::parse(entry)?;
    let slices = registers.list::<Slice>(keys::slices(id), Span::ALL, usize::MAX).await?;
    let own = |role, table, exists| Location { role, table, partition: None, exists };
    let shared = |role, at| Location { role, table: Registers::table(), partition: Some(at), exists: true };
    let mut all = vec![
        shared(Role::Slices, keys::slices(id)),
        shared(Role::Tuner, keys::tuner(id).partition),
        own(Role::Directory, directory, !slices.is_empty()),
    ];
    all.extend((0..keys::REGISTRY_LANES).map(|lane| shared(Role::Registry, keys::registry(id, lane))));
    for group in groups.iter().filter(|group| group.drop_after.is_none()) {
        let has_slices = slices.iter().any(|(_, slice)| slice.group == group.id);
        all.push(own(Role::Events, keys::events_table(&name, group.id), has_slices));
        all.push(own(Role::Copies, keys::splits_table(&name, group.id), false));
    }
    Ok(all)
}

/// Where a target keeps the checkpoint of its copy of a namespace. It stays, and tells that the namespace is a copy.
pub fn checkpoint_key(name: &str) -> Key {
    keys::copy_checkpoint(name)
}

/// The body of the copy's catalogue entry.
pub fn body(entry: &NamespaceEntry, salt: i64) -> Result<Bytes> {
    let mut body = Body::of(entry)?;
    body.groups.iter_mut().for_each(|group| group.id ^= salt);
    Ok(body.to_bytes())
}

impl Role {
    /// Whether the rows of this partition may be backfills, which a later backfill replaces.
    pub fn has_backfills(self, partition: &Partition) -> bool {
        self == Self::Events && partition.lane >= 0
    }

    /// A value as the copy holds it, and its stamp where that is not a time.
    pub fn carry(self, salt: i64, partition: &Partition, value: Bytes) -> Result<(Bytes, Option<Stamp>)> {
        Ok(match self {
            Self::Directory if *partition == keys::directory(&partition.key) => {
                let (value, stamp) = layout::relocate_entry(&value, salt)?;
                (value, Some(stamp))
            }
            Self::Slices => {
                let slice = Slice::from_bytes(&value)?;
                (Slice { group: slice.group ^ salt, ..slice }.to_bytes(), None)
            }
            Self::Registry => {
                let split = Split::from_bytes(&value)?;
                (Split { group: split.group ^ salt, ..split }.to_bytes(), None)
            }
            Self::Copies => (value, Some(split::WRITTEN)),
            Self::Events | Self::Directory | Self::Tuner => (value, None),
        })
    }
}

/// Makes the copy's splits known to every node of its store. It must end before the copy is published: a writer that
/// does not know of a split leaves no amendment.
pub async fn announce(target: &Backend, copy: &NamespaceEntry) -> Result<()> {
    split::announce_all(target, Namespace::parse(copy)?.into()).await
}

/// Brings the waiting requests for splits, and the histograms. It comes after the copy is published, because workers
/// drop the requests of a namespace that they cannot find. It may be repeated.
pub async fn settle(
    source: &Backend,
    original: &NamespaceEntry,
    target: &Backend,
    copy: &NamespaceEntry,
) -> Result<()> {
    let original = Namespace::parse(original)?;
    let copy = Namespace::parse(copy)?;
    split::copy_requests(source, &original, target, &copy).await?;
    sizing::copy_histograms(source, &original, target, &copy).await
}
