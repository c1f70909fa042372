//! Runs gocql's own integration suite against a scratch Cassandra, directly and through `unskew proxy`.
//!
//! Which of its tests run depends on the server and the protocol, so the verdict is a comparison: what passes directly
//! must pass through the proxy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cassandra::{Cluster, Settings};
use crate::{cache_folder, cargo};

const MODULE: &str = "github.com/apache/cassandra-gocql-driver/v2";
const VERSION: &str = "v2.1.0";
/// The suite creates these, which Cassandra refuses by default.
const FEATURES: [&str; 2] = ["user_defined_functions_enabled: true", "materialized_views_enabled: true"];
const LEFT_OUT: [&str; 4] = [
    // It dials 127.0.0.1:1, which is not ours.
    "TestCreateSessionTimeout",
    // It reaches the cluster through a forwarder on 127.0.0.1, and gocql keeps that for the host's address. So it passes
    // only where the cluster is at 127.0.0.1 too. Elsewhere the driver may dial port 9042 there, which is not ours.
    "TestDiscoverViaProxy",
    // It starts a container, and dials that.
    "TestDocker",
    // It would tell the driver of a peer at a link-local address. The suite skips it too.
    "TestInvalidPeerEntry",
];

#[derive(clap::Args)]
pub struct Options {
    /// The versions of the protocol to run it with
    #[arg(long, value_delimiter = ',', default_value = "4,5", value_name = "VERSION,...")]
    protocol: Vec<u8>,
    /// The binary to run. By default it is built
    #[arg(long, value_name = "PATH")]
    unskew: Option<PathBuf>,
}

pub fn run(options: &Options, settings: Settings) -> Result<ExitCode> {
    let suite = Suite::build(settings.version())?;
    let cluster = Cluster::new(settings.with_yaml(&FEATURES))?.scratch();
    cluster.require_unused()?;
    cluster.wipe()?;
    let compared = cluster.start(1).and_then(|()| compare(options, &suite, &cluster));
    cluster.wipe()?;
    Ok(if compared? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn compare(options: &Options, suite: &Suite, cluster: &Cluster) -> Result<bool> {
    let database = cluster.contact_point();
    let beside = cluster.address_of_node(2);
    let _proxy = Proxy::start(options.unskew.as_deref(), database, beside)?;
    let mut is_same = true;
    for protocol in &options.protocol {
        let direct = suite.passes(database.ip(), *protocol, "direct")?;
        let proxied = suite.passes(beside.ip(), *protocol, "proxied")?;
        let all = suite.tests.len();
        let passed = direct.len();
        println!(
            "Protocol {protocol}: of {all} tests, {passed} pass directly and {} through the proxy",
            proxied.len()
        );
        ensure!(passed > all / 2, "the suite does not work here; see the logs in {}", suite.folder.display());
        for test in direct.difference(&proxied) {
            println!("  {test} fails only through the proxy; see the logs in {}", suite.folder.display());
            is_same = false;
        }
    }
    Ok(is_same)
}

struct Suite {
    folder: PathBuf,
    /// The tests read files from there.
    sources: PathBuf,
    cassandra_version: String,
    tests: BTreeSet<String>,
}

impl Suite {
    fn build(cassandra_version: &str) -> Result<Self> {
        let folder = cache_folder()?.join(format!("gocql-{VERSION}"));
        fs::create_dir_all(&folder)?;
        let go = |folder: &Path, arguments: &[&str]| {
            output(Command::new("go").current_dir(folder).args(arguments))
        };
        go(&folder, &["mod", "download", &format!("{MODULE}@{VERSION}")]).context("it needs Go")?;
        let sources =
            Path::new(go(&folder, &["env", "GOMODCACHE"])?.trim()).join(format!("{MODULE}@{VERSION}"));
        let program = folder.join("suite");
        go(
            &sources,
            &["test", "-c", "-vet=off", "-tags", "cassandra", "-o", &program.to_string_lossy(), "."],
        )?;
        let listed = output(Command::new(program).arg("-test.list=^Test"))?;
        let tests = listed.lines().filter(|test| !LEFT_OUT.contains(test)).map(Into::into).collect();
        Ok(Self { folder, sources, cassandra_version: cassandra_version.into(), tests })
    }

    /// Some tests assume the usual port. A test that panics ends the program, which is then run again with
    /// those that are left.
    fn passes(&self, address: IpAddr, protocol: u8, name: &str) -> Result<BTreeSet<String>> {
        let mut log = File::create(self.folder.join(format!("{name}-v{protocol}.log")))?;
        let mut left = self.tests.clone();
        let mut passed = BTreeSet::new();
        while !left.is_empty() {
            let printed = Command::new(self.folder.join("suite"))
                .current_dir(&self.sources)
                .args(["-test.v", "-test.timeout=30m", "-gocql.timeout=60s", "-rf=1", "-clusterSize=1"])
                .args([format!("-cluster={address}"), format!("-proto={protocol}")])
                .arg(format!("-gocql.cversion={}", self.cassandra_version))
                .arg(format!("-test.run=^({})$", Vec::from_iter(left.iter().cloned()).join("|")))
                .output()?;
            log.write_all(&[&printed.stdout[..], &printed.stderr].concat())?;
            let printed = String::from_utf8_lossy(&printed.stdout);
            let before = left.len();
            named_after("=== RUN", &printed).for_each(|test| _ = left.remove(test));
            passed.extend(named_after("--- PASS:", &printed).map(String::from));
            ensure!(
                left.len() < before,
                "the suite does not start; see the logs in {}",
                self.folder.display()
            );
        }
        Ok(passed)
    }
}

fn named_after<'a>(prefix: &'a str, printed: &'a str) -> impl Iterator<Item = &'a str> {
    printed.lines().filter_map(move |line| line.strip_prefix(prefix)?.split_whitespace().next())
}

fn output(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

struct Proxy(Child);

impl Proxy {
    fn start(binary: Option<&Path>, upstream: SocketAddr, listen: SocketAddr) -> Result<Self> {
        let mut command = binary.map_or_else(cargo, Command::new);
        if binary.is_none() {
            command.args(["run", "--package", "unskew", "--"]);
        }
        command.args(["proxy", "--admin-listen", "127.0.0.1:0"]);
        command.args([format!("--upstream={upstream}"), format!("--listen={listen}")]);
        let child = command.stdout(Stdio::piped()).spawn().context("cannot run the proxy")?;
        let mut proxy = Self(child);
        let mut line = String::new();
        BufReader::new(proxy.0.stdout.as_mut().context("the proxy has no output")?).read_line(&mut line)?;
        ensure!(line.contains("cql://"), "the proxy does not start");
        Ok(proxy)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
