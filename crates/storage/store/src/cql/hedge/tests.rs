//! The policy against three pretended nodes on a paused clock, and once against a real cluster.

use std::cell::{Cell, RefCell};
use std::process::Command;

use futures::FutureExt;
use futures::future::join_all;
use unskew_base::gate::Gate;

use super::*;
use crate::conformance::{Case, at, row, stamp};
use crate::cql::Cql;
use crate::testing::TestStore;
use crate::{Location, Shape};

const FAST: Duration = Duration::from_millis(2);
const FROZEN: Duration = Duration::from_secs(12);

struct Cluster {
    hedger: Arc<Hedger>,
    /// By node: how long it takes, whether it then answers or fails, and the attempts that it got.
    nodes: RefCell<[(Duration, bool, u32); 3]>,
    turn: Cell<usize>,
}

impl Cluster {
    /// One that has seen a thousand fast reads.
    async fn warm(percent: u8) -> Self {
        let hedger = Hedger::new(Env::simulated(0), percent);
        let cluster = Self { hedger, nodes: [(FAST, true, 0); 3].into(), turn: Cell::new(0) };
        cluster.slowest_of(1_000, 1).await;
        cluster
    }

    fn set(&self, node: usize, latency: Duration, answers: bool) {
        self.nodes.borrow_mut()[node] = (latency, answers, 0);
    }

    fn hedged(&self) -> u64 {
        self.hedger.state.lock().hedged
    }

    /// Gives the node that answered, or the one whose failure is reported. `usual` is the first choice.
    async fn read_from(&self, usual: usize, rows: usize) -> Result<usize, usize> {
        let send = async |choice: Arc<Choice>| {
            let mut plan = (usual..usual + 3).map(|node| node % 3);
            let node = plan.find(|node| choice.accept(Uuid::from_u128(*node as u128))).unwrap_or(usual % 3);
            let (latency, answers, _) = self.nodes.borrow()[node];
            self.nodes.borrow_mut()[node].2 += 1;
            tokio::time::sleep(latency).await;
            if answers { Ok(node) } else { Err(node) }
        };
        self.hedger.race(Class::of(Shape::Rows, rows), send).await
    }

    async fn slowest_of(&self, reads: usize, rows: usize) -> Duration {
        let mut slowest = Duration::ZERO;
        for _ in 0..reads {
            let began = Instant::now();
            self.read_from(self.turn.replace(self.turn.get() + 1), rows).await.unwrap();
            slowest = slowest.max(began.elapsed());
        }
        slowest
    }
}

#[tokio::test(start_paused = true)]
async fn a_frozen_node_slows_no_read_much_and_is_used_again_once_it_thaws() {
    let cluster = Cluster::warm(5).await;
    assert_eq!(cluster.hedged(), 0);
    cluster.set(0, FROZEN, true);
    let slowest = join_all((0..6).map(|_| cluster.slowest_of(2_000, 1))).await.into_iter().max().unwrap();
    assert!(slowest <= 3 * delay::SHORTEST, "{slowest:?}");
    assert!((6..20).contains(&cluster.hedged()), "{}", cluster.hedged());

    cluster.set(0, FAST, true);
    cluster.slowest_of(1_500, 1).await;
    assert!(cluster.nodes.borrow()[0].2 > 300);
}

