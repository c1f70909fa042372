//! TLS from PEM files: an [`Acceptor`] for listeners, and a [`Trust`] for connections to others.

mod acceptor;
mod identity;
mod stream;
#[cfg(feature = "testing")]
pub mod testing;
mod trust;

use std::path::Path;
use std::sync::Arc;

use crate::{Error, ErrorKind, Result};
pub use acceptor::Acceptor;
pub use identity::Identity;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
pub use stream::Stream;
pub use trust::Trust;

/// Named, since an application that links another provider too has no default.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Error::invalid(path.display(), format_args!("cannot be read: {error}")))
}

fn certificates(name: impl std::fmt::Display, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| Error::invalid(name, "holds no certificate in PEM"))
}

fn internal(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format_args!("TLS cannot be set up: {error}"))
}
