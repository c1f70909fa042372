//! The changes that wait for one key are stored together, with one compare-and-set.
//!
//! So a busy key costs a write for each batch, not for each caller, and the callers on one node never conflict with
//! each other. A conflict with another node makes the whole batch run again. Records and sets both write in this way.
//!
//! A transaction queues like a change, and gets a [`KeyGuard`], which holds up the changes behind it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use unskew_base::gate::{Reservation, Work};
use unskew_base::{Env, Error, ErrorKind, Result, Tasks};
use unskew_cluster::{Key, KeyQueue, KeyQueues, Reply};

/// The pause before a batch runs again grows by this much with each conflict.
const PAUSE_STEP: Duration = Duration::from_millis(3);
/// The gate counts every request for more than this.
const FREE_BYTES: usize = 1 << 10;
/// How often a transaction waits for one busy key alone, and how often in all before it takes its keys one by one.
const SINGLE_WAITS: usize = 3;
const WAITS: usize = 8;

/// A key, with a number that tells its namespace from an earlier one of that name.
pub type KeyIdentity = (i64, Key);

/// One for each change of a batch, in order.
pub type Outcomes<W> = Vec<Result<<W as BatchWriter>::Outcome>>;

/// How one kind of key is changed.
pub trait BatchWriter: Send + Sync + Sized + 'static {
    /// A key with its namespace.
    type Target: Clone + Send + Sync;
    type Change: Send + Sync;
    type Outcome: Send;

    /// What errors call the key.
    const SUBJECT: &str;
    const MAX_CONFLICTS: u32;

    fn env(&self) -> &Env;
    fn tasks(&self) -> &Tasks;
    fn queues(&self) -> &WriteQueues<Self>;
    fn identity(target: &Self::Target) -> KeyIdentity;

    /// How many of the first changes can share a compare-and-set. One always goes.
    fn batch_len<'a>(changes: impl Iterator<Item = &'a Self::Change>) -> usize {
        changes.count()
    }

    /// The memory that a change takes beside its request.
    fn bytes(_change: &Self::Change) -> usize {
        0
    }

    /// Reads the key, applies the changes and stores the result. `None` is a conflict.
    fn try_batch(
        self: &Arc<Self>,
        target: &Self::Target,
        changes: &[Self::Change],
        conflicts: u32,
    ) -> impl Future<Output = Result<Option<Outcomes<Self>>>> + Send;

    /// What must be done before the callers are answered.
    fn before_replying(
        self: &Arc<Self>,
        _target: &Self::Target,
        _has_failed: bool,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// Keeps a change's bytes counted until it is stored, even if its caller has gone.
struct Charge {
    work: Work,
    _memory: Reservation,
}

impl Charge {
    fn of_caller(bytes: usize) -> Option<Self> {
        let work = Work::current()?;
        let mut memory = work.reservation();
        memory.resize(if bytes > FREE_BYTES { bytes } else { 0 });
        Some(Self { work, _memory: memory })
    }
}

type QueuedChange<W> = (<W as BatchWriter>::Change, Reply<<W as BatchWriter>::Outcome>, Option<Charge>);

enum Request<W: BatchWriter> {
    Change(W::Change, Reply<W::Outcome>, Option<Charge>),
    Guard(oneshot::Sender<KeyGuard<W>>),
}

impl<W: BatchWriter> Request<W> {
    fn change(&self) -> Option<&W::Change> {
        if let Self::Change(change, ..) = self { Some(change) } else { None }
    }

    fn into_change(self) -> Option<QueuedChange<W>> {
        if let Self::Change(change, reply, charge) = self { Some((change, reply, charge)) } else { None }
    }
}

/// A queue for each key that is being changed.
pub struct WriteQueues<W: BatchWriter>(KeyQueues<KeyIdentity, Request<W>>);

impl<W: BatchWriter> Default for WriteQueues<W> {
    fn default() -> Self {
        Self(KeyQueues::default())
    }
}

/// Queues a change. It is made even if nobody waits for the reply.
pub fn enqueue<W: BatchWriter>(
    writer: &Arc<W>,
    target: &W::Target,
    change: W::Change,
    reply: Reply<W::Outcome>,
) -> Result<()> {
    let charge = Charge::of_caller(W::bytes(&change));
    let request = Request::Change(change, reply, charge);
    if let Some(queue) = writer.queues().0.push(W::identity(target), request)? {
        Runner::new(writer, target, queue).spawn();
    }
    Ok(())
}

/// Waits for the key's earlier changes, and holds up its later ones.
pub async fn guard<W: BatchWriter>(writer: &Arc<W>, target: &W::Target) -> Result<KeyGuard<W>> {
    if let Some(guard) = guard_if_idle(writer, target) {
        return Ok(guard);
    }
    let (give, given) = oneshot::channel();
    if let Some(queue) = writer.queues().0.push(W::identity(target), Request::Guard(give))? {
        Runner::new(writer, target, queue).spawn();
    }
    given.await.map_err(|_| Error::new(ErrorKind::Unavailable, "the server stopped"))
}

fn guard_if_idle<W: BatchWriter>(writer: &Arc<W>, target: &W::Target) -> Option<KeyGuard<W>> {
    let queue = writer.queues().0.start_if_idle(W::identity(target))?;
    Some(KeyGuard(Some(Runner::new(writer, target, queue))))
}

/// Guards keys that are in order. It takes idle keys only after its waits, so that a contended key does not stop them.
///
/// At first it waits for one busy key and holds none. Keys that are never idle together would starve it, so it then waits
/// for all that it has found busy. Whatever it holds during a wait comes earlier in the order.
pub async fn guard_all<W: BatchWriter>(writer: &Arc<W>, targets: &[W::Target]) -> Result<Vec<KeyGuard<W>>> {
    let mut awaited = BTreeSet::<usize>::new();
    let mut waits = 0;
    loop {
        let mut guards = Vec::with_capacity(targets.len());
        for &index in &awaited {
            guards.push(guard(writer, &targets[index]).await?);
        }
        let mut others = (0..targets.len()).filter(|index| !awaited.contains(index));
        let is_busy =
            |index: &usize| guard_if_idle(writer, &targets[*index]).map(|idle| guards.push(idle)).is_none();
        let Some(busy) = others.find(is_busy) else { return Ok(guards) };
        waits += 1;
        if waits <= SINGLE_WAITS {
            awaited.clear();
        }
        awaited.extend(if waits <= WAITS { busy..busy + 1 } else { 0..targets.len() });
    }
}

/// Holds up this node's other changes to a key until it is dropped.
pub struct KeyGuard<W: BatchWriter>(Option<Runner<W>>);

impl<W: BatchWriter> Drop for KeyGuard<W> {
    fn drop(&mut self) {
        if let Some(mut runner) = self.0.take()
            && runner.has_work()
        {
            runner.spawn();
        }
    }
}

/// The sole right to serve a key's queue.
struct Runner<W: BatchWriter> {
    writer: Arc<W>,
    target: W::Target,
    queue: KeyQueue<KeyIdentity, Request<W>>,
    /// Taken from the queue, and still to be served.
    taken: VecDeque<Request<W>>,
}

impl<W: BatchWriter> Runner<W> {
    fn new(writer: &Arc<W>, target: &W::Target, queue: KeyQueue<KeyIdentity, Request<W>>) -> Self {
        Self { writer: writer.clone(), target: target.clone(), queue, taken: VecDeque::new() }
    }

    /// Ends the queue if it has none.
    fn has_work(&mut self) -> bool {
        !self.taken.is_empty() || !self.queue.end()
    }

    fn spawn(self) {
        let writer = self.writer.clone();
        writer.tasks().spawn_to_end("changes to a key", self.run());
    }

    async fn run(mut self) {
        while self.has_work() {
            if self.taken.is_empty() {
                self.taken.extend(self.queue.take());
            }
            if let Some(Request::Guard(give)) = self.taken.pop_front_if(|first| first.change().is_none()) {
                return drop(give.send(KeyGuard(Some(self))));
            }
            let count = W::batch_len(self.taken.iter().map_while(Request::change)).max(1);
            self.serve(count).await;
        }
    }

    /// Stores the first `count` changes as one batch, in the flow of their callers.
    async fn serve(&mut self, count: usize) {
        let (changes, replies, charges): (Vec<_>, Vec<_>, Vec<_>) =
            self.taken.drain(..count).filter_map(Request::into_change).collect();
        let Self { writer, target, .. } = &*self;
        let batch = async {
            let outcomes = store(writer, target, &changes).await;
            let is_ready = writer.before_replying(target, outcomes.is_err()).await;
            outcomes.and_then(|outcomes| is_ready.map(|()| outcomes))
        };
        let flow = Work::shared_by(charges.iter().flatten().map(|charge| &charge.work));
        let outcomes = Work::run_in(flow, std::pin::pin!(batch)).await;
        Reply::send_all(replies.into_iter(), outcomes);
    }
}

async fn store<W: BatchWriter>(
    writer: &Arc<W>,
    target: &W::Target,
    changes: &[W::Change],
) -> Result<Outcomes<W>> {
    let env = writer.env();
    for conflicts in 0..W::MAX_CONFLICTS {
        if let Some(outcomes) = writer.try_batch(target, changes, conflicts).await? {
            return Ok(outcomes);
        }
        if conflicts > 0 {
            env.sleep(env.jitter(PAUSE_STEP * conflicts)).await;
        }
    }
    let problem = format!("the {} was changed by others {} times in a row", W::SUBJECT, W::MAX_CONFLICTS);
    Err(Error::new(ErrorKind::Overloaded, problem))
}
