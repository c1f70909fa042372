use unskew_base::ErrorKind;

use super::*;
use crate::testing::{Intercepted, Kind, MemoryStore, Verdict};

const SECOND: i64 = 1_000_000;
const YEAR: i64 = 365 * 86_400 * SECOND;

struct World {
    truth: Env,
    /// Those of the database's nodes.
    clocks: Vec<Env>,
    store: Arc<MemoryStore>,
    tasks: Tasks,
}

impl World {
    fn new(seed: u64, nodes: usize) -> Self {
        let truth = Env::simulated(seed);
        let clocks: Vec<_> = (0..nodes).map(|_| truth.fork()).collect();
        let store = MemoryStore::new(&truth);
        store.set_clocks(clocks.iter().cloned().map(Some).collect());
        Self { truth, clocks, store, tasks: Tasks::default() }
    }

    /// A node whose own clock is `error` ahead, and whose readings take up to `delay` each way.
    async fn node(&self, error: i64, delay: Duration) -> Arc<Stamper> {
        let env = self.truth.fork();
        env.shift_clock(error);
        let chance = env.clone();
        let store = Intercepted::new(self.store.clone(), move |call| {
            assert_eq!(call.kind, Kind::Time);
            let [there, back] = [(); 2].map(|()| delay.mul_f64(chance.fraction()));
            async move {
                tokio::time::sleep(there).await;
                Verdict::HoldReply(Box::pin(tokio::time::sleep(back)))
            }
        });
        Stamper::start(store, env, &self.tasks).await.unwrap()
    }

    fn silence(&self, node: usize) {
        let clocks = self.clocks.iter().enumerate().map(|(n, clock)| (n != node).then(|| clock.clone()));
        self.store.set_clocks(clocks.collect());
    }

    async fn sleep(&self, seconds: u64) {
        self.truth.sleep(Duration::from_secs(seconds)).await;
    }

    fn assert_right(&self, node: &Stamper) {
        let error = node.env.now() - self.truth.now();
        assert!(error.abs() < 5_000, "its time is {error} µs off");
        assert!((node.stamp().unwrap().0 - self.truth.now()).abs() < 5_000);
    }
}

/// Changes one after another, through nodes taken at random. Returns how many were acknowledged.
async fn changes_in_turn(world: &World, nodes: &[Arc<Stamper>], greatest: &mut Stamp, count: usize) -> usize {
    let mut acknowledged = 0;
    for _ in 0..count {
        let node = &nodes[world.truth.random() as usize % nodes.len()];
        match node.stamp() {
            Ok(stamp) if node.outlast(stamp).await.is_ok() => {
                assert!(stamp > *greatest, "{stamp:?} was sent after {greatest:?} was acknowledged");
                *greatest = stamp;
                acknowledged += 1;
            }
            _ => world.truth.sleep(Duration::from_millis(50)).await,
        }
    }
    acknowledged
}

