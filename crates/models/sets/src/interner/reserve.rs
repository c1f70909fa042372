//! Blocks of ids that are set aside for those of another namespace.
//!
//! Every sequence is raised past the greatest id, so that later leases lie above it. The same swap records for whom
//! the skipped blocks are. A node that does not know of reservations sees only a count that has grown.

use std::time::Duration;

use futures::future::try_join_all;
use unskew_base::format::Record;
use unskew_base::gate::Class;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::Backend;
use unskew_store::{Cas, Position, Swap};
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{BLOCK, MAX_ATTEMPTS};
use crate::Namespace;
use crate::stored::{self, Reservation, Reservations};

/// In one sequence. A run ends where a node leases a block, or the origin changes.
const MAX_RUNS: usize = 1_000;

/// Sees to it that no node, and no other origin, gives out any of these ids.
pub(super) async fn reserve(
    backend: &Backend,
    namespace: &Namespace,
    origin: &str,
    ids: &[u64],
) -> Result<()> {
    let origin = xxh3_64(origin.as_bytes());
    let sequences = (0..namespace.settings.sequences).map(|number| Sequence { backend, namespace, number });
    let all = try_join_all(sequences.map(|sequence| sequence.reserve(origin, ids)));
    // A lease may wait behind it for the sequence's partition.
    backend.work(Class::Reserved, &namespace.name).run(all).await.map(drop)
}

struct Sequence<'a> {
    backend: &'a Backend,
    namespace: &'a Namespace,
    number: u32,
}

impl Sequence<'_> {
    async fn reserve(self, origin: u64, ids: &[u64]) -> Result<()> {
        let env = &self.backend.env;
        for attempt in 0..MAX_ATTEMPTS {
            if self.try_to_reserve(origin, ids).await.map_err(Error::not_applied)? {
                return Ok(());
            }
            env.sleep(env.jitter(Duration::from_millis(2) * attempt)).await;
        }
        let problem = format!("others took the next block of ids {MAX_ATTEMPTS} times in a row");
        Err(Error::new(ErrorKind::Overloaded, problem))
    }

    /// Tells whether there was no conflict.
    async fn try_to_reserve(&self, origin: u64, ids: &[u64]) -> Result<bool> {
        let store = &self.backend.store;
        let table = &self.namespace.ids;
        let partition = stored::sequence(self.number);
        let [count_at, reservations_at] = [0, 1].map(Position::at);
        // A swap that failed may show in one register before the other.
        let count = store.settle(table, &partition, &count_at).await?;
        let listed = store.get(table, &partition, &reservations_at).await?;
        let given = count.as_ref().map_or(Ok(0), |count| stored::decode_number(&count.value))?;
        let reservations = listed.as_ref().map(|listed| Reservations::from_bytes(&listed.value));
        let mut reservations = reservations.transpose()?.unwrap_or_default();

        self.check(ids, given, origin, &reservations)?;
        let needed = self.count_past(ids.iter().copied().max().unwrap_or_default());
        if needed <= given {
            return Ok(true);
        }
        extend(&mut reservations, Reservation { start: given, end: needed, origin })?;
        let swaps = [
            (count_at, count, stored::encode_number(needed)),
            (reservations_at, listed, reservations.to_bytes()),
        ];
        let swaps = swaps.map(|(position, held, value)| Swap {
            position,
            expected: held.map(|held| held.version).into(),
            value: Some(value),
        });
        Ok(store.swap(table, &partition, swaps.into()).await? != Cas::Conflict)
    }

    /// Refuses an id in a block that this sequence has given to anybody else.
    fn check(&self, ids: &[u64], given: u64, origin: u64, reservations: &Reservations) -> Result<()> {
        let sequences = u64::from(self.namespace.settings.sequences);
        let is_taken = |id: &&u64| {
            let block = **id / BLOCK;
            let count = block / sequences;
            let holds = |run: &Reservation| run.origin == origin && (run.start..run.end).contains(&count);
            block % sequences == u64::from(self.number)
                && count < given
                && !reservations.runs.iter().any(holds)
        };
        match ids.iter().find(is_taken) {
            Some(id) => Err(Error::new(
                ErrorKind::FailedPrecondition,
                format!("the id {id} lies in a block from which this namespace gives ids to other strings"),
            )),
            None => Ok(()),
        }
    }

    /// The least count from which all its blocks lie above that of `id`.
    fn count_past(&self, id: u64) -> u64 {
        let blocks = (id / BLOCK + 1).saturating_sub(self.number.into());
        blocks.div_ceil(self.namespace.settings.sequences.into())
    }
}

fn extend(Reservations { runs }: &mut Reservations, run: Reservation) -> Result<()> {
    match runs.last_mut().filter(|last| last.origin == run.origin && last.end == run.start) {
        Some(last) => last.end = run.end,
        None => runs.push(run),
    }
    if runs.len() > MAX_RUNS {
        let problem = format!("the namespace is at its limit of {MAX_RUNS} runs of imported ids");
        return Err(Error::new(ErrorKind::FailedPrecondition, problem));
    }
    Ok(())
}
