//! Inflates requests that come compressed, by gRPC or as JSON.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use tonic::Status;
use unskew_base::Env;

/// So much inflates to a megabyte at most. More is inflated off the threads that serve requests.
const SMALL_BYTES: usize = 1 << 10;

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

pub(crate) fn too_large(limit: usize) -> Status {
    Status::invalid_argument(format!("request: is past the limit of {limit} bytes, compressed or inflated"))
}
