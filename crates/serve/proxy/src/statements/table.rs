//! A table's primary key, and one partition of it.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use unskew_base::{Error, Result};
use unskew_cql::Type;

use super::TableId;
use crate::wire::{Cursor, Put};

#[derive(Debug, PartialEq, Eq)]
pub struct Table {
    pub id: TableId,
    /// The columns of the partition key, in their order.
    pub key: Vec<Column>,
    /// In their order.
    pub clustering: Vec<Column>,
    /// The names of the static columns.
    pub statics: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    /// Only a clustering column can be.
    pub is_descending: bool,
}

/// It is not `Debug`, so that a key is logged only on purpose.
#[derive(Clone)]
pub struct Partition {
    table: Arc<Table>,
    /// A `[bytes]` for each column.
    key: Box<[u8]>,
    hash: u64,
}

impl Partition {
    /// Of one encoded value for each column of the key.
    pub fn new<'a>(table: &Arc<Table>, values: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let mut key = Vec::with_capacity(values.clone().map(|value| 4 + value.len()).sum());
        values.for_each(|value| key.put_cell(Some(value)));
        Self { hash: HASHER.hash_one((&table.id, &key)), table: table.clone(), key: key.into() }
    }

    /// The inverse of [`Self::texts`].
    pub fn from_texts(table: &Arc<Table>, texts: &[String]) -> Result<Self> {
        if texts.len() != table.key.len() {
            let names: Vec<_> = table.key.iter().map(|column| column.name.as_str()).collect();
            return Err(Error::invalid("key", format!("needs one text for each of ({})", names.join(", "))));
        }
        let value = |(column, text): (&Column, &String)| {
            let wrong =
                || Error::invalid("key", format!("{text:?} is no value of the column {}", column.name));
            column.kind.from_text(text).ok_or_else(wrong)
        };
        let values = table.key.iter().zip(texts).map(value).collect::<Result<Vec<_>>>()?;
        Ok(Self::new(table, values.iter().map(Vec::as_slice)))
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// Of its table and its key. It differs from process to process.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    pub fn key_bytes(&self) -> usize {
        self.key.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = Cursor(&self.key);
        std::iter::from_fn(move || rest.bytes().ok().flatten())
    }

    /// One text for each column of the key.
    pub fn texts(&self) -> Vec<String> {
        self.table.key.iter().zip(self.values()).map(|(column, value)| column.kind.text(value)).collect()
    }
}

impl PartialEq for Partition {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.key == other.key && self.table.id == other.table.id
    }
}

impl Eq for Partition {}

impl std::hash::Hash for Partition {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
