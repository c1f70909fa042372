//! How reads use the node's budget of bytes.
//!
//! What a read holds is counted, whatever the room. A small step and a short page need no room, so every read advances.
//! More than that is taken only from a part of the read's share, which leaves the rest to requests that are yet to come.
//! As memory gets short, reads first stop fetching ahead, and then take small steps and end their pages early.

use unskew_base::gate::{Reservation, Tally, Work};

const SMALL_STEP_BYTES: usize = 256 << 10;
/// A default page, at the most that the rows of the smallest class can take.
const USUAL_PAGE_EVENTS: u64 = 1_024;
const USUAL_PAGE_BYTES: usize = 1 << 20;
/// An answer may reach this size whatever the room.
const SHORT_ANSWER_BYTES: usize = 128 << 10;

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

/// For an answer that can end early.
pub(super) fn for_page(work: &Work) -> Tally {
    Tally::new(for_full_size(work), SHORT_ANSWER_BYTES)
}

pub(super) fn for_whole_answer(work: &Work) -> Tally {
    Tally::new(work.reservation(), SHORT_ANSWER_BYTES)
}
