//! Runs the project's tests on a real Cassandra, including those that need one.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};

use crate::cassandra::{Cluster, Settings};

pub fn on_cassandra(settings: Settings, args: Vec<OsString>) -> Result<ExitCode> {
    let cluster = Cluster::new(settings)?;
    if cluster.is_running() {
        return cargo_test(&cluster, args);
    }
    let scratch = cluster.scratch();
    ensure!(
        !scratch.is_running(),
        "another run of the tests has a node on {}; choose another --address, or `cargo xtask cassandra stop`",
        scratch.contact_point()
    );
    scratch.wipe()?;
    let outcome = scratch.start(1).and_then(|()| cargo_test(&scratch, args));
    // After a failure the node's log stays, until the next run.
    if matches!(outcome, Ok(ExitCode::SUCCESS)) { scratch.wipe() } else { scratch.stop() }?;
    outcome
}

fn cargo_test(cluster: &Cluster, args: Vec<OsString>) -> Result<ExitCode> {
    let store =
        format!("cql://{}/unskew_test_{}", cluster.contact_point(), UNIX_EPOCH.elapsed()?.as_millis());
    eprintln!("Testing on {store}");
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(test_arguments(args))
        .env("UNSKEW_TEST_STORE", store)
        .status()
        .context("cannot run cargo")?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The whole workspace unless `given` names a package. Tests that need Cassandra are marked as ignored. Those
/// that need three nodes, and say so in their names, are left out.
fn test_arguments(given: Vec<OsString>) -> Vec<OsString> {
    let any = |names: &[&str]| given.iter().any(|arg| names.iter().any(|name| arg == name));
    let scope = (!any(&["-p", "--package", "--workspace"])).then(|| "--workspace".into());
    let separator = (!any(&["--"])).then(|| "--".into());
    let ignored = (!any(&["--ignored", "--include-ignored"])).then_some([
        "--include-ignored",
        "--skip",
        "of_three_nodes",
    ]);
    let ignored = ignored.into_iter().flatten().map(Into::into);
    ["test".into()].into_iter().chain(scope).chain(given).chain(separator).chain(ignored).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_arguments_go_to_cargo_or_to_the_harness() {
        let line = |given: &[&str]| test_arguments(given.iter().map(Into::into).collect()).join(" ".as_ref());
        assert_eq!(line(&[]), "test --workspace -- --include-ignored --skip of_three_nodes");
        assert_eq!(
            line(&["-p", "a", "--", "--nocapture"]),
            "test -p a -- --nocapture --include-ignored --skip of_three_nodes"
        );
    }
}
