//! Project commands, run as `cargo xtask`.
//!
//! A server written in Java is fetched by [`maven`], checked against [`java`] and run in the background by
//! [`daemon`]. Its own module holds only its configuration and its command line.

mod cassandra;
mod daemon;
mod drivers;
mod faketime;
mod faults;
mod gocql;
mod java;
mod kafka;
mod keystore;
mod maven;
mod release;
mod suite;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Project commands")]
enum Command {
    /// Run a real Apache Cassandra on loopback. Needs Java 11 or 17, and Maven
    Cassandra {
        #[command(flatten)]
        settings: cassandra::Settings,
        #[command(subcommand)]
        action: cassandra::Action,
    },
    /// Run a real Apache Kafka broker on loopback. Needs Java 17 or later, and Maven
    Kafka {
        #[command(flatten)]
        settings: kafka::Settings,
        #[command(subcommand)]
        action: kafka::Action,
    },
    /// Run the tests on Cassandra and Kafka, starting each unless `cassandra start` or `kafka start` has
    TestCassandra {
        #[command(flatten)]
        settings: cassandra::Settings,
        #[command(flatten)]
        kafka: kafka::Settings,
        /// Arguments for `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Check a recorded workload while nodes are killed, cut off, upgraded, and given wrong clocks and full disks
    #[command(mut_arg("heap", |heap| heap.default_value("640m")))]
    Faults {
        #[command(flatten)]
        options: faults::Options,
        #[command(flatten)]
        settings: cassandra::Settings,
    },
    /// Run real drivers through proxies before three nodes, also while those join and restart. Needs Go
    #[command(mut_arg("heap", |heap| heap.default_value("640m")))]
    Drivers {
        #[command(flatten)]
        options: drivers::Options,
        #[command(flatten)]
        settings: cassandra::Settings,
    },
    /// Run gocql's integration suite directly and through the proxy, and compare what passes. Needs Go
    Gocql {
        #[command(flatten)]
        options: gocql::Options,
        #[command(flatten)]
        settings: cassandra::Settings,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Cassandra { settings, action } => cassandra::run(settings, action),
        Command::Kafka { settings, action } => kafka::run(settings, action),
        Command::TestCassandra { settings, kafka, args } => suite::on_servers(settings, kafka, args),
        Command::Faults { options, settings } => faults::run(&options, settings),
        Command::Drivers { options, settings } => drivers::run(&options, settings),
        Command::Gocql { options, settings } => gocql::run(&options, settings),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn cargo() -> std::process::Command {
    std::process::Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// Where servers keep their jars and data: `unskew` in the user's cache folder.
fn cache_folder() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no cache folder: set HOME or XDG_CACHE_HOME")?.join("unskew"))
}
