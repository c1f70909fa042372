//! Cuts the body of a request, or of a peer's answer, into its messages.

use bytes::{Buf, Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use unskew_base::Env;
use unskew_base::gate::Reservation;

use crate::body::{self, Intake};
use crate::call::Encoded;
use crate::{MAX_REQUEST_BYTES, gzip, status};

/// The most that is set aside on the word of a prefix alone. It holds any request.
const RESERVED_BYTES: usize = Encoded::PREFIX_BYTES + MAX_REQUEST_BYTES;
/// A shorter message costs little to take in whole.
const PEEKED_BYTES: usize = 2 << 10;

pub(crate) struct MessageReader {
    body: Body,
    unread: BytesMut,
    /// A frame that was only looked at.
    peeked: Option<Bytes>,
    trailers: Option<HeaderMap>,
    /// On each message, compressed or inflated.
    limit: usize,
    /// `None` unless the messages may be compressed.
    inflate_on: Option<Env>,
    /// `None` for a body that may take its time, and whose messages are small or counted elsewhere.
    intake: Option<Intake>,
    /// For the latest message.
    reservation: Option<Reservation>,
}

impl MessageReader {
    pub fn new(body: Body, limit: usize, inflate_on: Option<Env>, intake: Option<Intake>) -> Self {
        Self {
            body,
            unread: BytesMut::new(),
            peeked: None,
            trailers: None,
            limit,
            inflate_on,
            intake,
            reservation: None,
        }
    }

    /// Before anything is read: the start and the length of the first message, if it is long and not compressed.
    pub async fn peek(&mut self) -> Result<Option<(&[u8], usize)>, Status> {
        self.peeked = self.data().await?;
        let parts = self.peeked.as_ref().and_then(|data| data.split_first_chunk());
        let Some((&[0, a, b, c, d], start)) = parts else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        Ok((PEEKED_BYTES..=self.limit).contains(&length).then_some((start, length)))
    }

    pub async fn discard(self) {
        drop(self.peeked);
        body::discard(self.body).await;
    }

    /// The message of a body that must have exactly one.
    pub async fn only(&mut self) -> Result<Encoded, Status> {
        let message = self.next().await?;
        let has_more = self.fill(1).await?;
        message.filter(|_| !has_more).ok_or_else(status::not_one_message)
    }

    /// The next message, inflated.
    pub async fn next(&mut self) -> Result<Option<Encoded>, Status> {
        if !self.fill(1).await? {
            return Ok(None);
        }
        self.expect(Encoded::PREFIX_BYTES).await?;
        let mut prefix = &self.unread[..Encoded::PREFIX_BYTES];
        let flag = prefix.get_u8();
        let length = prefix.get_u32() as usize;
        if length > self.limit {
            return Err(if self.inflate_on.is_some() {
                gzip::too_large(self.limit)
            } else {
                status::too_large()
            });
        }
        let whole = Encoded::PREFIX_BYTES + length;
        if let Some(intake) = &self.intake {
            self.reservation = intake.reserve(whole)?;
        }
        self.expect(whole).await?;
        let message = Encoded { frame: self.unread.split_to(whole).freeze() };
        match (flag, self.inflate_on.clone()) {
            (0, _) => Ok(Some(message)),
            (1, Some(env)) => {
                let plain = gzip::inflate(message.message(), &env, self.limit, self.intake.clone()).await?;
                if let Some(intake) = &self.intake {
                    self.reservation = None;
                    self.reservation = intake.reserve(plain.len())?;
                }
                Ok(Some(Encoded::copy_of(&plain)))
            }
            (1, None) => Err(status::not_one_message()),
            _ => Err(Status::invalid_argument("request: a message's flag is neither 0 nor 1")),
        }
    }

    /// What an answer said after its last message.
    pub fn status(&self) -> Option<Status> {
        Status::from_header_map(self.trailers.as_ref()?)
    }

    async fn expect(&mut self, bytes: usize) -> Result<(), Status> {
        match self.fill(bytes).await? {
            true => Ok(()),
            false => Err(Status::invalid_argument("request: ends in the middle of a message")),
        }
    }

    /// Tells whether the body had that many more bytes.
    async fn fill(&mut self, bytes: usize) -> Result<bool, Status> {
        while self.unread.len() < bytes {
            let Some(data) = self.data().await? else { return Ok(false) };
            let missing = bytes - self.unread.len();
            self.unread.reserve(missing.min(RESERVED_BYTES).max(data.len()));
            self.unread.extend_from_slice(&data);
        }
        Ok(true)
    }

    async fn data(&mut self) -> Result<Option<Bytes>, Status> {
        while self.peeked.is_none() {
            let frame = match &mut self.intake {
                Some(intake) => intake.frame(&mut self.body, self.reservation.as_ref()).await?,
                None => self.body.frame().await.transpose()?,
            };
            let Some(frame) = frame else {
                // Not every body may be polled past its end.
                self.body = Body::empty();
                break;
            };
            match frame.into_data() {
                Ok(data) => return Ok(Some(data)),
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(self.peeked.take())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::Compression;
    use flate2::bufread::GzEncoder;
    use futures::{StreamExt, stream};
    use http_body::Frame;
    use http_body_util::StreamBody;
    use tonic::Code;

    use super::*;

    fn plain(message: &[u8]) -> Vec<u8> {
        Encoded::copy_of(message).frame.into()
    }

    fn compressed(message: &[u8]) -> Vec<u8> {
        let mut gzip = Vec::new();
        GzEncoder::new(message, Compression::fast()).read_to_end(&mut gzip).unwrap();
        [&[1], &plain(&gzip)[1..]].concat()
    }

    /// The body arrives a few bytes at a time.
    fn reader(body: &[u8], is_gzip: bool) -> MessageReader {
        let pieces: Vec<_> = body.chunks(3).map(Bytes::copy_from_slice).collect();
        let body = StreamBody::new(stream::iter(pieces.into_iter().map(Frame::data).map(Ok::<_, Status>)));
        MessageReader::new(
            Body::new(body),
            1_000,
            is_gzip.then(Env::system),
            Some(Intake::new(Default::default())),
        )
    }

    #[tokio::test]
    async fn messages_are_inflated_up_to_the_limit_and_bad_ones_are_refused() {
        let mut mixed = reader(&[compressed(&[7; 1_000]), plain(b"plain"), compressed(b"")].concat(), true);
        for expected in [Some(&[7; 1_000][..]), Some(b"plain"), Some(b""), None] {
            assert_eq!(mixed.next().await.unwrap(), expected.map(Encoded::copy_of));
        }
        let whole = compressed(b"message");
        for bad in [
            compressed(&[7; 1_001]),
            whole[..3].to_vec(),
            whole[..whole.len() - 1].to_vec(),
            b"\x01\0\0\0\x02no".to_vec(),
            b"\x01\xff\xff\xff\xff".to_vec(),
            b"\x02\0\0\0\0".to_vec(),
        ] {
            assert_eq!(reader(&bad, true).next().await.unwrap_err().code(), Code::InvalidArgument);
        }
    }

    #[tokio::test]
    async fn a_message_is_refused_by_its_prefix_or_as_it_inflates_when_there_is_no_room() {
        let connection = std::sync::Arc::<crate::connection::Connection>::default();
        let _others: Vec<_> = (1..).map_while(|other| connection.gate.buffer(other, 2 << 20).ok()).collect();
        for (body, code) in [
            (plain(&vec![0; 4 << 20])[..100].to_vec(), Some(Code::ResourceExhausted)),
            (compressed(&vec![0; 4 << 20]), Some(Code::ResourceExhausted)),
            (compressed(&vec![0; 500_000]), None),
        ] {
            let body = Body::new(http_body_util::Full::new(Bytes::from(body)));
            let intake = Some(Intake::new(connection.clone()));
            let mut reader = MessageReader::new(body, MAX_REQUEST_BYTES, Some(Env::system()), intake);
            assert_eq!(reader.only().await.err().map(|status| status.code()), code);
        }
    }

    #[tokio::test]
    async fn only_a_long_plain_message_shows_its_start_and_none_loses_it() {
        let long: Vec<u8> = (0..5_000_u32).flat_map(|number| number.pow(2).to_le_bytes()).collect();
        for (body, message, is_shown) in [
            (plain(&long), &long[..], true),
            (compressed(&long), &long, false),
            (plain(b"short"), b"short", false),
        ] {
            let frames: Vec<_> = body.chunks(9).map(Bytes::copy_from_slice).map(Frame::data).collect();
            let body = Body::new(StreamBody::new(stream::iter(frames).map(Ok::<_, Status>)));
            let mut reader = MessageReader::new(body, MAX_REQUEST_BYTES, Some(Env::system()), None);
            assert_eq!(reader.peek().await.unwrap(), is_shown.then(|| (&long[..4], long.len())));
            assert_eq!(reader.only().await.unwrap().message(), message);
        }
    }

    #[tokio::test]
    async fn a_call_is_one_whole_message_within_the_limit() {
        assert_eq!(reader(&plain(b"one"), false).only().await.unwrap().message(), "one");
        let two = [plain(b"one"), plain(b"")].concat();
        for bad in [Vec::new(), two, compressed(b"one"), plain(b"one")[..6].to_vec(), plain(&[7; 1_001])] {
            assert_eq!(reader(&bad, false).only().await.unwrap_err().code(), Code::InvalidArgument);
        }
    }
}
