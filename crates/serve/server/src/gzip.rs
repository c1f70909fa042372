//! Requests that come compressed. They are inflated as they are read, so the guard, the router and the services see only
//! plain messages, and a caller who is turned away unread costs nothing. Answers are not compressed.

use std::io::Read;

use bytes::{Buf, Bytes, BytesMut};
use flate2::bufread::MultiGzDecoder;
use futures::stream;
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::Status;
use tonic::body::Body;
use unskew_base::Env;

use crate::api::frame;

const ENCODING: &str = "grpc-encoding";
/// A flag that says whether the message is compressed, and its length.
const PREFIX_BYTES: usize = 5;
/// So much inflates to a megabyte at most. More is inflated off the threads that serve requests.
const SMALL_BYTES: usize = 1 << 10;

pub(crate) fn is_encoded(request: &Request<Body>) -> bool {
    request.headers().get(ENCODING).is_some_and(|name| name != "identity")
}

/// An encoded gRPC request with plain messages, each of `limit` bytes at most.
pub(crate) fn plain(mut request: Request<Body>, env: &Env, limit: usize) -> Result<Request<Body>, Status> {
    if let Some(name) = request.headers_mut().remove(ENCODING).filter(|name| name != "gzip") {
        return Err(Status::unimplemented(format!("{ENCODING}: {name:?} is not served; gzip is")));
    }
    request.headers_mut().remove(CONTENT_LENGTH);
    Ok(request.map(|body| {
        let messages = Messages { body, unread: BytesMut::new(), env: env.clone(), limit };
        let frames = stream::try_unfold(messages, |mut messages| async move {
            Ok::<_, Status>(messages.next().await?.map(|message| (Frame::data(message), messages)))
        });
        Body::new(StreamBody::new(frames))
    }))
}

/// A refusal of a request's encoding, which names those that are served.
pub(crate) fn refusal(status: Status) -> Response<Body> {
    let mut response = status.into_http();
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip,identity"));
    response
}

/// Stops as soon as it is past the limit, however much more there is.
pub(crate) async fn inflate(compressed: Bytes, env: &Env, limit: usize) -> Result<Vec<u8>, Status> {
    let is_small = compressed.len() <= SMALL_BYTES;
    let work = move || {
        let mut plain = Vec::new();
        match MultiGzDecoder::new(&compressed[..]).take(limit as u64 + 1).read_to_end(&mut plain) {
            Ok(length) if length > limit => Err(too_large(limit)),
            Ok(_) => Ok(plain),
            Err(error) => Err(Status::invalid_argument(format!("request: is not sound gzip: {error}"))),
        }
    };
    if is_small { work() } else { env.compute(work).await }
}

fn too_large(limit: usize) -> Status {
    Status::invalid_argument(format!("request: is past the limit of {limit} bytes, compressed or inflated"))
}

struct Messages {
    body: Body,
    unread: BytesMut,
    env: Env,
    limit: usize,
}

impl Messages {
    /// The next message, plain and in its frame.
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let has_prefix = self.fill(PREFIX_BYTES).await?;
        if self.unread.is_empty() {
            return Ok(None);
        }
        let cut_short = || Status::invalid_argument("request: ends in the middle of a message");
        if !has_prefix {
            return Err(cut_short());
        }
        let flag = self.unread.get_u8();
        let length = self.unread.get_u32() as usize;
        if length > self.limit {
            return Err(too_large(self.limit));
        }
        if !self.fill(length).await? {
            return Err(cut_short());
        }
        let message = self.unread.split_to(length).freeze();
        match flag {
            0 => Ok(Some(frame(&message))),
            1 => Ok(Some(frame(&inflate(message, &self.env, self.limit).await?))),
            _ => Err(Status::invalid_argument("request: a message's flag is neither 0 nor 1")),
        }
    }

    /// Tells whether the body had that many more bytes.
    async fn fill(&mut self, bytes: usize) -> Result<bool, Status> {
        while self.unread.len() < bytes {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            self.unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::GzEncoder;
    use tonic::Code;

    use super::*;

    fn compressed(message: &[u8]) -> Vec<u8> {
        let mut gzip = Vec::new();
        GzEncoder::new(message, Compression::fast()).read_to_end(&mut gzip).unwrap();
        [&[1], &frame(&gzip)[1..]].concat()
    }

    /// The body arrives a few bytes at a time.
    async fn read(encoding: &str, body: Vec<u8>) -> Result<Bytes, Code> {
        let pieces: Vec<_> = body.chunks(3).map(Bytes::copy_from_slice).collect();
        let body = StreamBody::new(stream::iter(pieces.into_iter().map(Frame::data).map(Ok::<_, Status>)));
        let request = Request::builder().header(ENCODING, encoding).body(Body::new(body)).unwrap();
        let read = async { plain(request, &Env::system(), 1_000)?.into_body().collect().await };
        read.await.map(|body| body.to_bytes()).map_err(|status| status.code())
    }

    #[tokio::test]
    async fn messages_are_inflated_up_to_the_limit_and_bad_ones_are_refused() {
        let mixed = [compressed(&[7; 1_000]), frame(b"plain").to_vec(), compressed(b"")].concat();
        let expected = [frame(&[7; 1_000]), frame(b"plain"), frame(b"")].concat();
        assert_eq!(read("gzip", mixed).await.unwrap(), expected);
        let whole = compressed(b"message");
        for bad in [
            compressed(&[7; 1_001]),
            whole[..3].to_vec(),
            whole[..whole.len() - 1].to_vec(),
            b"\x01\0\0\0\x02no".to_vec(),
            b"\x01\xff\xff\xff\xff".to_vec(),
            b"\x02\0\0\0\0".to_vec(),
        ] {
            assert_eq!(read("gzip", bad).await, Err(Code::InvalidArgument));
        }
        assert_eq!(read("zstd", whole).await, Err(Code::Unimplemented));
    }
}
