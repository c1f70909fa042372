//! Runs every real driver through proxies of both modes, before a scratch cluster of three.
//!
//! The cluster begins with two nodes. The first test adds the third and restarts them all, for which it runs this very
//! command with `--revive`. The others are those that `test-cassandra` runs on one node and without gocql.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::cache_folder;
use crate::cassandra::{Cluster, Layout, Settings};
use crate::faults::{NODES, cargo_test, describe, succeeds};

const PROGRAM: &[&str] = &["--test", "it"];

#[derive(clap::Args)]
pub struct Options {
    /// Start the nodes of the run in progress that are not running
    #[arg(long, hide = true)]
    revive: Option<Layout>,
}

pub fn run(options: &Options, settings: Settings) -> Result<ExitCode> {
    let cluster = Cluster::new(settings)?.mortal(Layout::Plain);
    if options.revive.is_some() {
        return cluster.start(NODES).map(|()| ExitCode::SUCCESS);
    }
    let locked = cluster.locked_neighbour();
    let clusters = [&cluster, &locked];
    clusters.into_iter().try_for_each(Cluster::require_unused)?;
    let gocql = build_gocql_client()?;
    ensure!(succeeds(cargo_test(PROGRAM).arg("--no-run"))?, "the tests do not build");
    clusters.into_iter().try_for_each(Cluster::wipe)?;
    let passed = passes(&cluster, &locked, &gocql);
    clusters.into_iter().try_for_each(Cluster::kill)?;
    // After a failure the nodes' logs stay, until the next run.
    if !passed? {
        return Ok(ExitCode::FAILURE);
    }
    clusters.into_iter().try_for_each(Cluster::wipe).map(|()| ExitCode::SUCCESS)
}

fn passes(cluster: &Cluster, locked: &Cluster, gocql: &Path) -> Result<bool> {
    let test = |filter| {
        let mut command = cargo_test(PROGRAM);
        command.args([filter, "--", "--ignored", "--test-threads=1"]);
        command.env("UNSKEW_TEST_STORE", cluster.url("drivers"));
        command.env("UNSKEW_TEST_LOCKED_STORE", locked.url("drivers"));
        succeeds(command.env("UNSKEW_TEST_GOCQL", gocql).envs(describe(cluster, Layout::Plain)?))
    };
    cluster.start(NODES - 1)?;
    let survived = test("relay::restarts::")?;
    cluster.start(NODES)?;
    locked.start(1)?;
    Ok(test("relay::drivers::")? && survived)
}

fn build_gocql_client() -> Result<PathBuf> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../serve/proxy/tests/clients/gocql");
    let program = cache_folder()?.join("gocql-client");
    let status = Command::new("go").current_dir(sources).args(["build", "-o"]).arg(&program).status();
    ensure!(status.context("it needs Go")?.success(), "the client for gocql does not build");
    Ok(program)
}
