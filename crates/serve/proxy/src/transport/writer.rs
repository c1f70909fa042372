//! Puts envelopes on a socket. Small ones are gathered into one write, and large ones are written from where they lie.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Buf;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::segment::{self, LARGEST_PAYLOAD, SegmentHeader};
use super::{Budget, Framing, HEADER, RESPONSE, SMALL};
use crate::wire::{Envelope, flags};

/// Anything shorter is not worth compressing.
const COMPRESSIBLE: usize = 128;

pub struct Writer<W> {
    framing: Framing,
    socket: W,
    /// [`RESPONSE`] or 0.
    direction: u8,
    /// Envelopes that wait to be written together.
    gathered: Vec<u8>,
    /// A large message is compressed only if this has room for the copy.
    budget: Budget,
    written: Arc<AtomicU64>,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn of_requests(socket: W, budget: Budget) -> Self {
        let framing = Framing::default();
        Self { framing, socket, direction: 0, gathered: Vec::new(), budget, written: Arc::default() }
    }

    pub fn of_responses(socket: W, budget: Budget) -> Self {
        Self { direction: RESPONSE, ..Self::of_requests(socket, budget) }
    }

    /// Counts the bytes that the socket has taken.
    pub fn written(&self) -> Arc<AtomicU64> {
        self.written.clone()
    }

    /// It may stay gathered until [`Self::flush`].
    pub async fn send(&mut self, envelope: &Envelope) -> io::Result<()> {
        if self.gathered.len() + HEADER + envelope.body.len() > SMALL {
            self.write_gathered().await?;
        }
        let is_large = HEADER + envelope.body.len() > SMALL;
        let compression = self
            .framing
            .compression
            .filter(|_| !self.framing.segments && envelope.body.len() >= COMPRESSIBLE);
        let room =
            compression.filter(|_| is_large).and_then(|_| self.budget.try_reserve(envelope.body.len()));
        let compressed = compression
            .filter(|_| !is_large || room.is_some())
            .and_then(|compression| compression.compress(&envelope.body));
        let body = compressed.as_deref().unwrap_or(&envelope.body);
        let header = self.header(envelope, compressed.is_some(), body.len());
        if is_large {
            return self.write_large(&header, body).await;
        }
        self.gathered.extend_from_slice(&header);
        self.gathered.extend_from_slice(body);
        Ok(())
    }

    /// For what is no envelope of a version that we speak.
    pub async fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_gathered().await?;
        self.write(bytes).await
    }

    pub async fn change_framing(&mut self, framing: Framing) -> io::Result<()> {
        self.write_gathered().await?;
        self.framing = framing;
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.write_gathered().await?;
        self.socket.flush().await
    }

    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.socket.shutdown().await
    }

    fn header(&self, envelope: &Envelope, compressed: bool, length: usize) -> [u8; HEADER] {
        let flags = envelope.flags | if compressed { flags::COMPRESSED } else { 0 };
        let [high, low] = envelope.stream.to_be_bytes();
        let [a, b, c, d] = (length as u32).to_be_bytes();
        [envelope.version as u8 | self.direction, flags, high, low, envelope.opcode.0, a, b, c, d]
    }

    async fn write_gathered(&mut self) -> io::Result<()> {
        if self.gathered.is_empty() {
            return Ok(());
        }
        let mut gathered = std::mem::take(&mut self.gathered);
        match self.framing.segments {
            true => self.write_segment(&[], &gathered, true).await?,
            false => self.write(&gathered[..]).await?,
        }
        gathered.clear();
        self.gathered = gathered;
        Ok(())
    }

    async fn write_large(&mut self, header: &[u8], body: &[u8]) -> io::Result<()> {
        if !self.framing.segments {
            return self.write(Buf::chain(header, body)).await;
        }
        let (first, rest) = body.split_at(body.len().min(LARGEST_PAYLOAD - HEADER));
        self.write_segment(header, first, rest.is_empty()).await?;
        for part in rest.chunks(LARGEST_PAYLOAD) {
            self.write_segment(&[], part, false).await?;
        }
        Ok(())
    }

    /// The payload is `front` and then `back`.
    async fn write_segment(&mut self, front: &[u8], back: &[u8], self_contained: bool) -> io::Result<()> {
        let length = front.len() + back.len();
        let compression = self.framing.compression.is_some();
        let room = (compression && length > SMALL).then(|| self.budget.try_reserve(length)).flatten();
        let compressed = (compression && length >= COMPRESSIBLE && (length <= SMALL || room.is_some()))
            .then(|| lz4_flex::block::compress(&[front, back].concat()))
            .filter(|compressed| compressed.len() < length);
        let (front, back, uncompressed_length) =
            compressed.as_deref().map_or((front, back, 0), |compressed| (&[], compressed, length));
        let header = SegmentHeader { length: front.len() + back.len(), uncompressed_length, self_contained };
        let header = header.encode(compression);
        let trailer = segment::trailer(&[front, back]);
        self.write(header.as_slice().chain(front).chain(back).chain(trailer.as_slice())).await
    }

    async fn write(&mut self, mut bytes: impl Buf) -> io::Result<()> {
        while bytes.has_remaining() {
            match self.socket.write_buf(&mut bytes).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.written.fetch_add(count as u64, Ordering::Relaxed),
            };
        }
        Ok(())
    }
}
