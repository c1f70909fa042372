//! A certificate with its key.

use std::path::PathBuf;

use crate::{Error, Result};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use crate::tls::{certificates, provider, read};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The chain, with the certificate itself first.
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    pub(crate) fn load(&self) -> Result<CertifiedKey> {
        let chain = certificates(self.cert.display(), &read(&self.cert)?)?;
        // The parser's own error can quote the file.
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .map_err(|_| Error::invalid(self.key.display(), "holds no unencrypted private key in PEM"))?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
            Error::invalid(self.key.display(), format_args!("is no key for {}: {error}", self.cert.display()))
        })
    }
}
