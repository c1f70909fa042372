//! What this process sends one at a time: the conditional writes to a partition, and changes of the schema.

use std::sync::Arc;

use tokio::sync::Mutex;
use unskew_base::gate::{Class, Flow, Gate, Work};
use unskew_base::{Env, KeyLocks};

use super::link::RETRY_DEADLINE;
use crate::{Partition, Result, StoreError, Table};

/// Paxos runs by partition, and rivals only undo each other's rounds. A lock tells whether the database failed its last holder.
/// Reserved work has locks of its own, so that it stands in nobody's line.
#[derive(Default)]
pub struct PartitionLocks(KeyLocks<(Arc<str>, Partition, bool), bool>);

impl PartitionLocks {
    /// The wait at the gate comes before the lock, so that a flow which waits there holds up no other.
    pub async fn run<T>(
        &self,
        env: &Env,
        gate: &Arc<Gate>,
        table: &Table,
        partition: &Partition,
        round: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let turn = gate.in_one_turn(self.under_lock(env, table, partition, round));
        turn.await.map_err(|late| StoreError::Overloaded(late.message))?
    }

    /// A long line is no fault. But where the database fails the holders, those that have waited long do not each try in turn.
    async fn under_lock<T>(
        &self,
        env: &Env,
        table: &Table,
        partition: &Partition,
        round: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let began = env.instant();
        let is_reserved = Work::current().is_some_and(|work| work.class() == Class::Reserved);
        let mut lock = self.0.lock((table.name.clone(), partition.clone(), is_reserved)).await;
        if *lock.value && env.instant() - began >= RETRY_DEADLINE {
            return Err(StoreError::Unavailable(
                "an earlier conditional write to the partition failed".into(),
            ));
        }
        let outcome = round.await;
        *lock.value = matches!(outcome, Err(StoreError::Unavailable(_) | StoreError::Uncertain(_)));
        outcome
    }
}

/// Nodes may come to disagree if their schemas change together. Namespaces take turns at it.
#[derive(Default)]
pub struct SchemaLock {
    by_namespace: KeyLocks<Arc<str>>,
    all: Mutex<()>,
}

impl SchemaLock {
    /// The change is reserved work, so that the lock is not held in a queue at the gate.
    pub async fn run<T>(&self, gate: &Arc<Gate>, change: impl Future<Output = T>) -> T {
        let namespace = gate.current().namespace();
        let _first_of_namespace = self.by_namespace.lock(namespace.clone()).await;
        let _alone = self.all.lock().await;
        gate.work(Flow { namespace: &namespace, ..Flow::of(Class::Reserved) }).run(change).await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::join_all;

    use super::*;
    use crate::Shape;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_slow_partition_holds_up_no_other_and_only_a_failing_one_gives_up() {
        let env = Env::simulated(0);
        let gate = Arc::<Gate>::default();
        let locks = PartitionLocks::default();
        let table = Table::new("t", Shape::Registers);
        let write = async |bucket, outcome: Result<()>| {
            let began = env.instant();
            let round = async {
                env.sleep(SECOND).await;
                outcome
            };
            let outcome = locks.run(&env, &gate, &table, &Partition::new("p", bucket, 0), round).await;
            (outcome.is_ok(), (env.instant() - began).as_secs())
        };
        let busy = join_all((0..30).map(|_| write(0, Ok(()))));
        let failing = join_all((0..30).map(|_| write(1, Err(StoreError::Unavailable("down".into())))));
        let others = join_all((2..3_000).map(|bucket| write(bucket, Ok(()))));
        let renewal = gate.work(Flow::of(Class::Reserved)).run(write(0, Ok(())));
        let (busy, failing, others, renewal) = tokio::join!(busy, failing, others, renewal);
        assert_eq!(renewal, (true, 1));
        assert!(busy.iter().all(|(is_done, _)| *is_done) && busy[29].1 == 30);
        assert_eq!(failing[29], (false, RETRY_DEADLINE.as_secs()));
        assert!(others.iter().all(|outcome| *outcome == (true, 1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flow_that_waits_at_the_gate_holds_no_partition_and_keeps_to_its_share() {
        let env = Env::simulated(0);
        let gate = Arc::<Gate>::default();
        gate.set_capacity(8);
        let locks = PartitionLocks::default();
        let table = Table::new("t", Shape::Registers);
        let began = env.instant();
        let write = async |key, bucket| {
            let round = async {
                gate.query(1, async { env.sleep(SECOND).await }).await.unwrap();
                gate.query(1, async { env.sleep(SECOND).await }).await.unwrap();
                Ok(())
            };
            let work = gate.work(Flow { key, ..Flow::of(Class::Write) });
            work.run(locks.run(&env, &gate, &table, &Partition::new("p", bucket, 0), round)).await.unwrap();
            (env.instant() - began).as_secs()
        };
        let hog = join_all((0..200).map(|bucket| write(1, bucket)));
        let neighbour = async {
            env.sleep(SECOND / 2).await;
            write(2, 199).await
        };
        let peak = async {
            let mut peak = 0;
            for _ in 0..100 {
                env.sleep(SECOND * 3 / 10).await;
                peak = gate.loads().values().map(|load| load.running).sum::<usize>().max(peak);
            }
            peak
        };
        let (hog, neighbour, peak) = tokio::join!(hog, neighbour, peak);
        assert!(neighbour <= 3 && hog[199] > 30 && peak <= 12, "{neighbour} s, {} s, {peak}", hog[199]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_makes_many_tables_delays_another_by_one() {
        let env = Env::simulated(0);
        let gate = Arc::<Gate>::default();
        gate.set_capacity(0);
        let lock = SchemaLock::default();
        let began = env.instant();
        let create = async |namespace| {
            let work = gate.work(Flow { namespace, ..Flow::of(Class::Write) });
            work.run(lock.run(&gate, gate.query(1, env.sleep(SECOND)))).await.unwrap();
            (env.instant() - began).as_secs()
        };
        let (many, one) = tokio::join!(join_all(["many"; 20].map(&create)), create("one"));
        assert_eq!((many[19], one), (21, 2));
    }
}
