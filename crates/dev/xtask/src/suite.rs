//! Runs the project's tests on a real Cassandra and a real Kafka, including those that need one.
//!
//! A server that the user started is used and left running. Otherwise a scratch one lives as long as the tests. So
//! does a second Cassandra, which demands TLS and a login.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::UNIX_EPOCH;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};

use crate::cargo;
use crate::cassandra::{self, Cluster};
use crate::kafka::{self, Broker};

pub fn on_servers(
    cassandra: cassandra::Settings,
    kafka: kafka::Settings,
    args: Vec<OsString>,
) -> Result<ExitCode> {
    let cluster = Cluster::new(cassandra)?;
    let broker = Broker::new(kafka)?;
    let own_cluster = scratch_cluster(&cluster)?;
    let own_broker = scratch_broker(&broker)?;
    let locked = cluster.locked_neighbour();
    locked.wipe()?;
    let clusters = || own_cluster.iter().chain([&locked]);
    let started = side_by_side(
        || clusters().try_for_each(|cluster| cluster.start(1)),
        || own_broker.iter().try_for_each(Broker::start),
    );
    let outcome =
        started.and_then(|()| cargo_test([&cluster, &locked], own_broker.as_ref().unwrap_or(&broker), args));
    // After a failure the servers' logs stay, until the next run.
    let passed = matches!(outcome, Ok(ExitCode::SUCCESS));
    side_by_side(
        || clusters().try_for_each(if passed { Cluster::wipe } else { Cluster::stop }),
        || own_broker.iter().try_for_each(if passed { Broker::wipe } else { Broker::stop }),
    )?;
    outcome
}

/// An empty cluster to start, unless `cluster` runs.
fn scratch_cluster(cluster: &Cluster) -> Result<Option<Cluster>> {
    if cluster.is_running() {
        return Ok(None);
    }
    let scratch = cluster.scratch();
    scratch.require_unused()?;
    scratch.wipe().map(|()| Some(scratch))
}

/// An empty broker to start, unless `broker` runs.
fn scratch_broker(broker: &Broker) -> Result<Option<Broker>> {
    if broker.is_running() {
        return Ok(None);
    }
    let scratch = broker.scratch();
    ensure!(
        !scratch.is_running(),
        "another run of the tests has a broker on {}; choose another --kafka-port, or `cargo xtask kafka stop`",
        scratch.address()
    );
    scratch.wipe().map(|()| Some(scratch))
}

/// Runs both to their end, even if one fails.
fn side_by_side(
    first: impl FnOnce() -> Result<()>,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        first().and(second.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

fn cargo_test(clusters: [&Cluster; 2], broker: &Broker, args: Vec<OsString>) -> Result<ExitCode> {
    let keyspace = format!("unskew_test_{}", UNIX_EPOCH.elapsed()?.as_millis());
    let [store, locked] = clusters.map(|cluster| cluster.url(&keyspace));
    eprintln!("Testing on {store} and Kafka on {}", broker.address());
    let status = cargo()
        .args(test_arguments(args))
        .env("UNSKEW_TEST_STORE", store)
        .env("UNSKEW_TEST_LOCKED_STORE", locked)
        .env("UNSKEW_TEST_LOCKED_KAFKA", broker.locked_flags())
        .env("UNSKEW_TEST_KAFKA", broker.address().to_string())
        .status()
        .context("cannot run cargo")?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The whole workspace unless `given` names a package. Tests that need a server are marked as ignored. Those
/// of `cargo xtask faults` are left out, as is the maker of fixtures.
fn test_arguments(given: Vec<OsString>) -> Vec<OsString> {
    let any = |names: &[&str]| given.iter().any(|arg| names.iter().any(|name| arg == name));
    let scope = (!any(&["-p", "--package", "--workspace"])).then(|| "--workspace".into());
    let separator = (!any(&["--"])).then(|| "--".into());
    let ignored = (!any(&["--ignored", "--include-ignored"])).then_some([
        "--include-ignored",
        "--skip",
        "of_three_nodes",
        "--skip",
        "no_promise_is_broken",
        "--skip",
        "make_a_fixture",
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
        assert_eq!(
            line(&[]),
            "test --workspace -- --include-ignored --skip of_three_nodes --skip no_promise_is_broken --skip make_a_fixture"
        );
        assert_eq!(
            line(&["-p", "a", "--", "--nocapture"]),
            "test -p a -- --nocapture --include-ignored --skip of_three_nodes --skip no_promise_is_broken --skip make_a_fixture"
        );
    }
}
