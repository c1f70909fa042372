//! gRPC's framing, for calls that never leave the process.

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use tonic::body::Body;
use tonic::codec::{DecodeBuf, Decoder};
use tonic::{Code, Status, Streaming};

/// The call that carries `message`, with the path and the headers of the HTTP request.
pub(super) fn request(mut head: Parts, message: &[u8]) -> Request<Body> {
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    head.headers.remove(CONTENT_LENGTH);
    Request::from_parts(head, Body::new(Full::new(crate::api::frame(message))))
}

/// The encoded messages of a reply.
pub(super) fn replies(response: Response<Body>) -> Result<BoxStream<'static, Result<Bytes, Status>>, Status> {
    if let Some(status) =
        Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok)
    {
        return Err(status);
    }
    let http_status = response.status();
    Ok(Streaming::new_response(Undecoded, response.into_body(), http_status, None, Some(usize::MAX)).boxed())
}

struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(source.copy_to_bytes(source.remaining())))
    }
}
