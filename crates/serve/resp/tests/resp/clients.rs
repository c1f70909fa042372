//! The real clients, with their default settings.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::servers::Unskew;

fn run(command: &mut Command, input: &str) -> String {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && errors.is_empty(), "{command:?}: {}\n{out}\n{errors}", output.status);
    out
}

fn tool(name: &str, unskew: &Unskew, arguments: &str, input: &str) -> String {
    run(
        Command::new(name)
            .args(["-h", "127.0.0.1", "-p", &unskew.port.to_string()])
            .args(arguments.split_whitespace()),
        input,
    )
}

fn scripts() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients");
    assert!(folder.join("installed/done").exists(), "run crates/serve/resp/tests/clients/install first");
    folder
}

#[test]
fn redis_cli() {
    let unskew = Unskew::start();
    let cli = |arguments, input: &str| tool("redis-cli", &unskew, arguments, input);
    assert_eq!(cli("", "sadd s x\nset a \"b c\"\nget a\n"), "1\nOK\nb c\n");
    assert_eq!(cli("-3 smembers s", ""), "x\n");
    assert_eq!(cli("--scan --pattern s*", ""), "s\n");
    assert!(cli("info", "").contains("redis_version:7."));
    let lines: String = (0..3_000).map(|n| format!("sadd piped {n}\r\n")).collect();
    assert!(cli("-n 1 --pipe", &lines).contains("errors: 0, replies: 3000"));
    assert_eq!(cli("-n 1 scard piped", ""), "3000\n");
}

#[test]
fn redis_benchmark() {
    let unskew = Unskew::start();
    for options in ["-n 200", "-n 1000 -c 2 -P 100 -r 1000"] {
        let report =
            tool("redis-benchmark", &unskew, &format!("--csv -t ping,set,get,incr,sadd,spop {options}"), "");
        assert_eq!(report.lines().count(), 8, "{report}");
    }
    assert_eq!(tool("redis-benchmark", &unskew, "--csv -t mset -n 100", "").lines().count(), 2);
}

#[test]
fn redis_py() {
    let folder = scripts();
    let unskew = Unskew::start();
    let mut python = Command::new(folder.join("installed/python/bin/python"));
    assert_eq!(run(python.arg(folder.join("redis_py.py")).arg(unskew.port.to_string()), ""), "ok\n");
}

#[test]
fn node_redis() {
    let folder = scripts();
    let unskew = Unskew::start();
    let mut node = Command::new("node");
    node.env("NODE_PATH", folder.join("installed/node_modules")).arg(folder.join("node_redis.cjs"));
    assert_eq!(run(node.arg(unskew.port.to_string()), ""), "ok\n");
}
