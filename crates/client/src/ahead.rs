//! Decodes a page's blocks on a second thread.
//!
//! The caller starts at the first block and a helper at the last, until they meet. Neither ever waits for the other: at
//! worst both decode the same block.

use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unskew_block::{Block, BlockError, Events};

/// With fewer, waking a thread costs what it saves.
const FEWEST_BLOCKS: usize = 4;
/// The helper stops once it holds this much for one page.
const MAX_BYTES: usize = 8 << 20;

/// A process that reads many pages at once keeps its cores busy without help.
static HELPERS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(if cores > 1 { cores } else { 0 })
});

#[derive(Debug)]
pub(crate) struct Packed {
    pub block: Block,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    Untouched,
    Decoded(Box<Events>),
    Taken,
}

impl Packed {
    pub fn new(block: Block) -> Self {
        Self { block, state: Mutex::new(State::Untouched) }
    }

    pub fn events(&self) -> Result<Events, BlockError> {
        let state = std::mem::replace(&mut *self.state.lock(), State::Taken);
        let State::Decoded(mut events) = state else { return self.block.decode() };
        events.warm();
        Ok(*events)
    }

    /// The bytes that it then holds. `None` if the caller has come this far, or will meet a fault here.
    fn decode_ahead(&self) -> Option<usize> {
        let is_untouched = |state: &State| matches!(state, State::Untouched);
        let wanted = is_untouched(&self.state.lock());
        let events = wanted.then(|| self.block.decode().ok())??;
        let bytes = events.memory();
        let mut state = self.state.lock();
        is_untouched(&state).then(|| *state = State::Decoded(events.into())).map(|()| bytes)
    }
}

/// Starts a helper, if that is worth while and one is to be had.
pub(crate) fn help_with(blocks: &Arc<[Packed]>) {
    if blocks.len() >= FEWEST_BLOCKS
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
        && let Ok(permit) = HELPERS.try_acquire()
    {
        let page = Arc::downgrade(blocks);
        let count = blocks.len();
        runtime.spawn_blocking(move || {
            decode_from_the_end(&page, count);
            drop(permit);
        });
    }
}

fn decode_from_the_end(page: &Weak<[Packed]>, count: usize) {
    let mut decoded_bytes = 0;
    for index in (0..count).rev() {
        match page.upgrade().and_then(|blocks| blocks[index].decode_ahead()) {
            Some(bytes) if decoded_bytes + bytes < MAX_BYTES => decoded_bytes += bytes,
            _ => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use unskew_block::{BlockBuilder, Effort};

    use super::*;

    #[test]
    fn the_helper_stops_at_the_caller_and_at_its_limit_and_the_events_are_the_same() {
        for (payload, expected) in [(0, 4), (3 << 20, 3)] {
            let packed = |time| {
                let mut builder = BlockBuilder::new();
                builder.push(time, "id", [], &vec![0; payload]);
                Packed::new(builder.finish(Effort::Wire))
            };
            let blocks: Arc<[_]> = (0..6).map(packed).collect();
            blocks[1].events().unwrap();
            decode_from_the_end(&Arc::downgrade(&blocks), 6);
            assert_eq!(
                blocks.iter().filter(|block| matches!(*block.state.lock(), State::Decoded(_))).count(),
                expected
            );
            assert_eq!(
                blocks.iter().map(|block| block.events().unwrap().times()[0]).collect::<Vec<_>>(),
                [0, 1, 2, 3, 4, 5]
            );
        }
    }
}
