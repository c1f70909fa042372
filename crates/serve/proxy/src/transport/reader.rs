//! Takes envelopes from a socket. Every length is checked before anything of that length is allocated.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use unskew_base::Env;

use super::budget::{Reservation, attach};
use super::compression::decompress_block;
use super::segment::{self, LARGEST_PAYLOAD, SegmentHeader, TRAILER};
use super::{Budget, Compression, Framing, HEADER, RESPONSE, SMALL};
use crate::wire::{Envelope, Opcode, Version, flags};

/// A body up to this size is copied, so that whoever holds it does not hold a whole buffer.
const COPIED: usize = 512;
/// While others wait for the budget, a large message gets this long to arrive, and a second more for each `RATE` bytes.
const GRACE: Duration = Duration::from_secs(2);
const RATE: usize = 4 << 20;

/// After any of these the reader is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError {
    Closed,
    Version {
        number: u8,
        stream: i16,
    },
    /// `version` is that of the last header that had one.
    Protocol {
        version: Version,
        stream: i16,
        problem: &'static str,
    },
}

pub struct Reader<R> {
    pub framing: Framing,
    /// The largest body that is accepted, before or after decompression.
    pub largest: usize,
    socket: R,
    /// [`RESPONSE`] or 0.
    direction: u8,
    buffer: BytesMut,
    /// The envelopes that are left of a self-contained segment.
    payload: Bytes,
    version: Version,
    budget: Budget,
    env: Env,
}

struct Header {
    version: Version,
    flags: u8,
    stream: i16,
    opcode: Opcode,
    length: usize,
}

impl Header {
    fn with(self, body: Bytes) -> Envelope {
        let Self { version, flags, stream, opcode, .. } = self;
        Envelope { version, flags: flags & !flags::COMPRESSED, stream, opcode, body }
    }
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn of_requests(socket: R, largest: usize, budget: Budget, env: Env) -> Self {
        Self {
            framing: Framing::default(),
            largest,
            socket,
            direction: 0,
            buffer: BytesMut::new(),
            payload: Bytes::new(),
            version: Version::V4,
            budget,
            env,
        }
    }

    pub fn of_responses(socket: R, largest: usize, budget: Budget, env: Env) -> Self {
        Self { direction: RESPONSE, ..Self::of_requests(socket, largest, budget, env) }
    }

    /// Dropping the future loses the reader's place.
    pub async fn next(&mut self) -> Result<Envelope, ReadError> {
        if !self.framing.segments {
            return self.bare().await;
        }
        while self.payload.is_empty() {
            let header = self.segment_header().await?;
            if !header.self_contained {
                return Box::pin(self.assemble(header)).await;
            }
            self.payload = self.self_contained(header).await?;
        }
        self.split_payload()
    }

    /// Reads to the end. To close a socket with unread bytes resets it, and the peer may lose what it was sent.
    pub async fn discard(&mut self) {
        self.buffer.clear();
        while self.fill(1).await.is_ok() {
            self.buffer.clear();
        }
    }

    async fn bare(&mut self) -> Result<Envelope, ReadError> {
        // The oldest versions have a header of one byte less.
        self.fill(HEADER - 1).await?;
        version(&self.buffer)?;
        self.fill(HEADER).await?;
        let bytes = self.buffer[..HEADER].try_into().ok();
        let header = self.header(bytes)?;
        self.buffer.advance(HEADER);
        if header.flags & flags::COMPRESSED != 0 {
            return self.compressed(header).await;
        }
        let body = match header.length {
            length @ ..=SMALL => self.small(length).await?,
            length => {
                let reservation = self.budget.reserve(length).await;
                attach(self.large(length).await?, reservation)
            }
        };
        Ok(header.with(body))
    }

