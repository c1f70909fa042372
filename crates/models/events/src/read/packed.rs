//! A page in the block format. Stored blocks pass through as they are, and loose events are packed between them.

use bytes::{Bytes, BytesMut};
use unskew_block::{Block, BlockBuilder, Effort, MAX_EVENTS};
use unskew_store::Row;

use super::page::PageSink;
use crate::event::{Event, RowEvent, to_row};

const BLOCK_BYTES: usize = 512 << 10;
/// What protobuf adds to a block.
const FRAMING: usize = 5;

#[derive(Default)]
pub struct PackedSink {
    blocks: Vec<Bytes>,
    packed_bytes: usize,
    /// In the order of the read, which may be the reverse of a block's.
    loose: Vec<Row>,
    loose_bytes: usize,
    arena: BytesMut,
}

impl PackedSink {
    /// The blocks, in the order of the read.
    pub fn finish(mut self) -> Vec<Bytes> {
        self.pack_loose();
        self.blocks
    }

    fn pack_loose(&mut self) {
        let (Some(first), Some(last)) = (self.loose.first(), self.loose.last()) else { return };
        if first.position > last.position {
            self.loose.reverse();
        }
        let mut builder = BlockBuilder::new();
        for event in self.loose.iter().flat_map(RowEvent::parse) {
            builder.push(event.time(), event.id(), event.items(), event.payload());
        }
        self.loose.clear();
        self.loose_bytes = 0;
        self.push_block(&builder.finish(Effort::Wire));
    }
}

impl PageSink for PackedSink {
    fn bytes(&self) -> usize {
        // A column costs a few bytes more than an item in a row does.
        self.packed_bytes + 2 * self.loose_bytes
    }

    fn push(&mut self, event: &impl Event) {
        if self.arena.capacity() < 4_096 {
            self.arena = BytesMut::with_capacity(64 << 10);
        }
        let row = to_row(event, &mut self.arena);
        self.loose_bytes += row.size();
        self.loose.push(row);
        if self.loose_bytes >= BLOCK_BYTES || self.loose.len() >= MAX_EVENTS {
            self.pack_loose();
        }
    }

    fn takes_blocks(&self) -> bool {
        true
    }

    fn push_block(&mut self, block: &Block) {
        self.pack_loose();
        self.packed_bytes += block.bytes().len() + FRAMING;
        self.blocks.push(block.bytes().clone());
    }
}
