//! A loopback proxy that loses replies: it passes a request on, withholds what comes back, and cuts the connection.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Time for the request to be carried out.
const BEFORE_THE_CUT: Duration = Duration::from_millis(150);

pub struct Proxy {
    pub address: SocketAddr,
    trap: Arc<Trap>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Trap {
    /// The next request with these bytes loses its reply.
    bait: Mutex<Option<&'static str>>,
    cuts: AtomicUsize,
}

impl Proxy {
    pub async fn start(address: SocketAddr, target: SocketAddr) -> io::Result<Self> {
        let (listener, trap, mut task) =
            (TcpListener::bind(address).await?, Arc::<Trap>::default(), JoinSet::new());
        let (address, shared) = (listener.local_addr()?, trap.clone());
        task.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, target, shared.clone()));
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, trap, _task: task })
    }

    pub fn arm(&self, bait: Option<&'static str>) {
        *self.trap.bait.lock().unwrap() = bait;
    }

    pub fn is_armed(&self) -> bool {
        self.trap.bait.lock().unwrap().is_some()
    }

    pub fn cuts(&self) -> usize {
        self.trap.cuts.load(Ordering::Relaxed)
    }
}

impl Trap {
    fn springs(&self, request: &[u8]) -> bool {
        let is_in = |bait: &mut &str| request.windows(bait.len()).any(|bytes| bytes == bait.as_bytes());
        self.bait.lock().unwrap().take_if(is_in).is_some()
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr, trap: Arc<Trap>) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let is_doomed = AtomicBool::new(false);
    let requests = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            is_doomed.store(trap.springs(&buffer[..length]), Ordering::Relaxed);
            to_server.write_all(&buffer[..length]).await?;
            if is_doomed.load(Ordering::Relaxed) {
                trap.cuts.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(BEFORE_THE_CUT).await;
                break;
            }
        }
        Ok(())
    };
    let replies = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            if !is_doomed.load(Ordering::Relaxed) {
                to_client.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = requests => ended,
        ended = replies => ended,
    }
}

#[tokio::test]
async fn the_baited_request_arrives_and_its_reply_does_not() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), listener.local_addr().unwrap()).await.unwrap();
    proxy.arm(Some("bait"));
    let mut client = TcpStream::connect(proxy.address).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    for (request, reply) in [(b"safe", "ok"), (b"bait", "")] {
        let (mut arrived, mut came_back) = ([0; 4], String::new());
        client.write_all(request).await.unwrap();
        server.read_exact(&mut arrived).await.unwrap();
        server.write_all(b"ok").await.unwrap();
        (&mut client).take(2).read_to_string(&mut came_back).await.unwrap();
        assert_eq!((&arrived, &*came_back), (request, reply));
    }
    assert_eq!((proxy.cuts(), proxy.is_armed()), (1, false));
}