    async fn compressed(&mut self, header: Header) -> Result<Envelope, ReadError> {
        let refusal =
            |problem| ReadError::Protocol { version: header.version, stream: header.stream, problem };
        let damaged = |_| refusal("The body cannot be decompressed");
        let compression = self.framing.compression.ok_or(refusal("No compression was agreed on"))?;
        let prefix = header.length.min(Compression::PREFIX);
        self.fill(prefix).await?;
        let declared = compression.declared_length(&self.buffer[..prefix]).map_err(damaged)?;
        if declared > self.largest {
            return Err(refusal("The request is too large once decompressed"));
        }
        let reservation = self.reserve(header.length, declared).await;
        let body = compression.decompress(&self.any(header.length).await?).map_err(damaged)?;
        Ok(header.with(attach(body, reservation)))
    }

    fn header(&mut self, bytes: Option<[u8; HEADER]>) -> Result<Header, ReadError> {
        let bytes = bytes.ok_or(self.refusal("A segment ends within a message"))?;
        self.version = version(&bytes)?;
        let [first, flags, high, low, opcode, length @ ..] = bytes;
        let stream = i16::from_be_bytes([high, low]);
        let length = u32::from_be_bytes(length) as usize;
        let refusal = |problem| Err(ReadError::Protocol { version: self.version, stream, problem });
        if first & RESPONSE != self.direction {
            return refusal("The message goes in the wrong direction");
        }
        if length > self.largest {
            return refusal("The request is too large");
        }
        Ok(Header { version: self.version, flags, stream, opcode: Opcode(opcode), length })
    }

    async fn segment_header(&mut self) -> Result<SegmentHeader, ReadError> {
        let size = SegmentHeader::size(self.framing.compression.is_some());
        self.version = Version::V5;
        self.fill(size).await?;
        let header = SegmentHeader::decode(&self.buffer[..size]);
        self.buffer.advance(size);
        header.ok_or(self.refusal("The checksum of a segment's header is wrong"))
    }

    async fn self_contained(&mut self, header: SegmentHeader) -> Result<Bytes, ReadError> {
        let reservation = self.reserve(header.length, header.uncompressed_length).await;
        let payload = self.segment_payload(header).await?;
        Ok(if reservation.is_some() { attach(payload.into(), reservation) } else { payload })
    }

    async fn segment_payload(&mut self, header: SegmentHeader) -> Result<Bytes, ReadError> {
        let mut payload = self.any(header.length + TRAILER).await?;
        if segment::trailer(&[&payload[..header.length]]) != payload[header.length..] {
            return Err(self.refusal("The checksum of a segment is wrong"));
        }
        payload.truncate(header.length);
        match header.uncompressed_length {
            0 => Ok(payload),
            length => decompress_block(&payload, length)
                .map(Bytes::from)
                .map_err(|_| self.refusal("A segment cannot be decompressed")),
        }
    }

    fn split_payload(&mut self) -> Result<Envelope, ReadError> {
        let header = self.header(self.payload.first_chunk().copied())?;
        let end = HEADER + header.length;
        let body = match self.payload.get(HEADER..end) {
            None => return Err(self.refusal("A segment ends within a message")),
            Some(body) if body.len() <= COPIED => Bytes::copy_from_slice(body),
            Some(_) => self.payload.slice(HEADER..end),
        };
        self.payload.advance(end);
        if self.payload.is_empty() {
            self.payload = Bytes::new();
        }
        Ok(header.with(body))
    }

    /// One envelope from several segments.
    async fn assemble(&mut self, first: SegmentHeader) -> Result<Envelope, ReadError> {
        let mut whole = Vec::new();
        let mut next = Some(first);
        // Where the length can be seen, the first segment too stays in the socket until there is room.
        let header = if first.uncompressed_length == 0 && first.length >= HEADER {
            self.fill(HEADER).await?;
            self.buffer.first_chunk().copied()
        } else {
            self.append_segments(&mut whole, next.take(), HEADER).await?;
            whole.first_chunk().copied()
        };
        let header = self.header(header)?;
        let total = HEADER + header.length;
        let reservation = self.budget.reserve(total + LARGEST_PAYLOAD).await;
        whole.reserve_exact(total.saturating_sub(whole.len()));
        let too_slow = too_slow(self.budget.clone(), self.env.clone(), total);
        tokio::select! {
            biased;
            appended = self.append_segments(&mut whole, next, total) => appended?,
            error = too_slow => return Err(error),
        }
        if whole.len() > total {
            return Err(self.refusal("A segment goes on after the end of its message"));
        }
        Ok(header.with(attach(whole, reservation).slice(HEADER..)))
    }

