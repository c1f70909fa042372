//! Tells from the offsets, check by check, whether the consumer still reads the logs that the brokers have.
//!
//! When a topic is made anew, librdkafka may take its metadata for outdated. It then reads nothing, and reports nothing.

use std::collections::BTreeMap;

/// For so many checks in a row, the brokers may answer while a partition gets no further.
const MAX_IDLE_CHECKS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Offsets {
    /// Of the message that the consumer is to read next.
    pub next: i64,
    /// Of the message that the log is to get next.
    pub end: i64,
}

/// By topic and partition. `None` where the brokers name a leader, and the client cannot ask it.
pub type OffsetSnapshot = BTreeMap<(String, i32), Option<Offsets>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a topic has been deleted, or the brokers have been wiped")]
    Wiped,
    #[error("a partition is not being read")]
    Stalled,
}

pub struct Progress {
    /// All that was published before this time has been read. In milliseconds, as Kafka stamps messages.
    pub read_until: i64,
    /// A snapshot, with its time, whose ends the consumer has yet to be seen to reach.
    goal: Option<(i64, OffsetSnapshot)>,
    last: OffsetSnapshot,
    idle_checks: u32,
}

impl Progress {
    pub fn since(time: i64) -> Self {
        Self { read_until: time, goal: None, last: OffsetSnapshot::new(), idle_checks: 0 }
    }

    /// Takes a snapshot that was begun at `time`.
    pub fn observe(&mut self, time: i64, snapshot: OffsetSnapshot) -> Result<(), Fault> {
        let mut is_idle = false;
        for (partition, now) in &snapshot {
            match (self.last.get(partition).copied().flatten(), now) {
                (_, Some(now)) if now.end < now.next => return Err(Fault::Wiped),
                (Some(last), Some(now)) if now.next < last.next => return Err(Fault::Wiped),
                (Some(last), Some(now)) => is_idle |= now.next == last.next && now.next < last.end,
                (_, now) => is_idle |= now.is_none(),
            }
        }
        self.idle_checks = if is_idle { self.idle_checks + 1 } else { 0 };
        if self.idle_checks >= MAX_IDLE_CHECKS {
            return Err(Fault::Stalled);
        }
        if let Some((reached, _)) = self.goal.take_if(|(_, goal)| reaches(&snapshot, goal)) {
            self.read_until = reached;
        }
        if self.goal.is_none() && snapshot.values().all(Option::is_some) {
            self.goal = Some((time, snapshot.clone()));
        }
        self.last.extend(snapshot.into_iter().filter(|(_, offsets)| offsets.is_some()));
        Ok(())
    }
}

fn reaches(snapshot: &OffsetSnapshot, goal: &OffsetSnapshot) -> bool {
    goal.iter().all(|(partition, then)| {
        snapshot.get(partition).copied().flatten().zip(*then).is_some_and(|(now, then)| now.next >= then.end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The snapshots are at the times 1, 2 and so on.
    fn observed(snapshots: &[Option<(i64, i64)>]) -> (Result<(), Fault>, i64) {
        let mut progress = Progress::since(0);
        let outcome = (1..).zip(snapshots).try_for_each(|(time, offsets)| {
            let offsets = offsets.map(|(next, end)| Offsets { next, end });
            progress.observe(time, [(("t".into(), 0), offsets)].into())
        });
        (outcome, progress.read_until)
    }

    #[test]
    fn a_quiet_or_a_lagging_reader_is_sound_and_a_shrunk_log_or_a_stuck_reader_is_not() {
        assert_eq!(observed(&[Some((5, 5)); 9]), (Ok(()), 8));
        assert_eq!(observed(&Vec::from_iter((0..9).map(|next| Some((next, 100))))), (Ok(()), 0));
        assert_eq!(observed(&[Some((5, 5)), Some((5, 5)), Some((5, 2))]), (Err(Fault::Wiped), 1));
        assert_eq!(observed(&[Some((5, 5)), None, Some((1, 1))]), (Err(Fault::Wiped), 0));
        let stuck = [[Some((5, 5)); 2].as_slice(), &[Some((5, 7)); 5]].concat();
        assert_eq!(observed(&stuck), (Err(Fault::Stalled), 2));
        assert_eq!(observed(&[None; 4]), (Err(Fault::Stalled), 0));
    }
}
