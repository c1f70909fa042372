//! The `unskew` command line: the server, and a client for everything that it offers.
//!
//! Each subcommand has a module with its `Args` and its `run`. Results go to stdout and all else to stderr. A failure
//! is one line, and a reader that stops reading is no failure.

mod cluster;
mod copy;
mod demo;
mod doctor;
mod export;
mod import;
mod json;
mod namespace;
mod output;
mod plan;
mod read;
mod remote;
mod serve;
mod sizing;
mod splits;
mod times;
mod units;
mod verify;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "unskew", version, about)]
enum Command {
    /// Serve gRPC and JSON on one port, and optionally the Redis protocol on another
    Serve(Box<serve::Args>),
    /// Load skewed events, and watch the wide series being split. Needs no set-up
    Demo(demo::Args),
    /// Load a CSV, TSV or JSON Lines file, an export, or a Cassandra table
    Import(Box<import::Args>),
    /// Write a namespace as JSON Lines or CSV
    Export(export::Args),
    /// Copy namespaces from one store to another
    Copy(Box<copy::Args>),
    /// Check a Cassandra for what will hurt. Status 0: nothing, or warnings; 1: a fault
    Doctor(doctor::Args),
    /// Print the events of a series, newest first
    Read(read::Args),
    /// Create, show, change and delete namespaces
    Namespace(namespace::Args),
    /// Show the members and the hottest keys, and set weights
    Cluster(cluster::Args),
    /// Choose a slice, a bucket and lanes for a workload. Needs no server
    Plan(Box<plan::Args>),
    /// Show the partition sizes of a namespace's slices, and what the tuner did about them
    Sizing(sizing::Args),
    /// Watch and steer the splitting of wide buckets
    Splits(splits::Args),
    /// Compare every split with its rows. Status 0: sound or repaired; 1: faults remain; 2: could not verify
    Verify(verify::Args),
    /// Measure unskew against direct use of its store
    Bench(unskew_bench::Args),
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(*args).await?,
            Self::Demo(args) => demo::run(args).await?,
            Self::Import(args) => import::run(*args).await?,
            Self::Export(args) => return export::run(args).await,
            Self::Copy(args) => return copy::run(*args).await,
            Self::Doctor(args) => return doctor::run(args).await,
            Self::Read(args) => read::run(args).await?,
            Self::Namespace(args) => namespace::run(args).await?,
            Self::Cluster(args) => cluster::run(args).await?,
            Self::Plan(args) => plan::run(*args)?,
            Self::Sizing(args) => sizing::run(args).await?,
            Self::Splits(args) => splits::run(args).await?,
            Self::Verify(args) => return verify::run(args).await,
            Self::Bench(args) => unskew_bench::run(args).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    let failure =
        if matches!(command, Command::Verify(_)) { verify::NOT_VERIFIED.into() } else { ExitCode::FAILURE };
    match command.run().await {
        Ok(status) => status,
        Err(error) if error.downcast_ref().is_some_and(output::is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {}", output::describe(&error)));
            failure
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_do_not_clash() {
        super::Command::command().debug_assert();
    }
}
