//! The name of a series, a record or a set, in one allocation.

use std::fmt;

use bytes::{BufMut, Bytes};
use unskew_base::gate::{Class, Flow};
use unskew_base::{Error, Result};

const HEAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Series = 1,
    Record = 2,
    Set = 3,
}

/// The kind, the lengths of the namespace (one byte) and of the group (two), and then namespace, group and name.
/// Peers send these bytes to each other, and the list of hot keys stores them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Bytes);

impl Key {
    pub const MAX_BYTES: usize = 1_024;

    pub fn new(kind: KeyKind, namespace: &str, group: &str, name: &[u8]) -> Result<Self> {
        Error::at_most("namespace", namespace.len(), u8::MAX.into(), "bytes")?;
        Error::at_most("group", group.len(), Self::MAX_BYTES, "bytes")?;
        Error::at_most("key", name.len(), Self::MAX_BYTES, "bytes")?;
        let mut bytes = Vec::with_capacity(HEAD + namespace.len() + group.len() + name.len());
        bytes.extend([kind as u8, namespace.len() as u8]);
        bytes.put_u16(group.len() as u16);
        [namespace.as_bytes(), group.as_bytes(), name].iter().for_each(|part| bytes.put_slice(part));
        Ok(Self(bytes.into()))
    }

    /// Reads what [`Self::bytes`] gave. `None` if it is anything else.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&[kind, namespace, high, low], rest) = bytes.split_first_chunk()?;
        let kind = [KeyKind::Series, KeyKind::Record, KeyKind::Set]
            .into_iter()
            .find(|known| *known as u8 == kind)?;
        let (namespace, rest) = rest.split_at_checked(namespace.into())?;
        let (group, name) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        Self::new(kind, str::from_utf8(namespace).ok()?, str::from_utf8(group).ok()?, name).ok()
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn kind(&self) -> KeyKind {
        match self.0[0] {
            1 => KeyKind::Series,
            2 => KeyKind::Record,
            _ => KeyKind::Set,
        }
    }

    /// The same name, for another kind.
    pub fn as_kind(&self, kind: KeyKind) -> Self {
        Self([&[kind as u8], &self.0[1..]].concat().into())
    }

    fn parts(&self) -> [&[u8]; 3] {
        let (namespace, rest) = self.0[HEAD..].split_at(self.0[1].into());
        let (group, name) = rest.split_at(u16::from_be_bytes([self.0[2], self.0[3]]).into());
        [namespace, group, name]
    }

    pub fn namespace(&self) -> &str {
        str::from_utf8(self.parts()[0]).unwrap_or_default()
    }

    /// Empty for all but a record in a group.
    pub fn group(&self) -> &str {
        str::from_utf8(self.parts()[1]).unwrap_or_default()
    }

    pub fn name(&self) -> &[u8] {
        self.parts()[2]
    }

    /// What its owners are chosen by: the group where there is one, and otherwise the name.
    pub fn route(&self) -> u64 {
        let [namespace, group, name] = self.parts();
        unskew_rendezvous::key_hash(namespace, if group.is_empty() { name } else { group })
    }

    /// For work on this key that is part of no request.
    pub fn flow(&self, class: Class) -> Flow<'_> {
        Flow { class, namespace: self.namespace(), key: self.route() }
    }
}

/// The route of a series, a set or a group of records.
pub fn route(namespace: &str, name: &str) -> u64 {
    unskew_rendezvous::key_hash(namespace.as_bytes(), name.as_bytes())
}

impl fmt::Debug for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} {:?}", self.kind(), self.parts().map(String::from_utf8_lossy))
    }
}
