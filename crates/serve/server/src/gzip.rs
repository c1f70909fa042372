//! Inflates requests that come compressed, by gRPC or as JSON.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use tonic::Status;
use unskew_base::Env;

use crate::body::{FREE_BYTES, Intake, counted};

/// So much inflates to a megabyte at most. More is inflated off the threads that serve requests.
const SMALL_BYTES: usize = 1 << 10;

/// Stops as soon as it is past the limit or finds no room, however much more there is.
pub(crate) async fn inflate(
    compressed: Bytes,
    env: &Env,
    limit: usize,
    intake: Option<Intake>,
) -> Result<Bytes, Status> {
    let is_small = compressed.len() <= SMALL_BYTES;
    let work = move || inflate_in_steps(&compressed, limit, intake.as_ref());
    if is_small { work() } else { env.compute(work).await }
}

fn inflate_in_steps(compressed: &[u8], limit: usize, intake: Option<&Intake>) -> Result<Bytes, Status> {
    let unsound = |error| Status::invalid_argument(format!("request: is not sound gzip: {error}"));
    let mut decoder = MultiGzDecoder::new(compressed);
    let mut plain = Vec::new();
    while plain.len() <= limit {
        let capacity = (2 * plain.len()).max(FREE_BYTES).min(limit + 1);
        let reservation = intake.map(|intake| intake.reserve(capacity)).transpose()?.flatten();
        let step = capacity - plain.len();
        plain.reserve_exact(step);
        if decoder.by_ref().take(step as u64).read_to_end(&mut plain).map_err(unsound)? < step {
            return Ok(counted(plain, reservation));
        }
    }
    Err(too_large(limit))
}

pub(crate) fn too_large(limit: usize) -> Status {
    Status::invalid_argument(format!("request: is past the limit of {limit} bytes, compressed or inflated"))
}
