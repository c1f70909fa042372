//! The cursors of `SCAN`.
//!
//! A position in the store is a whole key, but clients want a number, and JavaScript holds only 53 bits exactly. So
//! the latest positions are kept, and numbered on from a random start, which tells them from another process's.

use std::collections::VecDeque;

use parking_lot::Mutex;
use unskew_base::Env;
use unskew_store::Partition;

use crate::failure::{Failure, Result};
use crate::limits::CURSORS;

/// The number of the oldest, and each one's database and position.
pub struct Cursors(Mutex<(u64, VecDeque<(usize, Partition)>)>);

impl Cursors {
    pub fn new(env: &Env) -> Self {
        Self(Mutex::new(((env.random() >> 12) + 1, VecDeque::new())))
    }

    pub fn keep(&self, database: usize, position: Partition) -> u64 {
        let (oldest, kept) = &mut *self.0.lock();
        if kept.len() == CURSORS {
            kept.pop_front();
            *oldest += 1;
        }
        kept.push_back((database, position));
        *oldest + kept.len() as u64 - 1
    }

    pub fn find(&self, database: usize, cursor: u64) -> Result<Partition> {
        let (oldest, kept) = &*self.0.lock();
        match cursor.checked_sub(*oldest).and_then(|index| kept.get(index.try_into().ok()?)) {
            Some((owner, position)) if *owner == database => Ok(position.clone()),
            _ => Err(Failure::fixed(
                "ERR invalid cursor: it is too old, or of another node or database; start again at 0",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_are_kept() {
        let cursors = Cursors::new(&Env::system());
        let position = |n: usize| Partition::new(n.to_string(), 0, 0);
        let all: Vec<_> = (0..=CURSORS).map(|n| cursors.keep(3, position(n))).collect();
        assert!(cursors.find(3, all[0]).is_err());
        assert_eq!(cursors.find(3, all[1]), Ok(position(1)));
        assert_eq!(cursors.find(3, all[CURSORS]), Ok(position(CURSORS)));
        assert!(cursors.find(4, all[1]).is_err());
    }
}