#[tokio::test(start_paused = true)]
async fn a_later_change_has_the_greater_stamp_whatever_any_clock_does() {
    for seed in 0..20 {
        let world = World::new(seed, 3);
        world.clocks[0].shift_clock(-40_000);
        world.clocks[1].shift_clock(25_000);
        let mut nodes = Vec::new();
        for (error, delay) in [(0, 0), (-80_000, 3), (5 * SECOND, 30)] {
            nodes.push(world.node(error, Duration::from_millis(delay)).await);
        }
        let mut greatest = Stamp(0);
        assert_eq!(changes_in_turn(&world, &nodes, &mut greatest, 100).await, 100, "seed {seed}");
        nodes[0].env.shift_clock(YEAR);
        nodes[1].env.shift_clock(-YEAR);
        world.clocks[1].shift_clock(YEAR);
        assert_eq!(changes_in_turn(&world, &nodes, &mut greatest, 100).await, 100, "seed {seed}");
        world.silence(0);
        assert_eq!(changes_in_turn(&world, &nodes, &mut greatest, 100).await, 100, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn when_the_whole_database_steps_changes_pause_and_go_on_in_order() {
    for step in [-5 * SECOND, -100_000, 100_000, 5 * SECOND] {
        let world = World::new(1, 1);
        let nodes = [world.node(0, Duration::ZERO).await, world.node(0, Duration::ZERO).await];
        let mut greatest = Stamp(0);
        changes_in_turn(&world, &nodes, &mut greatest, 50).await;
        world.clocks[0].shift_clock(step);
        changes_in_turn(&world, &nodes, &mut greatest, 1_500).await;
        assert_eq!(changes_in_turn(&world, &nodes, &mut greatest, 50).await, 50, "a step of {step}");
        assert!((nodes[0].env.now() - world.clocks[0].now()).abs() < 1_000);
    }
}

#[tokio::test(start_paused = true)]
async fn the_majority_gives_the_time_and_the_clocks_that_are_off_are_named() {
    let world = World::new(0, 3);
    world.clocks[1].shift_clock(YEAR);
    let node = world.node(-YEAR, Duration::ZERO).await;
    world.assert_right(&node);
    let off =
        node.clock_errors().into_iter().map(|(clock, lead)| (clock, (lead as f64 / YEAR as f64).round()));
    let expected = [("node 0", 0.0), ("node 1", 1.0), ("node 2", 0.0), ("this machine", -1.0)];
    assert_eq!(Vec::from_iter(off), expected.map(|(clock, years)| (clock.into(), years)));

    // With one clock wrong and one silent, a node that knew the time keeps it, and a new one cannot tell.
    world.silence(0);
    world.sleep(3_600).await;
    world.assert_right(&node);
    assert_eq!(world.node(0, Duration::ZERO).await.clock_fault(), Some(ClockFault::NoMajority));
}

#[tokio::test(start_paused = true)]
async fn a_lone_clock_that_is_far_off_is_not_believed() {
    let world = World::new(0, 1);
    let running = world.node(0, Duration::ZERO).await;
    world.clocks[0].shift_clock(YEAR);
    world.sleep(2).await;
    let started = world.node(0, Duration::ZERO).await;
    assert_eq!(
        (running.clock_fault(), started.clock_fault()),
        (Some(ClockFault::Jumped), Some(ClockFault::NoWitness))
    );
    assert_eq!(running.stamp().unwrap_err().kind, ErrorKind::Unavailable);
    assert!((running.env.now() - world.truth.now()).abs() < 5_000);

    world.clocks[0].shift_clock(-YEAR);
    world.sleep(2).await;
    world.assert_right(&running);
    world.assert_right(&started);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_was_stamped_on_waking_from_a_suspension_is_not_acknowledged() {
    let world = World::new(0, 1);
    let node = world.node(0, Duration::ZERO).await;
    [&world.truth, &world.clocks[0], &node.env].iter().for_each(|env| env.shift_clock(3_600 * SECOND));
    let stale = node.stamp().unwrap();
    assert_eq!(node.outlast(stale).await.unwrap_err().kind, ErrorKind::Uncertain);
    world.sleep(3).await;
    world.assert_right(&node);
}

#[tokio::test(start_paused = true)]
async fn without_a_database_clock_stamps_only_grow_and_the_time_is_put_right() {
    let world = World::new(0, 0);
    let node = world.node(YEAR, Duration::ZERO).await;
    let ahead = node.stamp().unwrap();
    node.env.shift_clock(-YEAR);
    world.sleep(10).await;
    assert_eq!(node.stamp(), Ok(Stamp(ahead.0 + 10 * SECOND)));
    assert_eq!(node.env.now(), world.truth.now());

    // Such a stamp would let every later backfill win.
    node.env.shift_clock(60 * YEAR);
    assert_eq!(node.clock_fault(), Some(ClockFault::OutOfRange));
    node.env.shift_clock(-110 * YEAR);
    assert_eq!(node.clock_fault(), Some(ClockFault::OutOfRange));
    node.env.shift_clock(50 * YEAR);
    assert_eq!(node.stamp(), Ok(Stamp(ahead.0 + 10 * SECOND + 1)));
}
