//! Several keys at one moment: histories under faults at every step, and what transactions leave behind.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;
use unskew_base::{ErrorKind, Result};
use unskew_fuzz::keyspace::{Command, MEMBERS, Reply, Transaction, is_atomic};
use unskew_fuzz::{Rng, seeds};
use unskew_store::testing::TestStore;

use super::*;
use crate::{Combination, Edit, KeyEntry, Purpose, Value, View, limits};

/// Longer than a lease.
const PAUSE: Duration = Duration::from_secs(5);
/// Ids from here on only make a set large.
const FILLER: u64 = 9 << 16;

/// The keys of the model, on one node.
struct Keys {
    numbers: [SetKey; 2],
    sets: [SetKey; 2],
}

/// Each member has a container to itself.
fn id(member: u64) -> u64 {
    member << 16 | 7
}

fn members(bitmap: &Bitmap) -> Reply {
    (0..MEMBERS).filter(|member| bitmap.contains(id(*member))).collect()
}

fn number(entry: &KeyEntry) -> u64 {
    match &entry.value {
        Some(Value::Plain(text)) => str::from_utf8(text).unwrap().parse().unwrap(),
        _ => 0,
    }
}

fn put(value: u64) -> Edit {
    Edit::Put { value: value.to_string().into(), expires: None }
}

impl Keys {
    fn new(node: &TestNode, prefix: &str) -> Self {
        let pair = |kind| [0, 1].map(|key| node.key(&format!("{prefix}{kind}{key}")));
        Self { numbers: pair("n"), sets: pair("s") }
    }

    fn used_by(&self, command: Command) -> &[SetKey] {
        use Command::*;
        match command {
            Set(key, _) | Increment(key) | Get(key) => &self.numbers[key..=key],
            Add(key, _) | Remove(key, _) | Members(key) | Delete(key) => &self.sets[key..=key],
            SetBoth(_) | GetBoth => &self.numbers,
            Move(..) | Union | Subtract(_) => &self.sets,
        }
    }

    async fn run(&self, view: &View<'_>, command: Command) -> Result<Reply> {
        let Self { numbers, sets } = self;
        let set = |key: usize, value| view.edit(&numbers[key], move |_| (put(value), Vec::new()));
        Ok(match command {
            Command::Set(key, value) => set(key, value).await?,
            Command::SetBoth(value) => [set(0, value).await?, set(1, value).await?].concat(),
            Command::Increment(key) => {
                view.edit(&numbers[key], |entry| (put(number(entry) + 1), vec![number(entry) + 1])).await?
            }
            Command::Get(key) => vec![number(&view.entry(&numbers[key]).await?)],
            Command::GetBoth => {
                vec![number(&view.entry(&numbers[0]).await?), number(&view.entry(&numbers[1]).await?)]
            }
            Command::Add(key, member) => vec![view.change(&sets[key], vec![id(member)], Op::Add).await?],
            Command::Remove(key, member) => {
                vec![view.change(&sets[key], vec![id(member)], Op::Remove).await?]
            }
            Command::Members(0) => members(&*view.bitmap(&sets[0]).await?),
            Command::Members(key) => {
                members(&*view.part(&sets[key], &view.head(&sets[key]).await?, 0..MEMBERS).await?)
            }
            Command::Delete(key) => view.edit(&sets[key], |_| (Edit::Delete, Vec::new())).await?,
            Command::Union => members(&*view.combine(Combination::Union, sets).await?),
            Command::Subtract(key) => {
                let operands = [sets[key].clone(), sets[1 - key].clone()];
                view.store_combined(Combination::Difference, &operands, &sets[key])
                    .await
                    .map(|_| Vec::new())?
            }
            Command::Move(key, member) => {
                let moved = view.change(&sets[key], vec![id(member)], Op::Remove).await?;
                view.change(&sets[1 - key], vec![id(member); moved as usize], Op::Add).await?;
                vec![moved]
            }
        })
    }

