//! The server's side. A certificate that is renewed in its files is used without a restart.

use std::sync::Arc;
use std::time::Duration;

use crate::{Env, Result};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::tls::{Identity, Stream, internal, provider};

const RELOAD: Duration = Duration::from_secs(5);

/// The default one speaks no TLS.
#[derive(Clone, Debug, Default)]
pub struct Acceptor(Option<(Arc<ServerConfig>, Arc<Current>)>);

#[derive(Debug)]
struct Current {
    files: Identity,
    key: RwLock<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.key.read().clone())
    }
}

impl Acceptor {
    pub fn new(files: Identity) -> Result<Self> {
        let current = Arc::new(Current { key: RwLock::new(files.load()?.into()), files });
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder.map_err(internal)?.with_no_client_auth().with_cert_resolver(current.clone());
        // A Redis client names no protocol, and is served all the same.
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Some((config.into(), current))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// It does not wait: the handshake is made by whoever first uses the stream.
    pub fn accept(&self, socket: TcpStream) -> Stream {
        drop(socket.set_nodelay(true));
        match &self.0 {
            Some((config, _)) => Stream::shaking(TlsAcceptor::from(config.clone()).accept(socket)),
            None => Stream::plain(socket),
        }
    }

    /// Files that are faulty, or half renewed, leave the last good certificate in use. It blocks.
    pub fn reload(&self) -> Result<()> {
        let Some((_, current)) = &self.0 else { return Ok(()) };
        let key = current.files.load()?;
        if key.cert != current.key.read().cert {
            *current.key.write() = key.into();
            tracing::info!("took up a new TLS certificate");
        }
        Ok(())
    }

    pub async fn reload_forever(self, env: Env) {
        let mut reported = None;
        while self.is_on() {
            env.sleep(RELOAD).await;
            let acceptor = self.clone();
            let failure = env.compute(move || acceptor.reload()).await.err();
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!(%error, "the TLS certificate in use stays");
            }
            reported = failure;
        }
    }
}
