//! The bytes that one piece of work gathers bit by bit, such as the values of a transaction.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Gate, Reservation};
use crate::Result;

/// Up to this much is not counted, and the rest in such steps, so that the gate is seldom asked.
const STEP: usize = 32 << 10;

/// It counts for the task's work until it is dropped. Only what others hold can leave it without room, so a request that
/// is alone gets all that its own limits allow.
pub struct Tally {
    gate: Arc<Gate>,
    gathered: Mutex<(usize, Option<Reservation>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Optional,
    Required,
    Regardless,
}

impl Gate {
    pub fn tally(self: &Arc<Self>) -> Tally {
        Tally { gate: self.clone(), gathered: Mutex::default() }
    }
}

impl Tally {
    /// Refuses if there is no room.
    pub fn add(&self, bytes: usize) -> Result<()> {
        self.grow(bytes, Need::Required)
    }

    /// Tells whether there was room, for work that can end early.
    pub fn try_add(&self, bytes: usize) -> bool {
        self.grow(bytes, Need::Optional).is_ok()
    }

    /// For work that must not stop halfway.
    pub fn add_regardless(&self, bytes: usize) {
        drop(self.grow(bytes, Need::Regardless));
    }

    fn grow(&self, bytes: usize, need: Need) -> Result<()> {
        let (gathered, reservation) = &mut *self.gathered.lock();
        let total = *gathered + bytes;
        if total > reservation.as_ref().map_or(0, Reservation::bytes).max(STEP) {
            let reservation = reservation.get_or_insert_with(|| self.gate.current().reservation());
            let lacking = total.next_multiple_of(STEP) - reservation.bytes();
            if need != Need::Regardless {
                reservation.check_beside_others(lacking, need == Need::Required)?;
            }
            reservation.grow_within_half(lacking);
        }
        *gathered = total;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Class, Flow, MEMORY};

    #[tokio::test]
    async fn only_the_bytes_of_others_refuse_a_request() {
        let gate = Arc::<Gate>::default();
        let gather = async |key, megabytes: usize| {
            let work = gate.admit(Flow { key, ..Flow::of(Class::LargeRead) }, 0, None).unwrap();
            work.run(async {
                let tallies = [gate.tally(), gate.tally()];
                (0..megabytes).try_for_each(|at: usize| tallies[at % 2].add(1 << 20)).map(|()| tallies)
            })
            .await
        };
        let huge = gather(1, 2 * (MEMORY >> 20)).await.unwrap();
        for class in Class::ALL {
            assert!(gate.admit(Flow { class, namespace: "other", key: 0 }, 1 << 20, None).is_ok());
        }
        drop(huge);
        let held = gather(1, 40).await.unwrap();
        assert!(gather(2, 100).await.is_ok());
        let more = gather(2, 40).await.unwrap();
        assert_eq!(gather(3, 50).await.err().map(|error| error.kind), Some(crate::ErrorKind::Overloaded));
        drop((held, more));
        assert!(gate.loads().values().all(|load| load.bytes == 0));
    }

    #[tokio::test]
    async fn a_caller_who_only_waits_for_the_same_key_takes_no_room() {
        let gate = Arc::<Gate>::default();
        let [work, _waiting] = [0; 2].map(|_| gate.admit(Flow::of(Class::LargeRead), 0, None).unwrap());
        let tally = gate.tally();
        work.run(async { (0..128).try_for_each(|_| tally.add(1 << 20)) }).await.unwrap();
    }
}
