//! How a connection to the database is secured: the options of a `cql://` URL for a login and for TLS.

use std::path::PathBuf;

use scylla::client::session_builder::SessionBuilder;
use unskew_base::tls::{Identity, Trust};
use unskew_base::{Error, SecretSource};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Security {
    pub user: Option<String>,
    pub password: Option<SecretSource>,
    /// Each of the later fields implies it.
    pub tls: bool,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Any certificate of the `ca` will do, whatever address it is for.
    pub any_name: bool,
    /// A login without TLS is meant.
    pub insecure_plaintext: bool,
}

impl Security {
    /// Holds the password, where the URL names a user and no source.
    pub const PASSWORD_VARIABLE: &str = "UNSKEW_STORE_PASSWORD";
    pub(crate) const OPTIONS: &str = "user, password_file, password_env, tls, tls_ca, tls_cert, tls_key, tls_verify and insecure_plaintext";

    /// Tells whether the option is one of these.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match (name, value) {
            ("password", _) => {
                return Err("a password does not belong in a URL; give password_file or password_env".into());
            }
            ("user", _) => self.user = Some(value.into()),
            ("password_file", _) => self.password = Some(SecretSource::File(value.into())),
            ("password_env", _) => self.password = Some(SecretSource::Variable(value.into())),
            ("tls", "true") => {}
            ("tls", _) => return Err("the option tls must be true, or be left out".into()),
            ("tls_ca", _) => self.ca = Some(value.into()),
            ("tls_cert", _) => self.cert = Some(value.into()),
            ("tls_key", _) => self.key = Some(value.into()),
            ("tls_verify", "full" | "ca") => self.any_name = value == "ca",
            ("tls_verify", _) => return Err("the option tls_verify must be full or ca".into()),
            ("insecure_plaintext", "true") => self.insecure_plaintext = true,
            ("insecure_plaintext", _) => {
                return Err("the option insecure_plaintext must be true, or be left out".into());
            }
            _ => return Ok(false),
        }
        self.tls |= name.starts_with("tls");
        if value.is_empty() { Err(format!("the option {name} needs a value")) } else { Ok(true) }
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match self {
            Self { user: None, password: Some(_), .. } => Err("a password needs the option user"),
            Self { cert, key, .. } if cert.is_some() != key.is_some() => {
                Err("tls_cert and tls_key go together")
            }
            Self { any_name: true, ca: None, .. } => Err("tls_verify=ca needs the option tls_ca"),
            // Also for a host on loopback, since the driver goes on to every node that it learns of.
            Self { user: Some(_), tls: false, insecure_plaintext: false, .. } => {
                Err("without TLS anyone on the way could read the password; add tls=true or tls_ca, or \
                 insecure_plaintext=true if that is meant")
            }
            _ => Ok(()),
        }
    }

    /// As they stand in a URL.
    pub(crate) fn options(&self) -> impl Iterator<Item = String> {
        let file =
            |name, path: &Option<PathBuf>| path.as_ref().map(|path| format!("{name}={}", path.display()));
        let password = self.password.as_ref().map(|source| match source {
            SecretSource::File(path) => format!("password_file={}", path.display()),
            SecretSource::Variable(name) => format!("password_env={name}"),
        });
        let options = [
            self.user.as_ref().map(|user| format!("user={user}")),
            password,
            self.tls.then(|| "tls=true".into()),
            file("tls_ca", &self.ca),
            file("tls_cert", &self.cert),
            file("tls_key", &self.key),
            self.any_name.then(|| "tls_verify=ca".into()),
            self.insecure_plaintext.then(|| "insecure_plaintext=true".into()),
        ];
        options.into_iter().flatten()
    }

    /// Reads the password and the certificates.
    pub fn apply(&self, mut builder: SessionBuilder) -> Result<SessionBuilder, Error> {
        if let Some(user) = &self.user {
            let source =
                self.password.clone().unwrap_or(SecretSource::Variable(Self::PASSWORD_VARIABLE.into()));
            builder = builder.user(user, source.load()?.expose());
        }
        if self.tls {
            let trust = Trust::load(self.ca.as_deref())?;
            let trust = if self.any_name { trust.whatever_the_name() } else { trust };
            let own = self.cert.clone().zip(self.key.clone()).map(|(cert, key)| Identity { cert, key });
            builder = builder.tls_context(Some(trust.client_config(own.as_ref())?));
        }
        Ok(builder)
    }
}
