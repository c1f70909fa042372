//! The promises under faults. `cargo xtask faults` starts the Cassandra that the main test needs: see `docs/faults.md`.
//!
//! [`work`] records a [`history`] while the [`nemesis`] strikes, and [`check`] judges it afterwards.

mod check;
mod history;
mod nemesis;
mod outage;
mod overload;
mod proxy;
mod stage;
mod work;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::join_all;

use self::history::{Entry, Kind, Outcome};
use self::nemesis::Nemesis;
use self::outage::Outages;
use self::proxy::Proxy;
use self::stage::{Database, NODES, variable};
use self::work::{Workload, events, feeds, records, sets};
use crate::support::Server;

/// How long past their time the faults go on, while no split has been published under one, or none was read.
const OVERTIME: Duration = Duration::from_secs(60);
/// Of each kind, a change and a read must succeed this often on average.
const SPARSEST: Duration = Duration::from_secs(10);

/// Keeps the history of a test that fails.
struct Evidence(Arc<Workload>, u64);

impl Drop for Evidence {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The seed is {}, and the history is in {}",
                self.1,
                self.0.journal.keep(self.1).display()
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs `cargo xtask faults`"]
async fn no_promise_is_broken_by_faults_of_three_nodes() {
    let (seed, is_short) = (variable("UNSKEW_TEST_SEED"), variable::<bool>("UNSKEW_TEST_SHORT"));
    let (began, duration) = (Instant::now(), Duration::from_secs(variable("UNSKEW_TEST_SECONDS")));
    println!("The seed is {seed}");
    let (database, mut rng) = (Database::find().await, Rng::with_seed(seed));
    let namespaces = [events::FLAGS.into(), records::flags(), sets::FLAGS.into(), feeds::FLAGS.into()];
    let (mut servers, fronts) = database.serve_three(&namespaces).await;
    let work = Workload::new(&servers, &fronts, began, duration);
    let (_evidence, journal, loader) =
        (Evidence(work.clone(), seed), &work.journal, work.caller(0, &mut rng));
    journal.note("the servers are up".into());
    events::load(&loader).await;
    tokio::join!(events::split_once(&loader), sets::load(&loader), feeds::load(&loader));

    work_under_faults(&work, &database, &mut servers, &fronts, duration, &mut rng).await;
    let outages = Outages { database: &database, servers: &servers, journal };
    outages.freeze(NODES).await;
    feeds::drain(&loader).await;
    read_and_judge(&work, &mut rng).await;
    events::verify_splits(&loader).await;
    outages.kill(NODES).await;
    if !is_short {
        outages.revive().await;
        outages.kill(NODES - 1).await;
        outages.revive().await;
        outages.freeze(NODES - 1).await;
        read_and_judge(&work, &mut rng).await;
    }
}

/// Fails unless the run was a fair trial: every fault struck, splits were at work, and so was every kind of request.
async fn work_under_faults(
    work: &Arc<Workload>,
    database: &Database,
    servers: &mut Vec<Server>,
    fronts: &[Arc<Proxy>],
    duration: Duration,
    rng: &mut Rng,
) {
    let (journal, ailing, published) = (&work.journal, Cell::new(0), Cell::new(0));
    let (began, callers) = (journal.now(), Vec::from_iter((0..NODES).map(|server| work.caller(server, rng))));
    let blocks_were_read = || work.series.reads_of_blocks.load(Ordering::Relaxed) > 0;
    let splits_were_tried = || published.get() > 0 && blocks_were_read();
    let is_enough =
        || journal.now() - began > if splits_were_tried() { duration } else { duration + OVERTIME };
    let (struck, ended) = (RefCell::new(BTreeMap::new()), Cell::new(began));
    // On few cores, the last node to be killed starts much sooner without the load.
    let is_wanted = || {
        let is_wanted = !is_enough() || struck.borrow().len() < 4;
        if is_wanted {
            ended.set(journal.now());
        }
        is_wanted
    };
    let nemesis =
        Nemesis { database, fronts, journal, is_enough: &is_enough, ailing: &ailing, struck: &struck };
    let struck = tokio::select! {
        struck = work.run(rng.fork(), is_wanted, nemesis.run(servers, rng)) => struck,
        () = events::split_forever(&callers, &ailing, &published) => unreachable!(),
    };
    let (published, reads_of_blocks) = (published.get(), work.series.reads_of_blocks.load(Ordering::Relaxed));
    journal.note(format!("faults: {struck:?}"));
    journal.note(format!(
        "{published} splits were published under a fault, and {reads_of_blocks} reads used blocks"
    ));
    let (history, least) = (journal.history(), (ended.get() - began).div_duration_f64(SPARSEST) as usize);
    let fewest = Kind::ALL.map(|kind| tally(work, &history, kind)).into_iter().min().unwrap();
    assert!(struck.len() == 6 && struck.values().all(|count| *count > 0), "a kind of fault never struck");
    assert!(published > 0, "no split was published under a fault");
    assert!(reads_of_blocks > 0, "no read used a block");
    assert!(fewest >= least, "too few operations succeeded: {fewest} of one kind, and {least} are needed");
}

/// Notes the outcomes of a kind, and returns the fewer of its successful changes and reads.
fn tally(work: &Workload, history: &[Entry], kind: Kind) -> usize {
    let count = |is_change: bool, is: fn(&Outcome) -> bool| {
        history
            .iter()
            .filter(|entry| entry.kind == kind && entry.op.is_change() == is_change && is(&entry.outcome))
            .count()
    };
    let [changes, reads] = [true, false].map(|is_change| count(is_change, |outcome| *outcome == Outcome::Ok));
    let [refused, failed] = [true, false]
        .map(|is_change| count(is_change, |outcome| matches!(outcome, Outcome::DidNotHappen(_))));
    let unknown = count(true, |outcome| matches!(outcome, Outcome::MayHaveHappened(_)));
    work.journal.note(format!(
        "{kind:?}: changes {changes} ok, {refused} did not happen, {unknown} may have; reads {reads} ok, {failed} failed"
    ));
    // Interning is recorded by what it tells, as a read.
    if kind == Kind::Strings { reads } else { changes.min(reads) }
}

/// Reads everything through every server, and checks the whole history.
async fn read_and_judge(work: &Arc<Workload>, rng: &mut Rng) {
    let read_all = async |mut caller: work::Caller| {
        events::read_all(&mut caller).await;
        tokio::join!(records::read_all(&caller), sets::read_all(&caller), feeds::read_all(&caller));
    };
    join_all((0..NODES).map(|server| read_all(work.caller(server, rng)))).await;
    let history = work.journal.history();
    let violations = check::violations(&history);
    work.journal.note(format!("{} operations are checked: {} violations", history.len(), violations.len()));
    assert!(violations.is_empty(), "{}", violations[..violations.len().min(20)].join("\n"));
}
