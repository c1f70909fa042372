//! A proxy before one Cassandra node that holds back the answer to one write in a thousand for 200 ms.
//!
//! CQL answers name their requests, so the others overtake a held one, as they would a slow write.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const ONE_IN: u32 = 1_000;
const HOLD: Duration = Duration::from_millis(200);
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
        let (listener, node, mut task) =
            (TcpListener::bind("127.0.0.1:0").await?, node.to_owned(), JoinSet::new());
        let address = listener.local_addr()?;
        task.spawn(async move {
            let (mut connections, mut rng) = (JoinSet::new(), Rng::with_seed(1));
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
    let ((mut requests, mut to_client), (mut answers, mut to_server)) =
        (client.into_split(), server.into_split());
    let answer = async {
        let (mut unread, mut held) = (Vec::with_capacity(64 << 10), JoinSet::<Vec<u8>>::new());
        loop {
            tokio::select! {
                Some(frame) = held.join_next() => to_client.write_all(&frame?).await?,
                read = answers.read_buf(&mut unread) => {
                    anyhow::ensure!(read? > 0, "the node hung up");
                    to_client.write_all(&sort(&mut unread, &mut rng, &mut held)).await?;
                }
            }
        }
    };
    tokio::select! {
        copied = tokio::io::copy(&mut requests, &mut to_server) => Ok(copied.map(drop)?),
        outcome = answer => outcome,
    }
}

/// Takes the whole frames out of `unread`, and returns those that are not held.
fn sort(unread: &mut Vec<u8>, rng: &mut Rng, held: &mut JoinSet<Vec<u8>>) -> Vec<u8> {
    let (mut rest, mut passed) = (&unread[..], Vec::with_capacity(unread.len()));
    while let Some(&[.., a, b, c, d]) = rest.first_chunk::<HEADER>()
        && let Some(frame) = rest.split_off(..HEADER + u32::from_be_bytes([a, b, c, d]) as usize)
    {
        if frame[4..] == ANSWER_TO_A_WRITE && rng.u32(..ONE_IN) == 0 {
            let frame = frame.to_vec();
            held.spawn(async move {
                tokio::time::sleep(HOLD).await;
                frame
            });
        } else {
            passed.extend_from_slice(frame);
        }
    }
    unread.drain(..unread.len() - rest.len());
    passed
}
