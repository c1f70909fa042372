//! Forged page tokens and extreme times, sent to a real server. It answers or refuses, and never panics or swells.

mod times;
mod tokens;

use std::fs;
use std::process::Command;

use unskew_store::Location;

use crate::support::{Server, Site};

/// How far a server's peak memory may grow while it is fuzzed.
const GROWTH_KIB: u64 = 128 << 10;

struct Watched {
    server: Server,
    pid: String,
    site: Site,
}

impl Watched {
    async fn start() -> Self {
        let site = Site::new().await;
        let file = tempfile::NamedTempFile::new().unwrap();
        let serve = Server::command_at("127.0.0.1:0", &site.location);
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ > "$0"; exec "$@""#]).arg(file.path());
        // With huge pages, each thread that happens to start adds megabytes.
        command.arg(serve.get_program()).args(serve.get_args()).env("MIMALLOC_ALLOW_THP", "0");
        let server = Server::launch(command, |client| client).await;
        Self { server, pid: fs::read_to_string(file).unwrap().trim().into(), site }
    }

    fn is_embedded(&self) -> bool {
        matches!(self.site.location, Location::Embedded(_))
    }

    fn peak_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse().unwrap()
    }

    fn check_unharmed(&self, peak_kib_before: u64) {
        assert!(!self.server.log().contains("panicked"));
        assert!(
            self.peak_kib() <= peak_kib_before + GROWTH_KIB,
            "{peak_kib_before} to {} KiB",
            self.peak_kib()
        );
    }
}
