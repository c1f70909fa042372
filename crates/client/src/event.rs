//! One event of a page, borrowed from a decoded block or from protobuf bytes.

use std::iter::Copied;
use std::slice;

/// An event, valid until the cursor moves on.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a>(pub(crate) Source<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Packed(unskew_block::Event<'a>),
    Plain { time: i64, id: &'a str, items: &'a [(&'a str, &'a str)], payload: &'a [u8] },
}

impl<'a> Event<'a> {
    /// Microseconds since 1970.
    #[inline]
    pub fn time(&self) -> i64 {
        match self.0 {
            Source::Packed(event) => event.time(),
            Source::Plain { time, .. } => time,
        }
    }

    #[inline]
    pub fn id(&self) -> &'a str {
        match self.0 {
            Source::Packed(event) => event.id(),
            Source::Plain { id, .. } => id,
        }
    }

    /// Keys and values, sorted by key.
    #[inline]
    pub fn items(&self) -> Items<'a> {
        Items(match self.0 {
            Source::Packed(event) => ItemSource::Packed(event.items()),
            Source::Plain { items, .. } => ItemSource::Plain(items.iter().copied()),
        })
    }

    #[inline]
    pub fn item(&self, key: &str) -> Option<&'a str> {
        match self.0 {
            Source::Packed(event) => event.item(key),
            Source::Plain { items, .. } => items.iter().find(|item| item.0 == key).map(|item| item.1),
        }
    }

    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        match self.0 {
            Source::Packed(event) => event.payload(),
            Source::Plain { payload, .. } => payload,
        }
    }
}

/// An event's keys and values, sorted by key.
#[derive(Clone)]
pub struct Items<'a>(ItemSource<'a>);

#[derive(Clone)]
enum ItemSource<'a> {
    Packed(unskew_block::Items<'a>),
    Plain(Copied<slice::Iter<'a, (&'a str, &'a str)>>),
}

impl<'a> Iterator for Items<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            ItemSource::Packed(items) => items.next(),
            ItemSource::Plain(items) => items.next(),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            ItemSource::Packed(items) => items.size_hint(),
            ItemSource::Plain(items) => items.size_hint(),
        }
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, init: B, f: F) -> B {
        match self.0 {
            ItemSource::Packed(items) => items.fold(init, f),
            ItemSource::Plain(items) => items.fold(init, f),
        }
    }
}

impl ExactSizeIterator for Items<'_> {}
