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
use crate::connection::{Connection, LONGEST_TURN};
use crate::status::too_large;

const DISCARD_TIME: Duration = Duration::from_secs(5);
/// Smaller bodies are not counted, and so always get in.
pub(crate) const FREE_BYTES: usize = 16 << 10;
/// A body may stall for this long, and be this far behind the slowest rate.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_A_SECOND: usize = 64 << 10;
/// For how long it may be silent while the other bodies of its connection keep that rate.
const BUSY_PATIENCE: Duration = Duration::from_secs(60);
/// And for how long while it keeps others out. It is also how often a silent body is checked.
const CROWDED_PATIENCE: Duration = Duration::from_secs(2);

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

    /// `held` is the room that the body has.
    pub async fn frame(
        &mut self,
        body: &mut Body,
        held: Option<&Reservation>,
    ) -> Result<Option<Frame<Bytes>>, Status> {
        let since = Instant::now();
        let frame = loop {
            match tokio::time::timeout(CROWDED_PATIENCE, body.frame()).await {
                Ok(frame) => break frame.transpose().map_err(unreadable)?,
                Err(_) => self.check_silence(since.elapsed(), held)?,
            }
        };
        let bytes = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.received += bytes;
        self.connection.received.add(bytes);
        if frame.is_some() && !body.is_end_stream() && self.is_behind() {
            return Err(too_slow());
        }
        Ok(frame)
    }

    fn check_silence(&self, silence: Duration, held: Option<&Reservation>) -> Result<(), Status> {
        let is_excused = self.is_excused();
        let patience = if is_excused { BUSY_PATIENCE } else { PATIENCE };
        if silence >= patience || self.is_behind() {
            return Err(too_slow());
        }
        if !is_excused && held.is_some_and(|held| self.reserve(held.bytes()).is_err()) {
            return Err(Status::deadline_exceeded(format!(
                "request: its body was silent for {} s, which is the limit while there is no room for others",
                CROWDED_PATIENCE.as_secs()
            )));
        }
        Ok(())
    }

    fn is_behind(&self) -> bool {
        let earned = Duration::from_secs((self.received / SLOWEST_BYTES_A_SECOND) as u64);
        self.began.elapsed() >= earned + PATIENCE && !self.is_excused()
    }

    /// Whether the link is busy with the connection's bodies.
    fn is_excused(&self) -> bool {
        self.connection.received.is_within(PATIENCE) && self.began.elapsed() < LONGEST_TURN
    }

    /// The bytes count for as long as they live.
    pub async fn read(&mut self, mut body: Body) -> Result<Bytes, Status> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut whole = Vec::new();
        let mut reservation = None;
        while let Some(frame) = self.frame(&mut body, reservation.as_ref()).await? {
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
    async fn bodies_that_share_a_slow_link_arrive_and_a_silent_one_among_them_ends() {
        let connection = Arc::<Connection>::default();
        let read = async |body| Intake::new(connection.clone()).read(body).await.map(|bytes| bytes.len());
        let busy = (0..50).map(|_| read(body(100, 8 << 10, Duration::from_secs(1), true)));
        let late = read(body(1, MIB, 3 * PATIENCE, true));
        let silent = async {
            let began = Instant::now();
            (read(body(0, 0, Duration::ZERO, false)).await.unwrap_err().code(), began.elapsed())
        };
        let (busy, late, silent) = tokio::join!(futures::future::try_join_all(busy), late, silent);
        assert_eq!((busy.unwrap(), late.unwrap()), (vec![800 << 10; 50], MIB));
        assert_eq!(silent, (Code::DeadlineExceeded, BUSY_PATIENCE));
    }

    #[tokio::test(start_paused = true)]
    async fn silent_bodies_soon_make_way_when_their_share_is_full() {
        let gate = Arc::<Gate>::default();
        let mut stalled = tokio::task::JoinSet::new();
        stalled.spawn(read(gate.clone(), 0, body(1, 256 << 10, Duration::ZERO, false)));
        sleep(CROWDED_PATIENCE * 5 / 4).await;
        assert!(stalled.try_join_next().is_none());
        let _others: Vec<_> = (1..).map_while(|other| gate.buffer(other, 256 << 10).ok()).collect();
        sleep(CROWDED_PATIENCE).await;
        assert_eq!(stalled.try_join_next().unwrap().unwrap(), Err(Code::DeadlineExceeded));
        assert!(gate.buffer(0, 256 << 10).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_must_keep_to_the_slowest_rate_and_to_the_limit() {
        let read = |bytes, frames| read(Arc::default(), 0, body(frames, bytes, Duration::from_secs(1), true));
        assert_eq!(read(SLOWEST_BYTES_A_SECOND, 100).await, Ok(100 * SLOWEST_BYTES_A_SECOND));
        assert_eq!(read(SLOWEST_BYTES_A_SECOND / 2, 100).await, Err(Code::DeadlineExceeded));
        assert_eq!(read(MIB, 17).await, Err(Code::InvalidArgument));
    }
}
