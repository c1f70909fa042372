//! Runs the tests of faults, on scratch clusters of three that live as long as they do.
//!
//! The tests signal the nodes themselves. To bring killed ones back they run this very command with `--revive`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Instant, UNIX_EPOCH};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::cassandra::{Cluster, Layout, Settings};
use crate::{cargo, faketime, release};

pub const NODES: u8 = 3;
const SHORT_SECONDS: u32 = 25;
const LONG_SECONDS: u32 = 180;
/// The build of `cargo test --workspace --all-features`, so that nothing is compiled twice.
const CARGO_TEST: [&str; 4] = ["test", "--workspace", "--all-features", "--quiet"];
/// The test programs that hold the faults, and the test of hedged reads.
const FAULTS: &[&str] = &["--test", "it"];
const HEDGING: &[&str] = &["--lib"];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scenario {
    Disk,
    Hedging,
    Upgrade,
    Crashes,
    /// Buckets are imported, thawed and sealed while a Cassandra node is down
    Sealing,
    Cuts,
    Clocks,
    Outages,
    DataCentres,
}

/// Those that share the cluster of one data centre, and one history.
const TOGETHER: [Scenario; 6] = [
    Scenario::Upgrade,
    Scenario::Crashes,
    Scenario::Sealing,
    Scenario::Cuts,
    Scenario::Clocks,
    Scenario::Outages,
];
const SHORT: [Scenario; 6] = [
    Scenario::Disk,
    Scenario::Hedging,
    Scenario::Crashes,
    Scenario::Cuts,
    Scenario::Clocks,
    Scenario::Outages,
];

#[derive(clap::Args)]
pub struct Options {
    /// One round of the quicker scenarios
    #[arg(long)]
    short: bool,
    /// Run these scenarios alone
    #[arg(long, value_delimiter = ',', value_name = "SCENARIO,...")]
    only: Vec<Scenario>,
    /// Chooses the operations and the faults. By default it is the time
    #[arg(long)]
    seed: Option<u64>,
    /// For how long crashes strike, such as 90s or 10m. Other scenarios get a part of it, and each finishes its round
    /// [default: 3m, or 25s with --short]
    #[arg(long, value_parser = seconds)]
    duration: Option<u32>,
    /// The binary to upgrade from. By default the last release is built from git
    #[arg(long, value_name = "PATH")]
    earlier_release: Option<PathBuf>,
    /// Start the killed nodes of the run in progress
    #[arg(long, hide = true)]
    revive: Option<Layout>,
}

impl Options {
    fn scenarios(&self) -> Vec<Scenario> {
        if !self.only.is_empty() {
            return self.only.clone();
        }
        let mut scenarios = if self.short { &SHORT } else { Scenario::value_variants() }.to_vec();
        if !may_mount() {
            eprintln!("The scenario `disk` is left out: `unshare` may not mount a tmpfs here");
            scenarios.retain(|scenario| *scenario != Scenario::Disk);
        }
        scenarios
    }
}

pub fn run(options: &Options, settings: Settings) -> Result<ExitCode> {
    let cluster = Cluster::new(settings)?;
    if let Some(layout) = options.revive {
        return cluster.mortal(layout).start(NODES).map(|()| ExitCode::SUCCESS);
    }
    cluster.scratch().require_unused()?;
    let run = Run::prepare(options, cluster)?;
    let began = Instant::now();
    if !(run.on_a_small_disk()? && run.in_one_data_centre()? && run.in_two_data_centres()?) {
        return Ok(ExitCode::FAILURE);
    }
    eprintln!("Passed in {:.0?}", began.elapsed());
    Ok(ExitCode::SUCCESS)
}

/// Each of its parts tells whether it passed.
struct Run {
    scenarios: Vec<Scenario>,
    cluster: Cluster,
    /// What every test is told.
    variables: Vec<(&'static str, OsString)>,
}

impl Run {
    /// Builds all that it needs.
    fn prepare(options: &Options, cluster: Cluster) -> Result<Self> {
        let scenarios = options.scenarios();
        let names: Vec<_> = scenarios.iter().map(name).collect();
        let seed = options.seed.unwrap_or(UNIX_EPOCH.elapsed()?.as_secs());
        let duration = options.duration.unwrap_or(if options.short { SHORT_SECONDS } else { LONG_SECONDS });
        let mut variables = vec![
            ("UNSKEW_TEST_SCENARIOS", names.join(",").into()),
            ("UNSKEW_TEST_SEED", seed.to_string().into()),
            ("UNSKEW_TEST_SECONDS", duration.to_string().into()),
            ("UNSKEW_TEST_SHORT", options.short.to_string().into()),
        ];
        if scenarios.contains(&Scenario::Clocks) {
            let shared =
                faketime::variables()?.into_iter().map(|(name, value)| format!("{name}={value}").into());
            variables.push(("UNSKEW_TEST_FAKETIME", lines(shared)));
        }
        if scenarios.contains(&Scenario::Upgrade) {
            let binary = options.earlier_release.clone().map_or_else(release::earlier, Ok)?;
            variables.push(("UNSKEW_TEST_EARLIER_RELEASE", std::path::absolute(binary)?.into()));
        }
        let also = if scenarios.contains(&Scenario::Hedging) { HEDGING } else { &[] };
        ensure!(succeeds(cargo_test(FAULTS).args(also).arg("--no-run"))?, "the tests do not build");
        Ok(Self { scenarios, cluster, variables })
    }

