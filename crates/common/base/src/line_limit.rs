//! Bounds the lines that callers can have a server log.

use std::time::Duration;

use parking_lot::Mutex;

use crate::Instant;

#[derive(Debug)]
pub struct LineLimit {
    lines_a_second: u32,
    window: Mutex<Window>,
}

#[derive(Debug, Default)]
struct Window {
    began: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl LineLimit {
    pub fn new(lines_a_second: u32) -> Self {
        Self { lines_a_second, window: Mutex::default() }
    }

    /// If a line may be written: how many were left out since the last.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut window = self.window.lock();
        if window.began.is_none_or(|began| now >= began + Duration::from_secs(1)) {
            window.began = Some(now);
            window.lines = 0;
        }
        if window.lines == self.lines_a_second {
            window.unlogged += 1;
            return None;
        }
        window.lines += 1;
        Some(std::mem::take(&mut window.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_line_counts_those_that_were_left_out() {
        let limit = LineLimit::new(2);
        let start = Instant::now();
        let admitted = [0, 1, 2, 999, 1_000, 1_001].map(|at| limit.admit(start + Duration::from_millis(at)));
        assert_eq!(admitted, [Some(0), Some(0), None, None, Some(2), Some(0)]);
    }
}
