//! A relay before one Cassandra node that delays every byte by half a millisecond, each way.
//!
//! It runs on threads, because the runtime's timer cannot wait for less than a millisecond.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

const DELAY: Duration = Duration::from_micros(500);
const BUFFER: usize = 256 << 10;

/// It takes no more connections once this is dropped. The others end with their clients.
pub struct Distance {
    pub address: SocketAddr,
    _task: JoinSet<io::Result<()>>,
}

impl Distance {
    pub async fn before(node: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let node = node.to_owned();
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                let client = listener.accept().await?.0.into_std()?;
                client.set_nonblocking(false)?;
                let server = TcpStream::connect(&node)?;
                relay(client.try_clone()?, server.try_clone()?)?;
                relay(server, client)?;
            }
        });
        Ok(Self { address, _task: task })
    }
}

/// One thread reads while the other waits, so the delay does not limit the throughput.
fn relay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, underway) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; BUFFER];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + DELAY, buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let passed = underway.into_iter().try_for_each(|(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        passed.and(to.shutdown(Shutdown::Both))
    });
    Ok(())
}
