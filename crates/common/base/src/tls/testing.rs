//! Certificates for `127.0.0.1` and `localhost`, made on the spot.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

fn loopback(name: &str) -> (CertificateParams, KeyPair) {
    let mut params =
        CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).expect("they are names");
    params.distinguished_name.push(DnType::CommonName, name);
    (params, KeyPair::generate().expect("a key can be made"))
}

impl Authority {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        let (mut params, key) = loopback("test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, key).expect("it can sign"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key, in PEM.
    pub fn issue(&self) -> (String, String) {
        let (params, key) = loopback("test server");
        (params.signed_by(&key, &self.0).expect("it can sign").pem(), key.serialize_pem())
    }
}
