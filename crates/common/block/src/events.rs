//! Decoded events, and views that borrow from them.
//!
//! Ids and values are in one buffer. An *entry* names a key and a value, once for each distinct
//! item. A *cell* is the number of an entry, and each event's cells lie side by side in key order.
//! So visiting an item reads one cell and one entry, and allocates nothing.

use std::fmt;
use std::hint::black_box;
use std::ops::Range;

const CACHE_LINE: usize = 64;

/// The events of a block, oldest first.
#[derive(Clone, Default)]
pub struct Events {
    pub(crate) times: Vec<i64>,
    /// The ids, then each column's values.
    pub(crate) text: String,
    pub(crate) keys: Vec<Box<str>>,
    pub(crate) id_bounds: Vec<u32>,
    pub(crate) payloads: Vec<u8>,
    /// Empty when there are no payloads.
    pub(crate) payload_bounds: Vec<u32>,
    pub(crate) entries: Vec<ItemEntry>,
    pub(crate) cells: Vec<u32>,
    pub(crate) cell_bounds: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct ItemEntry {
    pub key: u32,
    pub start: u32,
    pub end: u32,
}

impl ItemEntry {
    #[inline]
    fn value(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}

#[inline]
fn piece(bounds: &[u32], index: usize) -> Range<usize> {
    bounds[index] as usize..bounds[index + 1] as usize
}

impl Events {
    /// The memory that they hold.
    pub fn bytes(&self) -> usize {
        let numbers = [&self.id_bounds, &self.payload_bounds, &self.cells, &self.cell_bounds];
        let numbers: usize = numbers.iter().map(|numbers| size_of_val(&numbers[..])).sum();
        let tables = size_of_val(&self.times[..]) + size_of_val(&self.entries[..]);
        numbers + tables + self.text.len() + self.payloads.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.times.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// # Panics
    /// If `index` is not below [`Events::len`].
    #[inline]
    pub fn get(&self, index: usize) -> Event<'_> {
        assert!(index < self.len(), "no event {index} in a block of {}", self.len());
        Event { events: self, index }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Event<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|index| Event { events: self, index })
    }

    #[inline]
    pub fn times(&self) -> &[i64] {
        &self.times
    }

    /// Each item that some event has. [`Event::item_numbers`] are places in this list.
    pub fn distinct_items(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (&*self.keys[entry.key as usize], entry.value(&self.text)))
    }

    /// Draws them into this core's cache, for a thread other than the one that decoded them. Items are looked up at
    /// random, and each lookup would otherwise wait for the other core.
    pub fn warm(&mut self) {
        fn touch<T>(list: &[T], read: impl Fn(&T) -> u32) {
            black_box(list.iter().step_by(CACHE_LINE / size_of::<T>()).map(read).fold(0, u32::wrapping_add));
        }
        // The keys share their cache lines with whatever that thread allocates next.
        self.keys = self.keys.clone();
        touch(self.text.as_bytes(), |byte| u32::from(*byte));
        touch(&self.entries, |entry| entry.key);
        touch(&self.cells, |cell| *cell);
    }

    /// About how many bytes they take in memory.
    pub fn memory(&self) -> usize {
        let lists = size_of_val(&*self.entries) + size_of_val(&*self.cells) + 3 * size_of_val(&*self.times);
        self.text.len() + self.payloads.len() + lists
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// One of the [`Events`].
#[derive(Clone, Copy)]
pub struct Event<'a> {
    events: &'a Events,
    index: usize,
}

impl<'a> Event<'a> {
    /// Microseconds since 1970.
    #[inline]
    pub fn time(&self) -> i64 {
        self.events.times[self.index]
    }

    #[inline]
    pub fn id(&self) -> &'a str {
        &self.events.text[piece(&self.events.id_bounds, self.index)]
    }

    /// Keys and values, sorted by key.
    #[inline]
    pub fn items(&self) -> Items<'a> {
        let Events { text, keys, entries, .. } = self.events;
        Items { text, keys, entries, cells: self.item_numbers().iter() }
    }

    #[inline]
    pub fn item(&self, key: &str) -> Option<&'a str> {
        let Events { text, keys, entries, .. } = self.events;
        let cells = self.item_numbers();
        let found =
            cells.binary_search_by(|&cell| (*keys[entries[cell as usize].key as usize]).cmp(key)).ok()?;
        Some(entries[cells[found] as usize].value(text))
    }

    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        let Events { payloads, payload_bounds, .. } = self.events;
        if payload_bounds.is_empty() { &[] } else { &payloads[piece(payload_bounds, self.index)] }
    }

    /// Its items, as places among [`Events::distinct_items`].
    #[inline]
    pub fn item_numbers(&self) -> &'a [u32] {
        &self.events.cells[piece(&self.events.cell_bounds, self.index)]
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("time", &self.time())
            .field("id", &self.id())
            .field("items", &self.items().collect::<Vec<_>>())
            .field("payload", &self.payload())
            .finish()
    }
}

/// An event's keys and values, sorted by key.
#[derive(Clone)]
pub struct Items<'a> {
    text: &'a str,
    keys: &'a [Box<str>],
    entries: &'a [ItemEntry],
    cells: std::slice::Iter<'a, u32>,
}

impl<'a> Iterator for Items<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries[*self.cells.next()? as usize];
        Some((&self.keys[entry.key as usize], entry.value(self.text)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.cells.size_hint()
    }
}

impl ExactSizeIterator for Items<'_> {}
