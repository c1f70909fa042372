//! Events to write, encoded as they are added.

use bytes::Bytes;

/// Events for one write. They may belong to any series of one namespace.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    encoded: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event. Items may come in any order.
    pub fn push<'a>(
        &mut self,
        series: &str,
        time_micros: i64,
        id: &str,
        items: impl IntoIterator<Item = (&'a str, &'a str)>,
        payload: &[u8],
    ) {
        unskew_proto::event::encode(&mut self.encoded, series, time_micros, id, items.into_iter(), payload);
        self.ends.push(self.encoded.len());
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The size of the encoded events.
    pub fn bytes(&self) -> usize {
        self.encoded.len()
    }

    /// The events, as `v1::WriteRequest` takes them.
    pub fn into_events(self) -> Vec<Bytes> {
        let encoded = Bytes::from(self.encoded);
        let mut start = 0;
        self.ends.into_iter().map(|end| encoded.slice(std::mem::replace(&mut start, end)..end)).collect()
    }
}
