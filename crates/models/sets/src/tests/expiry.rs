//! Expiry and the sweep, under wrong clocks and a store that fails.

use super::*;
use crate::Edit;

const DAY: i64 = 86_400_000_000;

impl World {
    /// A store with no clock of its own, as the embedded engine is.
    fn clockless() -> Self {
        let env = Env::simulated(1);
        let store = MemoryStore::new(&env);
        store.set_clocks(Vec::new());
        Self { store, env, namespace: "n".into() }
    }

    async fn node_ahead_by(&self, days: i64) -> TestNode {
        let env = self.env.fork();
        env.shift_clock(days * DAY);
        self.node_with(env).await
    }
}

impl TestNode {
    async fn put_for(&self, name: &str, life: i64) {
        let expires = Some((self.sets.0.backend.env.now() + life) / 1_000);
        self.edit(name, Edit::Put { value: "v".into(), expires }).await;
    }

    async fn has(&self, name: &str) -> bool {
        self.sets.entry(&self.key(name)).await.unwrap().value.is_some()
    }
}

#[tokio::test(start_paused = true)]
async fn stamps_from_a_clock_that_was_ahead_expire_nothing() {
    let world = World::clockless();
    let node = world.node_ahead_by(365).await;
    node.put_for("first", DAY).await;
    node.sets.0.backend.env.shift_clock(-365 * DAY);
    node.put_for("k", 30 * DAY).await;
    world.env.sleep(5_000 * SECOND).await;
    assert!(node.has("k").await);
    assert!(
        node.sets
            .0
            .records
            .put(node.key("k").record, "w".into(), unskew_records::Condition::Absent)
            .await
            .is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_jump_of_the_clock_expires_is_kept_for_an_hour_of_running() {
    let world = World::clockless();
    let node = world.node().await;
    node.put_for("k", 30 * DAY).await;
    node.put_for("deleted", 30 * DAY).await;
    drop(node);

    for _restart in 0..2 {
        let node = world.node_ahead_by(365).await;
        assert!(!node.has("k").await);
        node.edit("deleted", Edit::Delete).await;
        world.env.sleep(1_500 * SECOND).await;
    }
    let node = world.node().await;
    assert!(node.has("k").await && !node.has("deleted").await);

    node.sets.0.backend.env.shift_clock(365 * DAY);
    world.env.sleep(4_300 * SECOND).await;
    assert_eq!(world.rows(&node.key("k")).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_sweep_gets_past_a_key_that_always_fails_and_goes_on_after_an_outage() {
    let world = World::simulated(1);
    let node = world.node().await;
    let names: Vec<_> = (0..500).map(|n| format!("k{n:03}")).collect();
    for name in &names {
        node.put_for(name, 1_000).await;
    }
    let mut pages = 0;
    node.set_hook(move |call| {
        pages += u32::from(call.kind == Kind::Partitions);
        let is_outage = call.kind == Kind::Partitions && pages.is_multiple_of(2);
        let is_broken = call.kind == Kind::Get && call.partition.as_ref().is_some_and(|at| *at.key < *"k200");
        if is_outage || is_broken { Verdict::unavailable() } else { Verdict::Pass }
    });
    world.env.sleep(2_000 * SECOND).await;
    for (number, name) in names.iter().enumerate() {
        assert_eq!(world.rows(&node.key(name)).await, usize::from(number < 200), "{name}");
    }
}