    fn has(&self, scenario: Scenario) -> bool {
        self.scenarios.contains(&scenario)
    }

    fn on_a_small_disk(&self) -> Result<bool> {
        Ok(!self.has(Scenario::Disk) || succeeds(&mut self.test(FAULTS, "broken_on_a_full_disk"))?)
    }

    fn in_one_data_centre(&self) -> Result<bool> {
        let has_history = TOGETHER.into_iter().any(|scenario| self.has(scenario));
        if !has_history && !self.has(Scenario::Hedging) {
            return Ok(true);
        }
        let layout = if self.has(Scenario::Clocks) { Layout::ShiftableClock } else { Layout::Plain };
        self.on_cluster(layout, |cluster| {
            let store = [("UNSKEW_TEST_STORE", format!("{}?replication={NODES}", cluster.url("faults")))];
            if self.has(Scenario::Hedging) {
                let pid = fs::read_to_string(&cluster.members()[1].1)?;
                let mut hedging = self.test(HEDGING, "one_of_three_nodes_is_frozen");
                if !succeeds(hedging.envs(store.clone()).env("UNSKEW_TEST_FREEZE", pid))? {
                    return Ok(false);
                }
            }
            let mut test = self.test(FAULTS, "broken_in_one_data_centre");
            Ok(!has_history || succeeds(test.envs(store).envs(describe(cluster, layout)?))?)
        })
    }

    fn in_two_data_centres(&self) -> Result<bool> {
        let test = |cluster: &Cluster| {
            let mut test = self.test(FAULTS, "broken_in_two_data_centres");
            test.env("UNSKEW_TEST_STORE", cluster.url("faults"));
            succeeds(test.envs(describe(cluster, Layout::TwoDataCentres)?))
        };
        Ok(!self.has(Scenario::DataCentres) || self.on_cluster(Layout::TwoDataCentres, test)?)
    }

    fn on_cluster(&self, layout: Layout, test: impl FnOnce(&Cluster) -> Result<bool>) -> Result<bool> {
        let cluster = self.cluster.mortal(layout);
        cluster.wipe()?;
        let began = Instant::now();
        let passed = cluster.start(NODES).and_then(|()| {
            eprintln!("Cassandra is up after {:.0?}", began.elapsed());
            test(&cluster)
        });
        let killed = cluster.kill();
        let passed = passed.and_then(|passed| killed.map(|()| passed));
        // After a failure the nodes' logs stay, until the next run.
        if matches!(passed, Ok(true)) {
            cluster.wipe()?;
        }
        passed
    }

    fn test(&self, programs: &[&str], filter: &str) -> Command {
        let mut command = cargo_test(programs);
        command.args([filter, "--", "--ignored", "--nocapture"]).envs(self.variables.clone());
        command
    }
}

/// What a test must know to strike at the cluster.
pub fn describe(cluster: &Cluster, layout: Layout) -> Result<[(&'static str, OsString); 3]> {
    let nodes =
        cluster.members().into_iter().map(|(address, pid)| format!("{address} {}", pid.display()).into());
    let this = [env::current_exe()?.into()].into_iter().chain(env::args_os().skip(1));
    Ok([
        ("UNSKEW_TEST_NODES", lines(nodes)),
        ("UNSKEW_TEST_REVIVE", lines(this.chain([format!("--revive={}", name(&layout)).into()]))),
        ("UNSKEW_TEST_CLOCK", cluster.clock_file().into()),
    ])
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn may_mount() -> bool {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "mount", "-t", "tmpfs", "tmpfs"]).arg(env::temp_dir());
    command.output().is_ok_and(|output| output.status.success())
}

pub fn cargo_test(programs: &[&str]) -> Command {
    let mut command = cargo();
    command.args(CARGO_TEST).args(programs);
    command
}

pub fn succeeds(command: &mut Command) -> Result<bool> {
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
