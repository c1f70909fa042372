//! Pages as protobuf. Ordinary events are encoded straight from the row or the block's columns that they are in.

use bytes::Bytes;
use unskew_base::Result;
use unskew_events::{Event, PackedSink, PageEnd, PageSink, Reader, Stats};
use unskew_proto::{event, v1};

/// What protobuf adds to an event in a page, at most.
const FRAMING: usize = 4;

pub(super) struct PlainSink<'a> {
    series: &'a str,
    encoded: Vec<u8>,
    ends: Vec<usize>,
    items: event::SharedItems,
    /// The room is made for the first event, so that a read which waits for the store holds none.
    expected: PageSize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PageSize {
    bytes: usize,
    events: usize,
}

impl<'a> PlainSink<'a> {
    pub fn new(series: &'a str) -> Self {
        Self {
            series,
            encoded: Vec::new(),
            ends: Vec::new(),
            items: Default::default(),
            expected: PageSize::default(),
        }
    }

    /// Makes room for a page like the one before, which saves copying it as it grows.
    fn make_room(&mut self) {
        if self.ends.is_empty() {
            let PageSize { bytes, events } = self.expected;
            self.encoded.reserve((bytes + bytes / 16).max(32 << 10));
            self.ends.reserve((events + events / 16).max(128));
        }
    }

    fn size(&self) -> PageSize {
        PageSize { bytes: self.encoded.len(), events: self.ends.len() }
    }

    pub fn finish(self) -> Vec<Bytes> {
        let encoded = Bytes::from(self.encoded);
        let mut start = 0;
        self.ends.into_iter().map(|end| encoded.slice(std::mem::replace(&mut start, end)..end)).collect()
    }
}

impl PageSink for PlainSink<'_> {
    fn bytes(&self) -> usize {
        self.encoded.len() + FRAMING * self.ends.len()
    }

    fn push(&mut self, event: &impl Event) {
        self.make_room();
        event::encode(
            &mut self.encoded,
            self.series,
            event.time(),
            event.id(),
            event.items(),
            event.payload(),
        );
        self.ends.push(self.encoded.len());
    }

    fn prepare(&mut self, events: &unskew_block::Events) {
        self.items.set(events.distinct_items());
    }

    fn push_prepared(&mut self, event: unskew_block::Event<'_>) {
        self.make_room();
        self.items.encode(
            &mut self.encoded,
            self.series,
            event.time(),
            event.id(),
            event.item_numbers(),
            event.payload(),
        );
        self.ends.push(self.encoded.len());
    }
}

/// How a read wants its pages.
pub(super) enum Encoding {
    Plain {
        series: String,
        last_page: PageSize,
    },
    /// There is one version of the block format, and every client reads it.
    Packed,
}

impl Encoding {
    pub fn of(request: &v1::ReadRequest) -> Self {
        if request.packed {
            Self::Packed
        } else {
            Self::Plain { series: request.series.clone(), last_page: PageSize::default() }
        }
    }

    pub async fn next_page(&mut self, reader: &mut Reader) -> Result<v1::ReadResponse> {
        match self {
            Self::Plain { series, last_page } => {
                let mut sink = PlainSink { expected: *last_page, ..PlainSink::new(series) };
                let end = reader.next_page(&mut sink).await?;
                *last_page = sink.size();
                Ok(v1::ReadResponse { events: sink.finish(), ..without_events(end) })
            }
            Self::Packed => {
                let mut sink = PackedSink::default();
                let end = reader.next_page(&mut sink).await?;
                Ok(v1::ReadResponse { blocks: sink.finish(), ..without_events(end) })
            }
        }
    }
}

fn without_events(PageEnd { next_page_token, partial, stats: counts }: PageEnd) -> v1::ReadResponse {
    v1::ReadResponse { next_page_token, partial, stats: stats(counts), ..Default::default() }
}

pub(super) fn stats(Stats { queries, rows, blocks, bytes }: Stats) -> Option<v1::ReadStats> {
    Some(v1::ReadStats { queries, rows, blocks, bytes })
}
