//! Which servers to believe.
//!
//! It is the usual check of a chain and a name, with two additions. A server may present one of the trusted
//! certificates itself, as it does with one from `openssl req -x509`. And the name can be left unchecked, since the
//! nodes of a database are dialled by address and often share one certificate.

use std::path::Path;
use std::sync::Arc;

use crate::{Error, Result};
use arc_swap::ArcSwap;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::tls::{Identity, certificates, internal, provider, read};

#[derive(Debug)]
struct Authorities {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// Clones share their authorities.
#[derive(Clone, Debug)]
pub struct Trust {
    authorities: Arc<ArcSwap<Authorities>>,
    checks_names: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// The authorities in a PEM file, or else those of the operating system.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        match file {
            Some(path) => Self::of(path.display(), certificates(path.display(), &read(path)?)?),
            None => {
                Self::of("the system's store of authorities", rustls_native_certs::load_native_certs().certs)
            }
        }
    }

    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        Self::of("the CA", certificates("the CA", pem)?)
    }

    fn of(name: impl std::fmt::Display, certificates: Vec<CertificateDer<'static>>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        if roots.is_empty() {
            return Err(Error::invalid(name, "holds no certificate that can be used"));
        }
        let algorithms = provider().signature_verification_algorithms;
        let authorities = ArcSwap::from_pointee(Authorities { roots, certificates }).into();
        Ok(Self { authorities, checks_names: true, algorithms })
    }

    /// Takes the authorities of `new`, for the connections that are made from now on.
    pub fn renew(&self, new: &Self) {
        self.authorities.store(new.authorities.load_full());
    }

    /// Believes any server whose certificate the authorities signed, whatever it is called.
    pub fn whatever_the_name(self) -> Self {
        Self { checks_names: false, ..self }
    }

    /// `own` is shown to servers that ask for a certificate.
    pub fn client_config(self, own: Option<&Identity>) -> Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(internal)?.dangerous().with_custom_certificate_verifier(Arc::new(self));
        Ok(Arc::new(match own {
            Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.load()?))),
            None => builder.with_no_client_auth(),
        }))
    }

    /// An authority's certificate is refused as a server's only after its dates have been found good.
    fn is_trusted_itself(&self, certificate: &CertificateDer<'_>, refusal: &rustls::Error) -> bool {
        let rustls::Error::InvalidCertificate(CertificateError::Other(cause)) = refusal else { return false };
        cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
            && self.authorities.load().certificates.iter().any(|trusted| trusted == certificate)
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let roots = &self.authorities.load().roots;
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all).or_else(
            |refusal| if self.is_trusted_itself(certificate, &refusal) { Ok(()) } else { Err(refusal) },
        )?;
        if self.checks_names {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
#[cfg(feature = "testing")]
mod tests {
    use super::*;
    use crate::tls::testing::Authority;

    fn accepts(trust: &Trust, pem: &str, name: &'static str, year: u64) -> bool {
        let now = UnixTime::since_unix_epoch(std::time::Duration::from_secs((year - 1970) * 31_557_600));
        let chain = certificates("", pem.as_bytes()).unwrap();
        trust.verify_server_cert(&chain[0], &[], &name.try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn a_server_needs_the_signature_the_name_and_the_date() {
        let ours = Authority::new();
        let theirs = Authority::new();
        let trust = Trust::from_pem(ours.pem().as_bytes()).unwrap();
        let nameless = trust.clone().whatever_the_name();
        for (good, foreign) in [(ours.issue().0, theirs.issue().0), (ours.pem(), theirs.pem())] {
            assert!(accepts(&trust, &good, "127.0.0.1", 2030) && accepts(&nameless, &good, "other", 2030));
            assert!(!accepts(&trust, &good, "other", 2030) && !accepts(&nameless, &good, "other", 5000));
            assert!(!accepts(&nameless, &foreign, "127.0.0.1", 2030));
        }
    }
}
