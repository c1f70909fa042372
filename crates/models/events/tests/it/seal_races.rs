//! Writers, readers and splitters that pause while a bucket is sealed.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use unskew_events::{Action, Deletion, SettingsPatch, SplitMode, WriteOptions};
use unskew_store::testing::{Call, Kind, Verdict};

use crate::deletes::BACKFILL;
use crate::sealing::stored_rows;
use crate::world::{EventsNode, SECOND, Seen, World, at, key, numbered};

type Trigger = fn(&Call) -> bool;

/// A node that can be frozen: from a chosen call on, none of its calls reaches the store.
struct Freezable {
    node: EventsNode,
    trigger: Arc<Mutex<Option<Trigger>>>,
    is_frozen: watch::Sender<bool>,
}

impl Freezable {
    async fn new(world: &World) -> Self {
        let trigger = Arc::new(Mutex::new(None::<Trigger>));
        let is_frozen = watch::Sender::new(false);
        let shared = (trigger.clone(), is_frozen.clone());
        let hook = move |call: Call| {
            let (trigger, is_frozen) = &shared;
            if trigger.lock().take_if(|trigger| trigger(&call)).is_some() {
                is_frozen.send_replace(true);
            }
            let mut is_frozen = is_frozen.subscribe();
            async move {
                let _ = is_frozen.wait_for(|is_frozen| !is_frozen).await;
                Verdict::Pass
            }
        };
        Self { node: world.hooked(hook).await, trigger, is_frozen }
    }

    /// Runs `work` up to the first call that is the `trigger`, then all of `meanwhile`, and then the rest.
    async fn interrupt<T>(
        &self,
        trigger: Trigger,
        work: impl Future<Output = T>,
        meanwhile: impl Future,
    ) -> T {
        *self.trigger.lock() = Some(trigger);
        let between = async {
            self.is_frozen.subscribe().wait_for(|is_frozen| *is_frozen).await.unwrap();
            meanwhile.await;
            self.is_frozen.send_replace(false);
        };
        tokio::join!(work, between).0
    }
}

fn is_on_rows(call: &Call) -> bool {
    call.table_name().starts_with("events") && call.partition.as_ref().is_some_and(|at| at.lane >= 0)
}

fn changes_rows(call: &Call) -> bool {
    is_on_rows(call) && call.kind.is_change()
}

fn reads_rows(call: &Call) -> bool {
    is_on_rows(call) && call.kind == Kind::Read
}

fn reads_sections(call: &Call) -> bool {
    call.kind == Kind::Read && call.partition.as_ref().is_some_and(|at| at.lane == -1)
}

async fn loaded(settings: SettingsPatch) -> (World, EventsNode, Freezable, Vec<Seen>) {
    let world = World::simulated().await;
    let node = world.start(settings).await;
    let all = numbered(200);
    node.write(&all).await;
    let other = Freezable::new(&world).await;
    (world, node, other, all)
}

