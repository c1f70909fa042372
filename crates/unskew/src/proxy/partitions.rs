//! The settings of a proxy's protection and of its admin address.

use std::net::SocketAddr;
use std::path::PathBuf;

use unskew_proxy::protect;
use unskew_server::{ProxyAdminConfig, Security};

#[derive(clap::Args)]
#[command(next_help_heading = "Partitions")]
pub(super) struct Partitions {
    /// The address of the dashboard, the metrics and the API. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7070")]
    admin_listen: SocketAddr,
    /// The admin addresses of the other proxies, for blocks and figures [default: their hosts, at this proxy's admin
    /// port]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    admin_peers: Vec<String>,
    /// Only count: share, limit and rescue no read. Blocks still hold
    #[arg(long)]
    watch_only: bool,
    /// How many reads of one partition run at once [default: 16]
    #[arg(long, value_name = "COUNT")]
    partition_reads: Option<usize>,
    /// Where blocks are kept. It is made for the first one
    #[arg(long, value_name = "FILE", default_value = "./unskew-blocks.json")]
    blocks_file: PathBuf,
}

impl Partitions {
    pub fn protection(&self) -> protect::Config {
        let usual = protect::Config::new(self.blocks_file.clone());
        let partition_reads = self.partition_reads.unwrap_or(usual.partition_reads);
        protect::Config { is_on: !self.watch_only, partition_reads, ..usual }
    }

    pub fn admin(self, security: Security, cql: SocketAddr) -> ProxyAdminConfig {
        ProxyAdminConfig { listen: self.admin_listen, security, cql, peers: self.admin_peers }
    }
}