    async fn append_segments(
        &mut self,
        whole: &mut Vec<u8>,
        mut next: Option<SegmentHeader>,
        wanted: usize,
    ) -> Result<(), ReadError> {
        while whole.len() < wanted {
            let header = match next.take() {
                Some(header) => header,
                None => self.segment_header().await?,
            };
            if header.self_contained {
                return Err(self.refusal("A message over several segments is cut short"));
            }
            whole.extend_from_slice(&self.segment_payload(header).await?);
        }
        Ok(())
    }

    /// For what is read and what it becomes, at once. Two steps could each wait for the other's room.
    async fn reserve(&mut self, length: usize, decompressed: usize) -> Option<Reservation> {
        if length.max(decompressed) <= SMALL {
            None
        } else {
            self.budget.reserve(length + decompressed).await
        }
    }

    async fn any(&mut self, length: usize) -> Result<Bytes, ReadError> {
        if length <= SMALL { self.small(length).await } else { self.large(length).await.map(Bytes::from) }
    }

    async fn small(&mut self, length: usize) -> Result<Bytes, ReadError> {
        self.fill(length).await?;
        if length > COPIED {
            return Ok(self.buffer.split_to(length).freeze());
        }
        let bytes = Bytes::copy_from_slice(&self.buffer[..length]);
        self.buffer.advance(length);
        Ok(bytes)
    }

    /// Reads past the buffer, into an allocation of its own.
    async fn large(&mut self, length: usize) -> Result<Vec<u8>, ReadError> {
        let mut bytes = Vec::with_capacity(length);
        let buffered = self.buffer.len().min(length);
        bytes.extend_from_slice(&self.buffer[..buffered]);
        self.buffer.advance(buffered);
        let mut rest = (&mut self.socket).take((length - buffered) as u64);
        let read = async {
            while bytes.len() < length {
                progress(rest.read_buf(&mut bytes).await)?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            read = read => read.map(|()| bytes),
            error = too_slow(self.budget.clone(), self.env.clone(), length) => Err(error),
        }
    }

    async fn fill(&mut self, length: usize) -> Result<(), ReadError> {
        while self.buffer.len() < length {
            if self.buffer.capacity() < length.max(self.buffer.len() + SMALL / 4) {
                self.buffer.reserve(SMALL.saturating_sub(self.buffer.len()));
            }
            progress(self.socket.read_buf(&mut self.buffer).await)?;
        }
        Ok(())
    }

    fn refusal(&self, problem: &'static str) -> ReadError {
        ReadError::Protocol { version: self.version, stream: 0, problem }
    }
}

/// `header` has at least four bytes.
fn version(header: &[u8]) -> Result<Version, ReadError> {
    match header[0] & !RESPONSE {
        4 => Ok(Version::V4),
        5 => Ok(Version::V5),
        number @ ..=2 => Err(ReadError::Version { number, stream: (header[2] as i8).into() }),
        number => Err(ReadError::Version { number, stream: i16::from_be_bytes([header[2], header[3]]) }),
    }
}

fn progress(read: std::io::Result<usize>) -> Result<(), ReadError> {
    read.ok().filter(|count| *count > 0).map(drop).ok_or(ReadError::Closed)
}

async fn too_slow(budget: Budget, env: Env, length: usize) -> ReadError {
    env.sleep(GRACE + Duration::from_secs((length / RATE) as u64)).await;
    while !budget.is_exhausted() {
        env.sleep(GRACE / 4).await;
    }
    ReadError::Closed
}
