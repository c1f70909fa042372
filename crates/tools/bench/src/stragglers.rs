//! A proxy before one Cassandra node that holds back the write of one row in a thousand for 200 ms, and with it the
//! batch that the row is in.
//!
//! CQL answers name their requests, so the others overtake a held one, as they would a slow write.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const ONE_IN: u16 = 1_000;
const HOLD: Duration = Duration::from_millis(200);
const BUFFER: usize = 64 << 10;
const BATCH: u8 = 0x0d;
const HEADER: usize = 9;
/// The opcode of a result, a body of four bytes, and the kind of result that holds nothing.
const ANSWER_TO_A_WRITE: [u8; 9] = [8, 0, 0, 0, 4, 0, 0, 0, 1];

/// It stops when this is dropped.
pub struct Stragglers {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Stragglers {
    pub async fn before(node: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let node = node.to_owned();
        let mut task = JoinSet::new();
        let address = listener.local_addr()?;
        task.spawn(async move {
            let mut connections = JoinSet::new();
            let mut rng = Rng::with_seed(1);
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, node.clone(), rng.fork()));
            }
        });
        Ok(Self { address, _task: task })
    }
}

async fn relay(client: TcpStream, node: String, mut rng: Rng) -> Result<()> {
    let server = TcpStream::connect(node).await?;
    [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let (mut requests, mut to_client) = client.into_split();
    let (mut answers, mut to_server) = server.into_split();
    // The rows of the request that each stream carries.
    let rows: Vec<_> = (0..=u16::MAX).map(|_| AtomicU16::new(0)).collect();
    let rows_of = |frame: &[u8]| &rows[usize::from(u16::from_be_bytes([frame[2], frame[3]]))];
    let ask = async {
        let mut unread = Vec::with_capacity(BUFFER);
        while requests.read_buf(&mut unread).await? > 0 {
            let note = |frame: &[u8]| {
                let count = if let [BATCH, _, _, _, _, _, high, low, ..] = frame[4..] {
                    u16::from_be_bytes([high, low])
                } else {
                    1
                };
                rows_of(frame).store(count, Ordering::Relaxed);
                true
            };
            to_server.write_all(&filter_frames(&mut unread, note)).await?;
        }
        Ok(())
    };
    let answer = async {
        let mut unread = Vec::with_capacity(BUFFER);
        let mut held = JoinSet::<Vec<u8>>::new();
        loop {
            tokio::select! {
                Some(frame) = held.join_next() => to_client.write_all(&frame?).await?,
                read = answers.read_buf(&mut unread) => {
                    anyhow::ensure!(read? > 0, "the node hung up");
                    let passes = |frame: &[u8]| {
                        let is_held = frame[4..] == ANSWER_TO_A_WRITE && rng.u16(..ONE_IN) < rows_of(frame).load(Ordering::Relaxed);
                        is_held.then(|| held.spawn(later(frame.to_vec()))).is_none()
                    };
                    to_client.write_all(&filter_frames(&mut unread, passes)).await?;
                }
            }
        }
    };
    tokio::select! {
        outcome = ask => outcome,
        outcome = answer => outcome,
    }
}

async fn later(frame: Vec<u8>) -> Vec<u8> {
    tokio::time::sleep(HOLD).await;
    frame
}

/// Takes the whole frames out of `unread`, and returns those that pass.
fn filter_frames(unread: &mut Vec<u8>, mut passes: impl FnMut(&[u8]) -> bool) -> Vec<u8> {
    let mut rest = &unread[..];
    let mut passed = Vec::with_capacity(unread.len());
    while let Some(&[.., a, b, c, d]) = rest.first_chunk::<HEADER>()
        && let Some(frame) = rest.split_off(..HEADER + u32::from_be_bytes([a, b, c, d]) as usize)
    {
        if passes(frame) {
            passed.extend_from_slice(frame);
        }
    }
    unread.drain(..unread.len() - rest.len());
    passed
}