    async fn transact(&self, sets: &Sets, commands: &[Command]) -> Result<Vec<Reply>> {
        let keys: Vec<_> = commands.iter().flat_map(|command| self.used_by(*command)).cloned().collect();
        if let ([command], [_]) = (commands, &keys[..]) {
            return Ok(vec![self.run(&sets.view(), *command).await?]);
        }
        let purpose =
            if commands.iter().all(|command| command.is_read()) { Purpose::Read } else { Purpose::Write };
        let work = |view| async move {
            let mut replies = Vec::new();
            for command in commands {
                replies.push(self.run(&view, *command).await?);
            }
            Ok(replies)
        };
        // The last is left to be found on the way.
        sets.transact(&keys[..keys.len() - commands.len() % 2], purpose, work).await
    }
}

#[derive(Default)]
struct History {
    clock: AtomicU64,
    transactions: Mutex<Vec<Transaction>>,
}

impl History {
    /// Tells whether it succeeded.
    async fn record(&self, node: &TestNode, prefix: &str, commands: Vec<Command>) -> bool {
        let start = self.clock.fetch_add(1, Ordering::SeqCst);
        let (end, replies) = match Keys::new(node, prefix).transact(&node.sets, &commands).await {
            Ok(replies) => (Some(self.clock.fetch_add(1, Ordering::SeqCst)), Some(replies)),
            Err(error) if error.kind == ErrorKind::Uncertain => (None, None),
            Err(error) if error.kind == ErrorKind::Unavailable => return false,
            Err(error) => panic!("{commands:?}: {error:?}"),
        };
        self.transactions.lock().push(Transaction { start, end, op: (commands, replies) });
        end.is_some()
    }

    /// Tells whether all succeeded.
    async fn client(&self, node: &TestNode, prefix: &str, count: usize, mut rng: Rng) -> bool {
        let mut all = true;
        for _ in 0..count {
            all &= self.record(node, prefix, Command::random_transaction(&mut rng)).await;
        }
        all
    }

    async fn judge(&self, node: &TestNode, prefix: &str) {
        let all = vec![Command::GetBoth, Command::Members(0), Command::Members(1), Command::SetBoth(1)];
        assert!(self.record(node, prefix, all).await, "{prefix}");
        let history = self.transactions.lock();
        let lines: Vec<_> = history.iter().map(|transaction| format!("{transaction:?}")).collect();
        assert!(is_atomic(&history), "{prefix}:\n{}", lines.join("\n"));
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillBefore,
    KillAfter,
    Pause,
    Refuse,
    LoseReply,
    /// The change arrives after its sender has given up.
    Delay(Duration),
}

impl TestNode {
    /// Has the fault strike this node's call number `step`. The counter is past `step` once it has.
    fn strike(&self, fault: Fault, step: u64) -> Arc<AtomicU64> {
        let calls = Arc::new(AtomicU64::new(0));
        let counter = calls.clone();
        self.set_hook(move |_| match (fault, counter.fetch_add(1, Ordering::Relaxed).cmp(&step)) {
            (_, std::cmp::Ordering::Less) => Verdict::Pass,
            (Fault::KillBefore, _) | (Fault::KillAfter, std::cmp::Ordering::Greater) => {
                Verdict::unavailable()
            }
            (_, std::cmp::Ordering::Greater) => Verdict::Pass,
            (Fault::Refuse, _) => Verdict::unavailable(),
            (Fault::KillAfter | Fault::LoseReply, _) => Verdict::LoseReply,
            (Fault::Pause, _) => Verdict::HoldReply(Box::pin(tokio::time::sleep(PAUSE))),
            (Fault::Delay(delay), _) => Verdict::Defer(Box::new(move |change| {
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    change.await;
                });
            })),
        });
        calls
    }

    async fn make_large(&self, prefix: &str) {
        self.store_ids(&format!("{prefix}s0"), FILLER..FILLER + 1_030).await;
        self.store_ids(&format!("{prefix}s1"), FILLER + 2_000..FILLER + 3_030).await;
    }

    async fn set_both(&self, names: [&str; 2], value: u64) -> Result<()> {
        let keys = &names.map(|name| self.key(name));
        let work = |view| async move {
            for key in keys {
                View::edit(&view, key, move |_| (put(value), ())).await?;
            }
            Ok(())
        };
        self.sets.transact(keys, Purpose::Write, work).await
    }
}