#[tokio::test(start_paused = true)]
async fn a_change_that_pauses_through_the_whole_seal_is_made_in_the_new_epoch() {
    for (is_split, kind) in
        [false, true].into_iter().flat_map(|is_split| (0..3).map(move |kind| (is_split, kind)))
    {
        let (world, node, other, mut all) = loaded(SettingsPatch::default()).await;
        if is_split {
            node.split_now().await;
        }
        let edit = [at("e100", 100, "edited")];
        let change = async {
            match kind {
                0 => other.node.write(&edit).await,
                1 => other.node.delete(Deletion::Events(vec![key(&edit[0])])).await,
                _ => {
                    other
                        .node
                        .delete(Deletion::Range { start: Some(100 * SECOND), end: Some(101 * SECOND) })
                        .await
                }
            }
        };
        other.interrupt(changes_rows, change, node.seal_now()).await;
        all.splice(100..101, edit.into_iter().filter(|_| kind == 0));
        node.expect(&all).await;
        assert!(stored_rows(&world, &node.splits().await[0]).await < 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_block_is_thawed_once_so_a_forgotten_tombstone_revives_nothing() {
    let (world, node, other, mut all) = loaded(SettingsPatch::default()).await;
    node.seal_now().await;
    node.delete(Deletion::Events(vec![key(&all.remove(101))])).await;
    world.memory.as_ref().unwrap().forget_deletes();
    all[100].2 = "edited".into();
    other.node.write(&all[100..101]).await;
    node.expect(&all).await;
    node.control(Action::Unseal).await;
    node.published_after(0).await;
    node.expect(&all).await;
}

#[tokio::test(start_paused = true)]
async fn no_backfill_revives_an_event_that_was_deleted_before_the_seal() {
    let (_world, node, other, mut all) = loaded(SettingsPatch::default()).await;
    let gone = all.split_off(197);
    node.delete(Deletion::Events(vec![key(&gone[0])])).await;
    node.delete(Deletion::Range { start: Some(gone[2].0), end: None }).await;
    // This one has looked for traces, and found none.
    let meanwhile = async {
        node.delete(Deletion::Events(vec![key(&gone[1])])).await;
        node.seal_now().await;
    };
    other.interrupt(changes_rows, other.node.write_with(&gone[1..2], BACKFILL), meanwhile).await.unwrap();
    node.write_with(&gone, BACKFILL).await.unwrap();
    node.expect(&all).await;
}

#[tokio::test(start_paused = true)]
async fn a_queued_write_that_waits_through_a_seal_undoes_no_later_change() {
    let (world, node, other, mut all) = loaded(SettingsPatch::default()).await;
    let queued = [at("e1", 1, "old"), at("e2", 2, "old"), at("new", 500, "")];
    all[1].2 = "later".into();
    let deleted = key(&all.remove(2));
    let meanwhile = async {
        world.sleep(1).await;
        node.write(&all[1..2]).await;
        node.delete(Deletion::Events(vec![deleted])).await;
        node.seal_now().await;
    };
    let write = other.node.write_with(&queued, WriteOptions { queued: true, ..Default::default() });
    other.interrupt(changes_rows, write, meanwhile).await.unwrap();
    world.sleep(5).await;
    all.push(queued[2].clone());
    node.expect(&all).await;
}

#[tokio::test(start_paused = true)]
async fn a_read_whose_rows_are_deleted_under_it_reads_again() {
    for case in ["not split", "amended", "splitting off"] {
        let (_world, node, other, all) = loaded(SettingsPatch::default()).await;
        let mode = |mode| SettingsPatch { split_mode: Some(mode), ..Default::default() };
        match case {
            "amended" => {
                node.split_now().await;
                node.write(&all[100..101]).await;
            }
            "splitting off" => node.update(mode(SplitMode::Off)).await,
            _ => {}
        }
        let meanwhile = async {
            node.update(mode(SplitMode::On)).await;
            node.seal_now().await;
        };
        assert_eq!(other.interrupt(reads_rows, other.node.all(), meanwhile).await, all, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_of_a_live_tail_that_is_sealed_under_it_reads_again() {
    let world = World::simulated().await;
    let node = world
        .start(SettingsPatch { slice: Some(100 * SECOND), live_lag: Some(0), ..Default::default() })
        .await;
    let start = world.env.now() / (100 * SECOND) * 100 + 100;
    world.sleep((start + 50 - world.env.now() / SECOND) as u64).await;
    let all: Vec<_> = (start..start + 100).map(|second| at("a", second, "")).collect();
    node.write(&all).await;
    assert!(node.split_now().await.published.unwrap().events() < 100);
    let other = Freezable::new(&world).await;
    let meanwhile = async {
        world.sleep(60).await;
        node.seal_now().await;
    };
    assert_eq!(other.interrupt(reads_rows, other.node.all(), meanwhile).await, all);
}

#[tokio::test(start_paused = true)]
async fn a_read_whose_sealed_blocks_are_replaced_under_it_reads_again() {
    let (world, node, other, all) = loaded(SettingsPatch::default()).await;
    node.seal_now().await;
    let meanwhile = async {
        node.write(&all).await;
        node.split_now().await;
        world.sleep(30).await;
    };
    assert_eq!(other.interrupt(reads_sections, other.node.all(), meanwhile).await, all);
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_that_lost_its_lease_removes_no_sealed_block() {
    let world = World::simulated().await;
    let first = Freezable::new(&world).await;
    first.node.create(SettingsPatch::default()).await;
    let all = numbered(200);
    first.node.write(&all).await;
    first.node.split_now().await;
    // It will find the sections of its manifest gone, and so take the blocks that they named for unused.
    let meanwhile = async { world.node().await.seal_now().await };
    first.interrupt(reads_sections, async {}, meanwhile).await;
    world.sleep(60).await;
    world.node().await.expect(&all).await;
}
