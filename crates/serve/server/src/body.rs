//! Takes the body of a request whole, within the budget and in time, or throws it away.
//!
//! A body's namespace is not known yet, so it counts against its connection. Room is taken for the length that it
//! announces, or it is refused at once: one that waited would fill the connection's window, and hold up the others.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, Limited};
use tonic::Status;
use tonic::body::Body;
use unskew_base::Instant;
use unskew_base::gate::{Class, Flow, Reservation};

use crate::MAX_REQUEST_BYTES;
use crate::connection::Connection;
use crate::status::too_large;

const DISCARD_TIME: Duration = Duration::from_secs(5);
/// Smaller bodies are not counted, and so always get in.
pub(crate) const FREE_BYTES: usize = 16 << 10;
/// A body may stall for this long, and be this far behind the slowest rate.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_A_SECOND: usize = 64 << 10;

/// The receiving of one request.
#[derive(Clone)]
pub(crate) struct Intake {
    connection: Arc<Connection>,
    began: Instant,
    received: usize,
    is_reserved: bool,
}

impl Intake {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, began: Instant::now(), received: 0, is_reserved: false }
    }

    /// For a body that others' bodies must not keep out.
    pub fn reserved(connection: Arc<Connection>) -> Self {
        Self { is_reserved: true, ..Self::new(connection) }
    }

    pub fn reserve(&self, bytes: usize) -> Result<Option<Reservation>, Status> {
        if bytes <= FREE_BYTES {
            return Ok(None);
        }
        let Connection { gate, id, .. } = &*self.connection;
        let reservation = if self.is_reserved {
            let mut reservation = gate.work(Flow::of(Class::Reserved)).reservation();
            reservation.require(bytes).map(|()| reservation)
        } else {
            gate.buffer(*id, bytes)
        };
        let refusal =
            |error| Status::resource_exhausted(format!("request: there is no room for its body: {error}"));
        reservation.map(Some).map_err(refusal)
    }

    pub async fn frame(&mut self, body: &mut Body) -> Result<Option<Frame<Bytes>>, Status> {
        let earned = Duration::from_secs((self.received / SLOWEST_BYTES_A_SECOND) as u64);
        let due = Instant::now().min(self.began + earned) + PATIENCE;
        let frame = tokio::time::timeout_at(due, body.frame()).await.map_err(|_| too_slow())?;
        let frame = frame.transpose().map_err(unreadable)?;
        self.received += frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        Ok(frame)
    }

    /// The bytes count for as long as they live.
    pub async fn read(&mut self, mut body: Body) -> Result<Bytes, Status> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut whole = Vec::new();
        let mut reservation = None;
        while let Some(frame) = self.frame(&mut body).await? {
            let Ok(data) = frame.into_data() else { continue };
            let needed = announced.max(whole.len() + data.len());
            if let Err(refusal) = self.make_room(&mut whole, &mut reservation, needed) {
                drop((whole, reservation));
                discard(body).await;
                return Err(refusal);
            }
            whole.extend_from_slice(&data);
        }
        Ok(counted(whole, reservation))
    }

    fn make_room(
        &self,
        whole: &mut Vec<u8>,
        reservation: &mut Option<Reservation>,
        needed: usize,
    ) -> Result<(), Status> {
        if needed > MAX_REQUEST_BYTES {
            return Err(too_large());
        }
        if needed > whole.capacity() {
            let capacity = needed.max(2 * whole.capacity()).min(MAX_REQUEST_BYTES);
            *reservation = None;
            *reservation = self.reserve(capacity)?;
            whole.reserve_exact(capacity - whole.len());
        }
        Ok(())
    }
}

pub(crate) fn counted(bytes: Vec<u8>, reservation: Option<Reservation>) -> Bytes {
    match reservation {
        Some(reservation) => reservation.attach(bytes.into()),
        None => bytes.into(),
    }
}

fn unreadable(error: Status) -> Status {
    Status::invalid_argument(format!("request: cannot be read: {}", error.message()))
}

fn too_slow() -> Status {
    Status::deadline_exceeded(format!(
        "request: its body came too slowly: the limit is {} s of silence, or behind {SLOWEST_BYTES_A_SECOND} bytes a second",
        PATIENCE.as_secs()
    ))
}

/// Comes before a refusal. A client that is still sending would otherwise see a reset, and not the reason.
pub(crate) async fn discard(body: Body) {
    let mut rest = Limited::new(body, 8 * MAX_REQUEST_BYTES);
    let _ = tokio::time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use http_body_util::StreamBody;
    use tokio::time::sleep;
    use tonic::Code;
    use unskew_base::gate::{Gate, MEMORY};

    use super::*;

    const MIB: usize = 1 << 20;
    static ZEROS: [u8; MIB] = [0; MIB];

    /// So many frames of so many bytes, each after a pause. Unless it ends, it then stalls.
    fn body(frames: usize, bytes: usize, pause: Duration, ends: bool) -> Body {
        let frames = stream::repeat(pause).take(frames).then(sleep);
        let frames = frames.map(move |()| Ok::<_, Status>(Frame::data(Bytes::from_static(&ZEROS[..bytes]))));
        Body::new(StreamBody::new(frames.chain(stream::pending().take(usize::from(!ends)))))
    }

    async fn read(gate: Arc<Gate>, connection: u64, body: Body) -> Result<usize, Code> {
        let mut intake = Intake::new(Connection::new(gate, connection, None).into());
        intake.read(body).await.map(|bytes| bytes.len()).map_err(|status| status.code())
    }

    fn held(gate: &Gate) -> usize {
        gate.loads().values().map(|load| load.bytes).sum()
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_bodies_stay_within_the_budget_let_smaller_ones_in_and_are_closed() {
        let gate = Arc::<Gate>::default();
        let mut stalled = tokio::task::JoinSet::new();
        for connection in 0..30 {
            stalled.spawn(read(gate.clone(), connection, body(15, MIB, Duration::ZERO, false)));
            sleep(Duration::from_millis(50)).await;
        }
        assert!((MEMORY / 4..=MEMORY * 2 / 3).contains(&held(&gate)), "{}", held(&gate));
        assert_eq!(read(gate.clone(), 0, body(1, MIB, Duration::ZERO, true)).await, Ok(MIB));
        assert!(Intake::reserved(Connection::new(gate.clone(), 0, None).into()).reserve(8 * MIB).is_ok());
        let outcomes = stalled.join_all().await;
        assert!(
            outcomes.contains(&Err(Code::ResourceExhausted))
                && outcomes.contains(&Err(Code::DeadlineExceeded))
        );
        assert_eq!(held(&gate), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_must_keep_to_the_slowest_rate_and_to_the_limit() {
        let read = |bytes, frames| read(Arc::default(), 0, body(frames, bytes, Duration::from_secs(1), true));
        assert_eq!(read(SLOWEST_BYTES_A_SECOND, 100).await, Ok(100 * SLOWEST_BYTES_A_SECOND));
        assert_eq!(read(SLOWEST_BYTES_A_SECOND / 2, 100).await, Err(Code::DeadlineExceeded));
        assert_eq!(read(MIB, 17).await, Err(Code::InvalidArgument));
    }
}
