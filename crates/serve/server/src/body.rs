//! Takes the body of a request whole, or throws it away.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tonic::Status;
use tonic::body::Body;

use crate::MAX_REQUEST_BYTES;
use crate::status::too_large;

const DISCARD_TIME: Duration = Duration::from_secs(5);

pub(crate) async fn read_body(mut body: Body) -> Result<Bytes, Status> {
    match Limited::new(&mut body, MAX_REQUEST_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            discard(body).await;
            Err(too_large())
        }
        Err(error) => Err(Status::invalid_argument(format!("request: cannot be read: {error}"))),
    }
}

/// Comes before a refusal. A client that is still sending would otherwise see a reset, and not the reason.
pub(crate) async fn discard(body: Body) {
    let mut rest = Limited::new(body, 8 * MAX_REQUEST_BYTES);
    let _ = tokio::time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}
