//! A loopback proxy that fails as a network does.
//!
//! It can lose one reply: it passes a request on, withholds what comes back, and cuts the connection. And it can cut
//! off one process, whose connections it finds in `/proc`. TCP sends lost packets again, so what a cut holds back
//! arrives late, when the cut is mended.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{fs, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Time for the request to be carried out.
const BEFORE_THE_LOSS: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Requests,
    Replies,
    Both,
    /// Connections are closed, as by a firewall that rejects them.
    Reset,
}

pub struct Proxy {
    pub address: SocketAddr,
    faults: Arc<Faults>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Faults {
    /// The next request with these bytes loses its reply.
    bait: Mutex<Option<&'static str>>,
    lost_replies: AtomicUsize,
    /// By process id.
    cuts: watch::Sender<BTreeMap<u32, Cut>>,
    /// How often a cut has stopped a connection.
    stops: AtomicUsize,
}

impl Proxy {
    pub async fn start(address: SocketAddr, target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let faults = Arc::<Faults>::default();
        let shared = faults.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, from)) = listener.accept().await {
                let connection = Connection::new(shared.clone(), from, address);
                relays.spawn(connection.relay(client, target));
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, faults, _task: task })
    }

    pub fn arm(&self, bait: Option<&'static str>) {
        *self.faults.bait.lock().unwrap() = bait;
    }

    pub fn is_armed(&self) -> bool {
        self.faults.bait.lock().unwrap().is_some()
    }

    pub fn lost_replies(&self) -> usize {
        self.faults.lost_replies.load(Ordering::Relaxed)
    }

    /// Cuts the present and future connections of one process.
    pub fn cut(&self, pid: u32, cut: Cut) {
        self.faults.cuts.send_modify(|cuts| cuts.extend([(pid, cut)]));
    }

    /// Ends all cuts, and returns how often they stopped a connection.
    pub fn heal(&self) -> usize {
        self.faults.cuts.send_replace(BTreeMap::new());
        self.faults.stops.swap(0, Ordering::Relaxed)
    }
}

struct Connection {
    faults: Arc<Faults>,
    /// The client's end, and the proxy's.
    ends: [SocketAddr; 2],
    /// The client's socket, as `/proc/PID/fd` names it.
    socket: OnceLock<Option<PathBuf>>,
    /// By process id, whether that is the client.
    is_client: Mutex<BTreeMap<u32, bool>>,
}

impl Connection {
    fn new(faults: Arc<Faults>, client: SocketAddr, proxy: SocketAddr) -> Self {
        Self { faults, ends: [client, proxy], socket: OnceLock::new(), is_client: Mutex::default() }
    }

    async fn relay(self, mut client: TcpStream, target: SocketAddr) -> io::Result<()> {
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let is_doomed = AtomicBool::new(false);
        let requests = async {
            let mut buffer = vec![0; 64 << 10];
            while let length @ 1.. = self.past(Cut::Requests, from_client.read(&mut buffer).await).await? {
                is_doomed.store(self.matches_trigger(&buffer[..length]), Ordering::Relaxed);
                to_server.write_all(&buffer[..length]).await?;
                if is_doomed.load(Ordering::Relaxed) {
                    self.faults.lost_replies.fetch_add(1, Ordering::Relaxed);
                    tokio::time::sleep(BEFORE_THE_LOSS).await;
                    break;
                }
            }
            Ok(())
        };
        let replies = async {
            let mut buffer = vec![0; 64 << 10];
            while let length @ 1.. = self.past(Cut::Replies, from_server.read(&mut buffer).await).await? {
                if !is_doomed.load(Ordering::Relaxed) {
                    to_client.write_all(&buffer[..length]).await?;
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            () = self.until(|cut| cut == Some(Cut::Reset)) => {
                self.faults.stops.fetch_add(1, Ordering::Relaxed);
                Ok(())
            }
            ended = requests => ended,
            ended = replies => ended,
        }
    }

    fn matches_trigger(&self, request: &[u8]) -> bool {
        let is_in = |bait: &mut &str| request.windows(bait.len()).any(|bytes| bytes == bait.as_bytes());
        self.faults.bait.lock().unwrap().take_if(is_in).is_some()
    }

    /// Holds back what was read, the end of the stream too, while its direction is cut.
    async fn past<T>(&self, direction: Cut, read: T) -> T {
        let is_open = |cut| cut != Some(direction) && cut != Some(Cut::Both);
        if !is_open(self.cut_among(&self.faults.cuts.borrow())) {
            self.faults.stops.fetch_add(1, Ordering::Relaxed);
            self.until(is_open).await;
        }
        read
    }

    async fn until(&self, is_met: impl Fn(Option<Cut>) -> bool) {
        self.faults.cuts.subscribe().wait_for(|cuts| is_met(self.cut_among(cuts))).await.unwrap();
    }

    fn cut_among(&self, cuts: &BTreeMap<u32, Cut>) -> Option<Cut> {
        let mut is_client = self.is_client.lock().unwrap();
        let mut cuts = cuts.iter();
        cuts.find(|(pid, _)| *is_client.entry(**pid).or_insert_with(|| self.comes_from(**pid)))
            .map(|(_, cut)| *cut)
    }

    fn comes_from(&self, pid: u32) -> bool {
        let Some(socket) = self.socket.get_or_init(|| find_socket(self.ends)) else { return false };
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == *socket))
    }
}

/// `None` once it is closed.
fn find_socket(ends: [SocketAddr; 2]) -> Option<PathBuf> {
    let [local, remote] = ends.map(|end| match end {
        SocketAddr::V4(end) => format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port()),
        SocketAddr::V6(_) => panic!("{end} is not IPv4"),
    });
    let ends = format!("{local} {remote}");
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let inode = table.lines().find(|line| line.contains(&ends))?.split_whitespace().nth(9)?;
    Some(format!("socket:[{inode}]").into())
}

#[tokio::test]
async fn the_baited_request_arrives_and_its_reply_does_not() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), listener.local_addr().unwrap()).await.unwrap();
    proxy.arm(Some("bait"));
    let mut client = TcpStream::connect(proxy.address).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    for (request, reply) in [(b"safe", "ok"), (b"bait", "")] {
        let mut arrived = [0; 4];
        let mut came_back = String::new();
        client.write_all(request).await.unwrap();
        server.read_exact(&mut arrived).await.unwrap();
        server.write_all(b"ok").await.unwrap();
        (&mut client).take(2).read_to_string(&mut came_back).await.unwrap();
        assert_eq!((&arrived, &*came_back), (request, reply));
    }
    assert_eq!((proxy.lost_replies(), proxy.is_armed()), (1, false));
}

#[tokio::test]
async fn a_cut_holds_back_one_direction_of_one_process_until_it_is_mended() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), listener.local_addr().unwrap()).await.unwrap();
    proxy.cut(std::os::unix::process::parent_id(), Cut::Reset);
    proxy.cut(std::process::id(), Cut::Requests);
    let mut client = TcpStream::connect(proxy.address).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    client.write_u8(1).await.unwrap();
    server.write_u8(2).await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 2);
    assert!(tokio::time::timeout(Duration::from_millis(100), server.read_u8()).await.is_err());
    assert_eq!(proxy.heal(), 1);
    assert_eq!(server.read_u8().await.unwrap(), 1);
    proxy.cut(std::process::id(), Cut::Reset);
    assert!(client.read_u8().await.is_err());
}
