//! `unskew proxy` as a relay: its settings, its memory, and real drivers through it.

mod clients;
mod drivers;
mod process;
mod restarts;

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::unskew;

/// A child `unskew proxy`, in a folder of its own.
struct Proxy {
    child: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Proxy {
    fn command() -> Command {
        let mut command = unskew();
        command.args(["proxy", "--admin-listen", "127.0.0.1:0"]);
        command
    }

    fn start(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let mut child = command.current_dir(&folder).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address =
            line.trim().strip_prefix("unskew is listening on cql://").and_then(|text| text.parse().ok());
        let proxy = Self { child, address: address.unwrap_or(([0; 4], 0).into()), folder };
        assert!(address.is_some(), "the proxy does not start: {line}");
        proxy
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Printed from here, the log is shown only if the test fails.
        eprint!("{}", self.log());
    }
}
