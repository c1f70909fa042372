//! The bytes that one piece of work gathers bit by bit, such as the values of a transaction.

use std::sync::Arc;

use parking_lot::Mutex;

use super::work::Need;
use super::{Class, Gate, Reservation};
use crate::Result;

/// Up to this much is not counted, and the rest in such steps, so that the gate is seldom asked.
const STEP: usize = 32 << 10;

/// It counts until it is dropped. Only what others hold can leave it without room, so a request that is alone gets all that
/// its own limits allow.
pub struct Tally(Mutex<Gathered>);

struct Gathered {
    bytes: usize,
    /// So much needs no room.
    assured: usize,
    reservation: Reservation,
}

impl Gate {
    /// For the task's work.
    pub fn tally(self: &Arc<Self>) -> Tally {
        Tally::new(self.current().reservation(), 0)
    }

    /// Whether less than an eighth of the memory is free. What is taken past a share must then stop growing.
    pub fn is_memory_short(&self) -> bool {
        let shares = &self.state.lock().shares;
        Class::ALL.iter().map(|class| shares[*class as usize].bytes).sum::<usize>() > shares.memory / 8 * 7
    }
}

impl Tally {
    /// It may reach the `assured` bytes whatever the room.
    pub fn new(reservation: Reservation, assured: usize) -> Self {
        Self(Gathered { bytes: 0, assured, reservation }.into())
    }

    /// Refuses if there is no room.
    pub fn add(&self, bytes: usize) -> Result<()> {
        self.0.lock().add(bytes, Some(Need::Required))
    }

    /// Tells whether there was room, for work that can end early.
    pub fn try_add(&self, bytes: usize) -> bool {
        self.0.lock().add(bytes, Some(Need::Optional)).is_ok()
    }

    /// For work that must not stop halfway.
    pub fn add_regardless(&self, bytes: usize) {
        drop(self.0.lock().add(bytes, None));
    }

    /// As [`Self::add`], for one who knows the total.
    pub fn reach(&mut self, total: usize) -> Result<()> {
        self.0.get_mut().reach(total, Some(Need::Required))
    }

    /// Counts a total that exists already, and tells whether there was room for it.
    #[inline]
    pub fn has_room_at(&mut self, total: usize) -> bool {
        let gathered = self.0.get_mut();
        gathered.reach(total, Some(Need::Optional)).inspect_err(|_| drop(gathered.reach(total, None))).is_ok()
    }
}

impl Gathered {
    fn add(&mut self, bytes: usize, need: Option<Need>) -> Result<()> {
        self.reach(self.bytes + bytes, need)
    }

    #[inline]
    fn reach(&mut self, total: usize, need: Option<Need>) -> Result<()> {
        let counted = self.reservation.bytes();
        if total > counted.max(STEP) {
            let need = need.filter(|_| total > self.assured);
            self.reservation.grow_beside_others(total.next_multiple_of(STEP) - counted, need)?;
        }
        self.bytes = total;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{Flow, MEMORY};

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

    #[test]
    fn namespaces_that_have_filled_a_class_leave_room_for_one_that_holds_little() {
        for (class, parts) in [(Class::LargeRead, 1), (Class::Write, 2)] {
            for count in [2, 8, 50] {
                let gate = Arc::<Gate>::default();
                let flow = |namespace, key| Flow { class, namespace, key };
                let names: Vec<_> = (0..count).map(|number| number.to_string()).collect();
                let flows = names.iter().flat_map(|name| (0..4).map(move |key| flow(name, key)));
                let reservation = |flow| gate.work(flow).reservation().within_one_in(parts);
                let mut hogs: Vec<_> = flows.map(reservation).collect();
                while hogs.iter_mut().map(|hog| usize::from(hog.try_grow(64 << 10))).sum::<usize>() > 0 {}
                let request = gate.admit(flow("quiet", 0), 512 << 10, None);
                assert!(request.is_ok() && reservation(flow("quiet", 1)).try_grow(1 << 20), "{count}");
                assert!(gate.admit(flow("large", 0), 16 << 20, None).is_ok() || count > 8 || parts == 1);
            }
        }
    }

    #[tokio::test]
    async fn a_caller_who_only_waits_for_the_same_key_takes_no_room() {
        let gate = Arc::<Gate>::default();
        let [work, _waiting] = [0; 2].map(|_| gate.admit(Flow::of(Class::LargeRead), 0, None).unwrap());
        let tally = gate.tally();
        work.run(async { (0..128).try_for_each(|_| tally.add(1 << 20)) }).await.unwrap();
    }
}