#[tokio::test(start_paused = true)]
async fn histories_are_linearizable_whichever_step_a_fault_strikes() {
    use Fault::*;
    for seed in seeds(1) {
        let mut rng = seed.rng();
        let world = World::simulated(rng.u64(..));
        let [victim, second, third] = [world.node().await, world.node().await, world.node().await];
        for fault in
            [KillBefore, KillAfter, Pause, Refuse, LoseReply, Delay(Duration::from_millis(3)), Delay(PAUSE)]
        {
            let plan = rng.fork();
            for step in 0.. {
                let prefix = &format!("{fault:?} at {step} ");
                if rng.bool() {
                    second.make_large(prefix).await;
                }
                let calls = victim.strike(fault, step);
                let history = History::default();
                let (_, second_is_served, third_is_served) = tokio::join!(
                    history.client(&victim, prefix, 4, plan.clone()),
                    history.client(&second, prefix, 4, rng.fork()),
                    history.client(&third, prefix, 4, rng.fork()),
                );
                assert!(second_is_served && third_is_served, "{prefix}");
                assert!(history.client(&third, prefix, 2, rng.fork()).await, "{prefix}");
                history.judge(&second, prefix).await;
                if calls.load(Ordering::Relaxed) <= step {
                    break;
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn histories_are_linearizable_on_the_engine_under_test() {
    let store = TestStore::new().await;
    let world = World {
        env: Env::system(),
        store: store.open().await,
        namespace: unskew_store::testing::unique("n"),
    };
    let mut nodes = vec![Arc::new(world.node().await)];
    if !world.store.is_exclusive() {
        nodes.push(Arc::new(world.node().await));
    }
    for (round, seed) in seeds(4).enumerate() {
        let mut rng = seed.rng();
        let prefix = &format!("{round} ");
        if round % 2 == 0 {
            nodes[0].make_large(prefix).await;
        }
        let history = History::default();
        join_all((0..4).map(|client| history.client(&nodes[client % nodes.len()], prefix, 12, rng.fork())))
            .await;
        history.judge(&nodes[0], prefix).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_reader_sees_all_or_nothing_of_a_dead_writer_and_the_sweep_ends_its_intents() {
    let world = World::simulated(1);
    let [writer, reader] = [world.node().await, world.node().await];
    let mut outcomes = Vec::new();
    // Two reads, two intents, the commit, the replacement, and the primary's release.
    for step in 0..7 {
        let names = [format!("{step}a"), format!("{step}b")];
        writer.strike(Fault::KillAfter, step);
        drop(writer.set_both([&names[0], &names[1]], 5).await);
        world.env.sleep(SECOND / 100).await;
        let is_one = |name: &[u8]| name.starts_with(step.to_string().as_bytes());
        let walked = reader.sets.keys(&reader.namespace, None, 100).await.unwrap().entries;
        let exported = reader.sets.export(&reader.namespace, "", |_| true).await.unwrap().chunks;
        let records = &reader.sets.0.records;
        let listed = records.list("n", "", 100, "").await.unwrap().records;
        let keys: Vec<_> = names.iter().map(|name| reader.key(name).record).collect();
        let counts = [
            walked.iter().filter(|(key, _)| is_one(key.name())).count(),
            exported.iter().filter(|chunk| is_one(chunk.key.name())).count(),
            listed.iter().filter(|(key, _)| is_one(key.name())).count(),
            records.get_many(keys.clone(), false).await.unwrap().iter().flatten().count(),
            records.get_many(keys, true).await.unwrap().iter().flatten().count(),
        ];
        assert_eq!(counts, [counts[0]; 5], "at step {step}");
        outcomes.push(counts[0]);
    }
    assert_eq!(outcomes, [0, 0, 0, 0, 2, 2, 2]);
    writer.set_hook(|_| Verdict::Pass);
    world.env.sleep(700 * SECOND).await;
    for (step, count) in outcomes.into_iter().enumerate() {
        for key in ["a", "b"].map(|name| reader.key(&format!("{step}{name}"))) {
            assert_eq!(world.rows(&key).await, count / 2);
            assert_eq!(
                reader.calls(reader.sets.edit(&key, |_| (put(1), ()))).await.1,
                [Kind::Get, Kind::CompareAndSet]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slow_work_is_not_starved_by_the_writes_of_another_node() {
    let world = World::simulated(2);
    let [slow, quick] = [world.node().await, world.node().await];
    let keys = &[slow.key("from"), slow.key("to")];
    let copy = |view| async move {
        View::entry(&view, &keys[0]).await?;
        tokio::time::sleep(2 * PAUSE).await;
        View::copy(&view, &keys[0], &keys[1]).await
    };
    let write_forever = async {
        for value in 1.. {
            quick.edit("from", put(value)).await;
            world.env.sleep(SECOND).await;
        }
    };
    tokio::select! {
        copied = slow.sets.transact(keys, Purpose::Write, copy) => copied.unwrap(),
        () = write_forever => unreachable!(),
    }
    assert!(number(&quick.sets.entry(&quick.key("to")).await.unwrap()) > 0);
    assert_eq!(quick.sets.transaction_counts().abandoned, 0);
}

#[tokio::test(start_paused = true)]
async fn a_change_to_more_containers_than_one_swap_takes_is_whole_or_absent() {
    let world = World::simulated(3);
    let [writer, reader] = [world.node().await, world.node().await];
    let spread: Vec<_> = (0..250).map(id).collect();
    for step in 0.. {
        let prefix = &format!("{step} ");
        reader.make_large(prefix).await;
        let name = &format!("{prefix}s0");
        writer.strike(Fault::KillAfter, step);
        let added = writer.sets.view().change(&writer.key(name), spread.clone(), Op::Add).await;
        let count = reader.ids(name).await.len();
        match added {
            Ok(added) => return assert_eq!((added, count), (249, 1_279)),
            Err(error) if error.kind == ErrorKind::Uncertain => assert_eq!(count, 1_279),
            Err(_) => assert_eq!(count, 1_030),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_transaction_past_its_limit_changes_nothing() {
    let node = World::simulated(4).node().await;
    let count = limits::TRANSACTION_NAME_BYTES / 1_000;
    let keys: &Vec<_> = &(0..count).map(|number| node.key(&format!("{number:01000}"))).collect();
    let work = |view| async move {
        for key in keys {
            View::edit(&view, key, |_| (put(1), ())).await?;
        }
        Ok(())
    };
    let (refusal, calls) = node.calls(node.sets.transact(keys, Purpose::Write, work)).await;
    assert!(refusal.unwrap_err().message.contains("bytes of changed keys is past the limit"));
    assert!(!calls.iter().any(|kind| kind.is_change()));
}

#[tokio::test(start_paused = true)]
async fn beside_the_first_release_no_intent_is_stored() {
    let world = World::simulated(5);
    unskew_catalog::Registers::open(world.store.clone(), world.env.clone()).await.unwrap();
    let node = world.node().await;
    let (refusal, calls) = node.calls(node.set_both(["a", "b"], 1)).await;
    assert!(refusal.unwrap_err().message.contains("needs store version 2"));
    assert!(!calls.iter().any(|kind| kind.is_change()));
    node.set_both(["a", "a"], 1).await.unwrap();
    assert_eq!(node.sets.count_combined(Combination::Union, &[node.key("s"), node.key("t")]).await, Ok(0));
}

#[tokio::test]
async fn the_embedded_engine_commits_with_one_write() {
    let store = TestStore::embedded();
    let node = World { env: Env::system(), store: store.open().await, namespace: "n".into() }.node().await;
    let (stored, mut calls) = node.calls(node.set_both(["a", "b"], 1)).await;
    calls.retain(|kind| kind.is_change());
    assert_eq!((stored, calls), (Ok(()), vec![Kind::CompareAndSet]));
    assert_eq!(number(&node.sets.entry(&node.key("b")).await.unwrap()), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_stores_nothing_first_settles_an_undecided_one() {
    let node = World::simulated(6).node().await;
    assert_eq!(node.calls(node.edit("k", Edit::Delete)).await.1, [Kind::Get]);
    node.strike(Fault::Delay(PAUSE), 1);
    assert_eq!(
        node.sets.edit(&node.key("k"), |_| (put(1), ())).await.unwrap_err().kind,
        ErrorKind::Uncertain
    );
    assert_eq!(node.calls(node.edit("k", Edit::Delete)).await.1, [Kind::Get, Kind::Settle]);
}

#[tokio::test]
async fn a_record_that_is_put_meanwhile_makes_the_embedded_engine_run_the_work_again() {
    let store = TestStore::embedded();
    let node = &World { env: Env::system(), store: store.open().await, namespace: "n".into() }.node().await;
    let keys = &[node.key("from"), node.key("to")];
    let copy = |view| async move {
        if View::entry(&view, &keys[0]).await?.value.is_none() {
            node.sets.0.records.put(keys[0].record.clone(), "7".into(), Default::default()).await?;
        }
        let value = number(&View::entry(&view, &keys[0]).await?);
        View::edit(&view, &keys[1], move |_| (put(value), ())).await
    };
    node.sets.transact(keys, Purpose::Write, copy).await.unwrap();
    let found = node.sets.records(keys).await.unwrap();
    assert!(found.into_iter().all(|found| found.unwrap().value == "7"));
}

#[tokio::test]
async fn records_that_are_put_again_and_again_do_not_starve_a_transaction() {
    let store = TestStore::embedded();
    let node = &World { env: Env::system(), store: store.open().await, namespace: "n".into() }.node().await;
    let keys = &[node.key("from"), node.key("to")];
    let copy = |view| async move {
        let put = node.sets.0.records.put(keys[0].record.clone(), "7".into(), Default::default());
        drop(tokio::time::timeout(SECOND / 2, put).await);
        View::edit(&view, &keys[1], |_| (self::put(1), ())).await
    };
    node.sets.transact(keys, Purpose::Write, copy).await.unwrap();
    assert!(node.sets.transaction_counts().conflicts <= 2);
}

#[tokio::test(start_paused = true)]
async fn deleting_one_namespace_leaves_the_whole_part_of_another_in_a_transaction() {
    let mut counts = BTreeSet::new();
    for step in 0..12 {
        let world = World::simulated(step);
        let [writer, reader] = [world.node().await, world.node().await];
        let first = writer.sets.create_namespace("a", SettingsPatch::default()).await.unwrap();
        let keys = &[SetKey::new(&first, b"k").unwrap(), writer.key("x"), writer.key("y")];
        let work = |view| async move {
            for key in keys {
                View::overwrite(&view, key, put(1)).await?;
            }
            Ok(())
        };
        writer.strike(Fault::KillAfter, step);
        let outcome = writer.sets.transact(keys, Purpose::Write, work).await;
        world.env.sleep(SECOND / 100).await;
        reader.sets.delete_namespace("a").await.unwrap();
        let kept = reader.sets.records(&[reader.key("x"), reader.key("y")]).await.unwrap();
        let count = kept.iter().flatten().count();
        assert_eq!(count, if outcome.is_ok() { 2 } else { 0 }, "at step {step}: {outcome:?}");
        counts.insert(count);
        writer.set_hook(|_| Verdict::Pass);
        world.env.sleep(700 * SECOND).await;
        let shared = world.store.partitions(&unskew_catalog::Registers::table(), None, 1_000).await.unwrap();
        assert!(!shared.partitions.iter().any(|left| left.key.starts_with("transaction")), "at step {step}");
    }
    assert_eq!(counts, [0, 2].into());
}

#[tokio::test(start_paused = true)]
async fn locks_on_many_keys_are_taken_together() {
    let world = World::simulated(7);
    let [reader, writer] = [world.node().await, world.node().await];
    let keys: &Vec<_> = &(0..640).map(|number| reader.key(&format!("{number:03}"))).collect();
    let step = SECOND / 100;
    reader.set_hook(move |_| Verdict::HoldReply(Box::pin(tokio::time::sleep(step))));
    let write_forever = async {
        for value in 1.. {
            writer.edit("300", put(value)).await;
            world.env.sleep(step * 3).await;
        }
    };
    let began = world.env.instant();
    tokio::select! {
        found = reader.sets.records(keys) => assert_eq!(found.unwrap().iter().flatten().count(), 1),
        () = write_forever => unreachable!(),
    }
    assert_eq!(reader.sets.transaction_counts().conflicts, 2);
    assert!(world.env.instant() - began < step * 320, "{:?}", world.env.instant() - began);
}

#[tokio::test(start_paused = true)]
async fn values_past_the_limit_can_be_counted_and_deleted_but_not_read() {
    let node = &World::simulated(8).node().await;
    let value = Bytes::from(vec![7; 1_000_000]);
    let keys: &Vec<_> = &(0..140).map(|number| node.key(&number.to_string())).collect();
    for key in keys {
        node.sets.view().overwrite(key, Edit::Put { value: value.clone(), expires: None }).await.unwrap();
    }
    let edit_all = async |edit: &Edit, kept: usize| {
        let work = |view| async move {
            let mut existed = 0;
            for (index, key) in keys.iter().enumerate() {
                existed += usize::from(match index % 2 < kept {
                    true => View::exists(&view, key).await?,
                    false => View::overwrite(&view, key, edit.clone()).await?,
                });
            }
            Ok(existed)
        };
        node.sets.transact(keys, Purpose::Write, work).await
    };
    let refusal = edit_all(&Edit::Expire(Some(i64::MAX)), 0).await.unwrap_err();
    assert!(refusal.message.contains("past the limit of 134217728 bytes read"), "{refusal}");
    assert_eq!(edit_all(&Edit::Delete, 1).await, Ok(140));
    tokio::time::sleep(SECOND).await;
    for (index, key) in keys.iter().enumerate() {
        let expected = (index % 2 == 0).then(|| Value::Plain(value.clone()));
        assert!(
            node.sets.entry(key).await.unwrap() == KeyEntry { value: expected, expires: None },
            "{index}"
        );
    }
}

/// Whether a watched key counts as unchanged after `wait`, where it was absent and maybe created and deleted.
async fn stays_watched(node: &TestNode, name: &str, is_written: bool, wait: Duration) -> bool {
    let view = node.sets.view();
    let watch = view.watch("n", None, name.as_bytes()).await.unwrap();
    if is_written {
        node.edit(name, put(1)).await;
        node.edit(name, Edit::Delete).await;
    }
    tokio::time::sleep(wait).await;
    view.is_unchanged(Some(&node.namespace), name.as_bytes(), &watch).await.unwrap()
}

#[tokio::test]
async fn a_watch_outlasts_the_marker_of_a_delete_on_the_embedded_engine() {
    let store = TestStore::embedded();
    let node = World { env: Env::system(), store: store.open().await, namespace: "n".into() }.node().await;
    let wait = SECOND * 5 / 2;
    let outcomes =
        tokio::join!(stays_watched(&node, "a", true, wait), stays_watched(&node, "b", false, wait));
    assert_eq!(outcomes, (false, true));
}

#[tokio::test(start_paused = true)]
async fn on_a_shared_store_an_absent_key_is_unchanged_only_while_markers_prove_it() {
    let node = World::simulated(9).node().await;
    assert!(!stays_watched(&node, "a", true, 28 * SECOND).await);
    assert!(stays_watched(&node, "b", false, 28 * SECOND).await);
    assert!(!stays_watched(&node, "c", false, 31 * SECOND).await);
    let view = node.sets.view();
    let watch = view.watch("n", Some(&node.namespace), b"d").await.unwrap();
    assert_eq!(view.is_unchanged(None, b"d", &watch).await, Ok(false));
}
