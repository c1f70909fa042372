//! Runs the tests that kill and freeze nodes, on a scratch cluster of three that lives as long as they do.
//!
//! The tests signal the nodes themselves. To bring killed ones back they run this very command with `--revive`.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::time::{Instant, UNIX_EPOCH};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::cassandra::{Cluster, Settings};

const NODES: u8 = 3;
const SHORT_SECONDS: u32 = 25;
const LONG_SECONDS: u32 = 180;
/// The build of `cargo test --workspace --all-features`, so that nothing is compiled twice.
const CARGO_TEST: [&str; 4] = ["test", "--workspace", "--all-features", "--quiet"];
/// The test programs that hold the faults, and the test of hedged reads.
const FAULTS: &[&str] = &["--test", "it"];
const HEDGING: &[&str] = &["--lib"];

#[derive(clap::Args)]
pub struct Options {
    /// One round of faults, and the quicker outages only
    #[arg(long)]
    short: bool,
    /// Chooses the operations and the faults. By default it is the time
    #[arg(long)]
    seed: Option<u64>,
    /// For how long faults strike, such as 90s or 10m. The round in hand is finished [default: 3m, or 25s with --short]
    #[arg(long, value_parser = seconds)]
    duration: Option<u32>,
    /// Start the killed nodes of the run in progress
    #[arg(long, hide = true)]
    revive: bool,
}

pub fn run(options: &Options, settings: Settings) -> Result<ExitCode> {
    let cluster = Cluster::new(settings)?.mortal();
    if options.revive {
        return cluster.start(NODES).map(|()| ExitCode::SUCCESS);
    }
    cluster.require_unused()?;
    let also = if options.short { &[] } else { HEDGING };
    ensure!(succeeds(cargo_test(FAULTS).args(also).arg("--no-run"))?, "the tests do not build");
    cluster.wipe()?;
    let began = Instant::now();
    let passed = cluster.start(NODES).and_then(|()| {
        eprintln!("Cassandra is up after {:.0?}", began.elapsed());
        test(options, &cluster)
    });
    cluster.kill()?;
    // After a failure the nodes' logs stay, until the next run.
    if !passed? {
        return Ok(ExitCode::FAILURE);
    }
    cluster.wipe()?;
    eprintln!("Passed in {:.0?}", began.elapsed());
    Ok(ExitCode::SUCCESS)
}

fn test(options: &Options, cluster: &Cluster) -> Result<bool> {
    let (members, seed) = (cluster.members(), options.seed.unwrap_or(UNIX_EPOCH.elapsed()?.as_secs()));
    let run = |programs: &[&str], filter: &str, variables: Vec<(&str, OsString)>| {
        let mut command = cargo_test(programs);
        command.args([filter, "--", "--ignored", "--nocapture"]);
        succeeds(
            command
                .env("UNSKEW_TEST_STORE", format!("{}?replication={NODES}", cluster.url("faults")))
                .envs(variables),
        )
    };
    if !options.short {
        let pid = fs::read_to_string(&members[1].1)?;
        if !run(HEDGING, "one_of_three_nodes_is_frozen", vec![("UNSKEW_TEST_FREEZE", pid.into())])? {
            return Ok(false);
        }
    }
    let nodes = members.iter().map(|(address, pid_file)| format!("{address} {}", pid_file.display()).into());
    let revive =
        [env::current_exe()?.into()].into_iter().chain(env::args_os().skip(1)).chain(["--revive".into()]);
    let duration = options.duration.unwrap_or(if options.short { SHORT_SECONDS } else { LONG_SECONDS });
    let variables = vec![
        ("UNSKEW_TEST_NODES", lines(nodes)),
        ("UNSKEW_TEST_REVIVE", lines(revive)),
        ("UNSKEW_TEST_SEED", seed.to_string().into()),
        ("UNSKEW_TEST_SECONDS", duration.to_string().into()),
        ("UNSKEW_TEST_SHORT", options.short.to_string().into()),
    ];
    run(FAULTS, "faults_of_three_nodes", variables)
}

fn cargo_test(programs: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(CARGO_TEST).args(programs);
    command
}

fn succeeds(command: &mut Command) -> Result<bool> {
    Ok(command.status().context("cannot run cargo")?.success())
}

fn lines(parts: impl Iterator<Item = OsString>) -> OsString {
    parts.collect::<Vec<_>>().join("\n".as_ref())
}

fn seconds(text: &str) -> Result<u32, String> {
    let parse =
        |(suffix, unit): (char, u32)| text.strip_suffix(suffix)?.parse::<u32>().ok()?.checked_mul(unit);
    let found = [('s', 1), ('m', 60), ('h', 3_600)].into_iter().find_map(parse);
    found.filter(|seconds| *seconds > 0).ok_or("expected a time such as 90s, 10m or 1h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_its_unit() {
        assert_eq!(["90s", "10m", "1h"].map(seconds), [Ok(90), Ok(600), Ok(3_600)]);
        assert!(["", "90", "0s", "-1s", "1.5m", "9999999h"].iter().all(|bad| seconds(bad).is_err()));
    }
}
