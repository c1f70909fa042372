//! Versions, options, logins and TLS.

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use unskew_base::tls::testing::Authority;
use unskew_base::tls::{Acceptor, Identity, Trust};
use unskew_base::{Env, ErrorKind};

use super::*;
use crate::relay::{Config, UpstreamTls};
use crate::{PassThrough, Relay, Role};

#[tokio::test]
async fn another_version_is_refused_in_a_frame_that_its_client_can_read() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let cases: [(&[u8], &[u8]); 5] = [
        (&[2, 0, 7, 5, 0, 0, 0, 0], &[0x82, 0, 7, 0]),
        (&[3, 0, 1, 7, 5, 0, 0, 0, 0], &[0x83, 0, 1, 7, 0]),
        (&[6, 0x10, 0, 7, 5, 0, 0, 0, 0], &[0x85, 0, 0, 7, 0]),
        (&[0x41, 0, 0, 7, 5, 0, 0, 0, 0], &[0x85, 0, 0, 7, 0]),
        (&[0x42, 0, 0, 7, 1, 0, 0, 0, 2, 0, 0], &[0x85, 0, 0, 7, 0]),
    ];
    for (request, header) in cases {
        let mut socket = TcpStream::connect(proxy.address).await.unwrap();
        socket.write_all(request).await.unwrap();
        let mut answer = Vec::new();
        soon(socket.read_to_end(&mut answer)).await.unwrap();
        let rest = &mut Cursor(answer.strip_prefix(header).unwrap());
        assert_eq!(rest.count(), Ok(answer.len() - header.len() - 4));
        assert_eq!(rest.int(), Ok(code::PROTOCOL));
        assert!(rest.string().unwrap().starts_with("Invalid or unsupported protocol version"));
    }
}

#[tokio::test]
async fn supported_lists_only_what_the_proxy_has() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut client = Client::connect(proxy.address, Version::V5).await;
    let answer = client.ask(Envelope::new(Version::V5, Opcode::OPTIONS, Vec::new())).await;
    let body = &mut Cursor(&answer.body);
    let count = body.short().unwrap();
    let option = |_| format!("{}={}", body.string().unwrap(), body.string_list().unwrap().join(","));
    let options: Vec<_> = (0..count).map(option).collect();
    assert_eq!(options, ["CQL_VERSION=3.4.7", "COMPRESSION=snappy,lz4", "PROTOCOL_VERSIONS=4/v4,5/v5"]);
    for lacking in ["zstd", "snappy"] {
        assert_eq!(code_of(&client.startup(Some(lacking)).await), Some(code::PROTOCOL));
    }
    assert_eq!(client.startup(Some("LZ4")).await.opcode, Opcode::READY);
}

#[tokio::test]
async fn a_role_counts_only_once_the_database_has_accepted_it() {
    let database = Database::echoing().await;
    database.state.lock().authenticator = Some(PASSWORD_AUTHENTICATOR);
    let (proxy, mut calls) = holding(&database).await;
    let mut client = Client::start(proxy.address, Version::V5, Some("lz4")).await;
    assert_eq!(
        error_of(&client.log_in("admin", "guess").await),
        Some((code::BAD_CREDENTIALS, "wrong password"))
    );
    assert_eq!(code_of(&client.query("hold").await), Some(code::PROTOCOL));
    assert_eq!(client.log_in("app", PASSWORD).await.opcode, Opcode::AUTH_SUCCESS);
    assert_eq!(code_of(&client.log_in("admin", "guess").await), Some(code::BAD_CREDENTIALS));
    assert_eq!(calls.of(&mut client, 1).await.context().role, Role::Named("app".into()));
}

#[tokio::test]
async fn logins_that_the_proxy_cannot_read_equal_no_other() {
    let database = Database::echoing().await;
    database.state.lock().authenticator = Some("com.example.TokenAuthenticator");
    let (proxy, mut calls) = holding(&database).await;
    let mut context = async || {
        let mut client = proxy.client().await;
        client.log_in("app", PASSWORD).await;
        calls.of(&mut client, 1).await.context().clone()
    };
    assert_ne!(context().await, context().await);
}

#[tokio::test]
async fn two_hundred_logins_at_once_each_get_their_own_answer() {
    let database = Database::echoing().await;
    database.state.lock().authenticator = Some(PASSWORD_AUTHENTICATOR);
    let proxy = Proxy::before(&database).await;
    let log_in = async |number: usize| {
        let (password, expected) = [(PASSWORD, Opcode::AUTH_SUCCESS), ("guess", Opcode::ERROR)][number % 2];
        assert_eq!(proxy.client().await.log_in("app", password).await.opcode, expected);
    };
    join_all((0..200).map(log_in)).await;
}

#[tokio::test]
async fn a_database_that_takes_roles_from_certificates_is_refused() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    database.state.lock().authenticator = Some("org.apache.cassandra.auth.MutualTlsAuthenticator");
    let refusal = Relay::start(database.config(), Env::system()).await.err().unwrap();
    assert_eq!(refusal.kind, ErrorKind::FailedPrecondition);

    let mut client = Client::connect(proxy.address, Version::V4).await;
    assert!(error_of(&client.startup(None).await).unwrap().1.contains("MutualTlsAuthenticator"));
    assert_eq!(client.try_receive().await, None);
}

#[tokio::test]
async fn tls_works_on_both_sides_and_a_strange_database_is_not_believed() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let authority = Authority::new();
    let (cert, key) = authority.issue();
    let tls = Acceptor::new(Identity { cert: file("cert", cert), key: file("key", key) }).unwrap();
    let database = Database::echoing().await;
    database.state.lock().tls = tls.clone();
    for (trusted, expected) in [(authority.pem(), None), (Authority::new().pem(), Some(code::OVERLOADED))] {
        let upstream_tls = Some(UpstreamTls { ca: Some(file("ca", trusted)), ..Default::default() });
        let config = Config { tls: tls.clone(), upstream_tls, ..database.config() };
        let proxy = Proxy::start(config, Arc::new(PassThrough)).await;
        let trust = Trust::from_pem(authority.pem().as_bytes()).unwrap().client_config(None).unwrap();
        let socket = TcpStream::connect(proxy.address).await.unwrap();
        let socket = TlsConnector::from(trust).connect(proxy.address.ip().into(), socket).await.unwrap();
        let mut client = Client::over(Box::new(socket), Version::V5);
        assert_eq!(code_of(&client.startup(None).await), expected);
        assert_eq!(proxy.relay.is_ready(), expected.is_none());
        if expected.is_none() {
            let text = "x".repeat(300_000);
            assert_eq!(cell_of(&client.query(&text).await), text.as_bytes());
        }
    }
}
