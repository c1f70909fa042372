//! A certificate for a Java server on loopback, which its clients can trust.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Of the key store, and of the one user of a locked server. It guards nothing.
pub const PASSWORD: &str = "cassandra";

pub struct Keystore(pub PathBuf);

impl Keystore {
    /// The key and its certificate, in PKCS #12.
    pub fn keys(&self) -> PathBuf {
        self.0.join("keys.p12")
    }

    pub fn certificate(&self) -> PathBuf {
        self.0.join("certificate.pem")
    }

    pub fn password_file(&self) -> PathBuf {
        self.0.join("password")
    }

    /// Makes the files, unless they exist, with the `keytool` that stands beside `java`.
    pub fn create(&self, java: &Path, address: IpAddr) -> Result<()> {
        if self.password_file().exists() {
            return Ok(());
        }
        let keytool = |arguments: &[&str]| {
            let mut command = Command::new(java.with_file_name("keytool"));
            command
                .args(arguments)
                .args(["-alias", "server", "-storepass", PASSWORD, "-keystore"])
                .arg(self.keys());
            let output = command.output().context("cannot run keytool")?;
            ensure!(output.status.success(), "keytool: {}", String::from_utf8_lossy(&output.stdout).trim());
            Ok(output.stdout)
        };
        // keytool refuses the keys that an interrupted run has left.
        let _ = std::fs::remove_file(self.keys());
        let name = format!("san=ip:{address}");
        keytool(&["-genkeypair", "-keyalg", "EC", "-validity", "3650", "-dname", "CN=test", "-ext", &name])?;
        std::fs::write(self.certificate(), keytool(&["-exportcert", "-rfc"])?)?;
        Ok(std::fs::write(self.password_file(), PASSWORD)?)
    }
}
