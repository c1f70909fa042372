//! How reads use the node's budget of bytes.
//!
//! What a read holds is counted, whatever the room. A small step and a short page need no room, so every read advances.
//! More than that is taken only from a part of the read's share, which leaves the rest to requests that are yet to come.
//! As memory gets short, reads first stop fetching ahead, and then take small steps and end their pages early.

use unskew_base::Result;
use unskew_base::gate::{Reservation, Work};

const SMALL_STEP_BYTES: usize = 256 << 10;
/// A default page, at the most that the rows of the smallest class can take.
const USUAL_PAGE_EVENTS: u64 = 1_024;
const USUAL_PAGE_BYTES: usize = 1 << 20;
/// An answer may reach this size whatever the room.
const SHORT_ANSWER_BYTES: usize = 128 << 10;
const LEAST_GROWTH: usize = 16 << 10;

/// Whether a step asks for no room. Most reads are such, find far less than they might, and hold nothing while they wait.
pub(super) fn is_small_step(wanted: u64, bytes: usize) -> bool {
    bytes <= if wanted <= USUAL_PAGE_EVENTS { USUAL_PAGE_BYTES } else { SMALL_STEP_BYTES }
}

pub(super) fn for_fetch_ahead(work: &Work) -> Reservation {
    work.reservation().within_one_in(5)
}

/// For a full step or a full page.
pub(super) fn for_full_size(work: &Work) -> Reservation {
    work.reservation().within_one_in(3)
}

/// The memory of an answer that is being built. It grows in steps, so that most events do not touch the gate.
pub(super) struct AnswerMemory(Reservation);

impl AnswerMemory {
    /// For an answer that can end early.
    pub fn of_page(work: &Work) -> Self {
        Self(for_full_size(work))
    }

    pub fn of_whole(work: &Work) -> Self {
        Self(work.reservation())
    }

    /// Counts the `bytes` that it has reached, and tells whether it may go on.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let has_room = self.lacking(bytes).is_none_or(|more| self.0.try_grow(more));
        if !has_room {
            self.0.resize(bytes);
        }
        has_room
    }

    /// As [`Self::grow_to`], where a lack of room fails the request.
    pub fn require(&mut self, bytes: usize) -> Result<()> {
        self.lacking(bytes).map_or(Ok(()), |more| self.0.require(more))
    }

    /// The room to ask for. A short answer just takes it.
    fn lacking(&mut self, bytes: usize) -> Option<usize> {
        if bytes <= self.0.bytes() {
            return None;
        }
        let target = bytes + LEAST_GROWTH.max(bytes / 8);
        if bytes >= SHORT_ANSWER_BYTES {
            return Some(target - self.0.bytes());
        }
        self.0.resize(target);
        None
    }
}