#[tokio::test(start_paused = true)]
async fn second_attempts_stay_within_the_budget_when_every_read_is_slow() {
    for percent in [1, 5] {
        let cluster = Cluster::warm(percent).await;
        (0..3).for_each(|node| cluster.set(node, 3 * delay::LONGEST, true));
        join_all((0..10).map(|_| cluster.slowest_of(100, 1))).await;
        assert_eq!(cluster.hedged(), 2_000 * u64::from(percent) / 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_at_the_gate_is_no_reason_to_hedge() {
    let cluster = Cluster::warm(5).await;
    let gate = Arc::<Gate>::default();
    gate.set_capacity(1);
    let read =
        || cluster.hedger.race(Class::of(Shape::Rows, 1), |_| tokio::time::sleep(FAST).map(Ok::<_, ()>));
    let began = Instant::now();
    join_all((0..1_000).map(|_| gate.query(1, read()))).await;
    assert!(began.elapsed() > delay::LONGEST);
    assert_eq!(cluster.hedged(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_calm_spell_saves_up_only_a_burst() {
    let cluster = Cluster::warm(50).await;
    (0..3).for_each(|node| cluster.set(node, FROZEN, true));
    join_all((0..1_000).map(|_| cluster.slowest_of(1, 1))).await;
    assert_eq!(cluster.hedged(), u64::from(BURST));
}

#[tokio::test(start_paused = true)]
async fn the_delay_follows_the_reads_of_each_class() {
    let cluster = Cluster::warm(5).await;
    let slow = Duration::from_millis(80);
    let delay = |rows| cluster.hedger.state.lock().delays.of(Class::of(Shape::Rows, rows));
    assert_eq!((delay(1), delay(5_000)), (delay::SHORTEST, delay::LONGEST));
    (0..3).for_each(|node| cluster.set(node, slow, true));
    cluster.slowest_of(100, 5_000).await;
    assert_eq!((delay(1), delay(5_000), cluster.hedged()), (delay::SHORTEST, slow, 0));
    cluster.slowest_of(500, 1).await;
    assert_eq!(delay(1), slow);
    assert!(cluster.hedged() <= 32);
}

#[tokio::test(start_paused = true)]
async fn a_read_fails_only_if_every_attempt_does() {
    let slow = Duration::from_millis(20);
    let slower = Duration::from_millis(40);
    for (first, second, outcome) in [
        ((FAST, false), (FAST, true), Err(0)),
        ((slow, false), (slower, true), Ok(1)),
        ((slower, true), (FAST, false), Ok(0)),
        ((slower, false), (FAST, false), Err(0)),
        ((slow, false), (slower, false), Err(0)),
    ] {
        let cluster = Cluster::warm(5).await;
        cluster.set(0, first.0, first.1);
        cluster.set(1, second.0, second.1);
        assert_eq!(cluster.read_from(0, 1).await, outcome);
    }
}

/// Stops a process until it is dropped.
struct Frozen(String);

impl Frozen {
    fn new(pid: String) -> Self {
        assert!(Command::new("kill").args(["-STOP", &pid]).status().unwrap().success());
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = Command::new("kill").args(["-CONT", &self.0]).status();
    }
}

/// Reads with eight readers for five seconds, and returns the latencies in order.
async fn measure(what: &str, case: &Case) -> Vec<Duration> {
    let end = Instant::now() + Duration::from_secs(5);
    let reader = async |_| {
        let mut latencies = Vec::new();
        while let began = Instant::now()
            && began < end
        {
            // Without hedging a read may run into the request timeout.
            assert!(case.store.read(&case.query()).await.ok().is_none_or(|page| page.rows.len() == 10));
            latencies.push(began.elapsed());
        }
        latencies
    };
    let mut all = join_all((0..8).map(reader)).await.concat();
    all.sort();
    let [median, p99, slowest] = [50, 99, 100].map(|percent| all[(all.len() - 1) * percent / 100]);
    println!("{what}: {} reads, median {median:.1?}, p99 {p99:.1?}, slowest {slowest:.1?}", all.len());
    all
}

#[tokio::test]
#[ignore = "needs three nodes in UNSKEW_TEST_STORE, and freezes the one whose process id is UNSKEW_TEST_FREEZE"]
async fn reads_go_on_while_one_of_three_nodes_is_frozen() {
    let pid = std::env::var("UNSKEW_TEST_FREEZE").expect("UNSKEW_TEST_FREEZE is set").parse::<u32>().unwrap();
    let Location::Cql(location) = TestStore::new().await.location() else { panic!("the store is not CQL") };
    let store = Arc::new(Cql::open(&location, &Env::system()).await.unwrap());
    let case = Case::new(vec![store.clone()]).await;
    case.write(stamp(0), (0..10).map(|time| row(at(time, ""), [0; 100]))).await;
    measure("warming up", &case).await;
    let healthy = measure("healthy", &case).await;
    let frozen = Frozen::new(pid.to_string());
    let latencies = measure("one node frozen", &case).await;
    drop(frozen);
    measure("thawed", &case).await;
    case.finish(&[]).await;
    if let Some(hedger) = &store.hedger {
        let State { reads, hedged, .. } = *hedger.state.lock();
        println!("{hedged} of {reads} reads were hedged");
        assert!(hedged > 0 && hedged * 100 <= reads * u64::from(hedger.percent));
        assert!(latencies[latencies.len() - 1] < FROZEN / 2);
        // Without hedging, every reader soon waits for the frozen node, and a hundredth as many reads are made.
        assert!(latencies.len() > healthy.len() / 10);
    }
}
