//! The process, before a mock database.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::Proxy;
use crate::support::{Output, eventually};

const STARTUP: u8 = 1;
const READY: u8 = 2;
const QUERY: u8 = 7;
const RESULT: u8 = 8;
/// Keeps what the kernel holds for a thousand connections small.
const SOCKET_BUFFER: u32 = 8 << 10;

fn socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(SOCKET_BUFFER).unwrap();
    socket
}

fn header(first: u8, stream: [u8; 2], opcode: u8, length: usize) -> Vec<u8> {
    [&[first, 0][..], &stream, &[opcode], &(length as u32).to_be_bytes()].concat()
}

async fn receive(socket: &mut TcpStream) -> std::io::Result<([u8; 9], Vec<u8>)> {
    let mut header = [0; 9];
    socket.read_exact(&mut header).await?;
    let mut body = vec![0; u32::from_be_bytes(header[5..].try_into().unwrap()) as usize];
    socket.read_exact(&mut body).await?;
    Ok((header, body))
}

/// Its queries are numbers, and each is answered with that many bytes. `slow` takes a second.
fn database() -> String {
    async fn serve(mut socket: TcpStream) -> std::io::Result<()> {
        static ZEROS: [u8; 1 << 20] = [0; 1 << 20];
        loop {
            let ([_, _, high, low, opcode, ..], body) = receive(&mut socket).await?;
            let text = String::from_utf8_lossy(body.get(4..body.len().saturating_sub(3)).unwrap_or_default());
            if text == "slow" {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            let (opcode, size) =
                if opcode == STARTUP { (READY, 0) } else { (RESULT, text.parse().unwrap_or(4)) };
            socket.write_all(&header(0x84, [high, low], opcode, size)).await?;
            socket.write_all(&ZEROS[..size]).await?;
        }
    }
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_send_buffer_size(8 * SOCKET_BUFFER).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(1024).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}

async fn client(proxy: &Proxy, socket: TcpSocket) -> TcpStream {
    let mut socket = socket.connect(proxy.address).await.unwrap();
    socket.write_all(&[header(4, [0, 0], STARTUP, 2), vec![0, 0]].concat()).await.unwrap();
    assert_eq!(receive(&mut socket).await.unwrap().0[4], READY);
    socket
}

fn query(stream: u16, text: &str) -> Vec<u8> {
    let body = [&(text.len() as u32).to_be_bytes(), text.as_bytes(), &[0, 1, 0]].concat();
    [header(4, stream.to_be_bytes(), QUERY, body.len()), body].concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_clients_that_stop_reading_take_under_256_mib() {
    crate::support::raise_file_limit();
    let proxy = Proxy::start(Proxy::command().args(["--listen", "127.0.0.1:0", "--upstream", &database()]));
    let mut deaf = Vec::new();
    for _ in 0..1000 {
        deaf.push(client(&proxy, socket()).await);
    }
    for (socket, size) in deaf.iter_mut().zip(["15000", "1000000"].into_iter().cycle()) {
        let queries: Vec<_> = (0..100).flat_map(|stream| query(stream, size)).collect();
        socket.write_all(&queries).await.unwrap();
    }
    eventually("a client to be closed", async || proxy.log().contains("does not read").then_some(())).await;
    let mut reader = client(&proxy, TcpSocket::new_v4().unwrap()).await;
    reader.write_all(&query(0, "15000")).await.unwrap();
    assert_eq!(receive(&mut reader).await.unwrap().1.len(), 15_000);

    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.child.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    println!("the peak is {peak} KiB");
    assert!(peak.parse::<u32>().unwrap() < 256 << 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_and_variables_set_it_up_and_sigterm_drains_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("proxy.toml");
    std::fs::write(
        &file,
        format!("upstream = ['{}']\nlisten = '127.0.0.1:0'\nmax_request = '1MiB'", database()),
    )
    .unwrap();
    let mut proxy =
        Proxy::start(Proxy::command().arg("--config").arg(&file).env("UNSKEW_MAX_REQUEST", "1KiB"));
    let mut large = client(&proxy, socket()).await;
    large.write_all(&query(0, &"x".repeat(2000))).await.unwrap();
    assert!(receive(&mut large).await.unwrap().1.ends_with(b"too large"));

    let mut busy = client(&proxy, socket()).await;
    busy.write_all(&[query(0, "4"), query(1, "slow")].concat()).await.unwrap();
    receive(&mut busy).await.unwrap();
    kill_process(Pid::from_child(&proxy.child), Signal::TERM).unwrap();
    assert_eq!(receive(&mut busy).await.unwrap().0[3..5], [1, RESULT]);
    assert!(eventually("the proxy to end", async || proxy.child.try_wait().unwrap()).await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_setting_is_refused_by_name() {
    let upstream = database();
    Output::of(&mut Proxy::command()).fails(1, "--upstream");
    Output::of(Proxy::command().env("UNSKEW_UPSTRAEM", &upstream)).fails(1, "did you mean UNSKEW_UPSTREAM?");
    for (flags, problem) in [
        ("--mode sidecar --peers 127.0.0.1:1", "NODE_IP=HOST:PORT"),
        (&format!("--mode sidecar --upstream {upstream}"), "a sidecar needs one node"),
        (&format!("--listen {upstream}"), "the proxy's own address"),
        (&format!("--listen {}", upstream.replace("127.0.0.1", "0.0.0.0")), "the proxy's own address"),
        ("--advertise 0.0.0.0:9043", "no address that a driver can dial"),
        ("--upstream-tls-cert cert.pem", "go together"),
        ("--upstream-tls --listen 0.0.0.0:0", "--insecure-plaintext"),
    ] {
        Output::of(Proxy::command().args(["--upstream", &upstream]).args(flags.split(' '))).fails(1, problem);
    }
}
