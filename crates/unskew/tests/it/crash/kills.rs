//! `kill -9` at random moments: among changes of every kind, during recovery, and during the first start.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use unskew_fuzz::{Rng, pick, seeds};

use super::changes::{Answer, Change, Kind, ServerUnderTest, serve};
use super::ledger::{Ledger, check_and_go_on};

fn kill_among_changes(node: ServerUnderTest, ledgers: &mut [Ledger], rng: &mut Rng) {
    thread::scope(|scope| {
        for ledger in ledgers {
            let caller = &node.caller;
            let mut rng = rng.fork();
            scope.spawn(
                move || while !matches!(ledger.random_change(caller, &mut rng), Answer::Uncertain(_)) {},
            );
        }
        thread::sleep(Duration::from_millis(rng.u64(..300)));
        node.server.signal(Signal::KILL);
    });
}

fn kill_while_starting(folder: &Path, after: Duration) {
    let mut process = serve(folder, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    thread::sleep(after);
    process.kill().unwrap();
    assert_eq!(process.wait().unwrap().signal(), Some(Signal::KILL.as_raw()), "it ended by itself");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_acknowledged_stays_and_what_was_refused_never_comes() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = ServerUnderTest::create(folder.path(), &[]).await;
    let mut ledgers = Ledger::begin(&node.caller);
    let mut start_takes = Duration::from_millis(50);
    for seed in seeds(6) {
        let rng = &mut seed.rng();
        kill_among_changes(node, &mut ledgers, rng);
        for _ in 0..rng.usize(1..3) {
            kill_while_starting(folder.path(), start_takes.mul_f64(rng.f64()));
        }
        let began = Instant::now();
        node = ServerUnderTest::start(folder.path(), &[]).await;
        start_takes = began.elapsed();
        check_and_go_on(&mut ledgers, &node.caller);
    }
}

/// Kills a first start on its way into a thread's `count`th call of `syscall`, or when it is ready if it makes fewer.
async fn cut_first_start(syscall: &str, count: u32) {
    let folder = tempfile::tempdir().unwrap();
    let trace = format!("trace={syscall}");
    let inject = format!("inject={syscall}:signal=KILL:when={count}");
    let mut command = serve(folder.path(), &["strace", "-Dfo", "/dev/null", "-e", &trace, "-e", &inject]);
    let mut process = command.stdout(Stdio::piped()).spawn().expect("this test needs strace");
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    process.kill().unwrap();
    assert_eq!(process.wait().unwrap().signal(), Some(Signal::KILL.as_raw()), "it ended by itself");

    let node = ServerUnderTest::start(folder.path(), &[]).await;
    assert_eq!(node.caller.change(Kind::RedisValue, Change::Add, "a"), Answer::Acknowledged);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_whose_first_start_was_cut_short_opens() {
    // With the journal made, and the engine's version file missing or empty.
    cut_first_start("fsync", 1).await;
    cut_first_start("write", 1).await;
    for seed in seeds(4) {
        let rng = &mut seed.rng();
        cut_first_start(pick(rng, &["fsync", "write", "openat"]), rng.u32(2..100)).await;
    }
}
