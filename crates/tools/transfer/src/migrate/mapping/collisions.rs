//! Notices two rows that become one event, where the mapping leaves out part of the primary key.
//!
//! It remembers a hash of each row's key under a hash of its event's identity. When it is full it keeps only the
//! identities whose hash ends in one more zero bit. Rows that merge share that hash, so they stay or go together.

use std::collections::HashMap;

const CAPACITY: usize = 900_000;

#[derive(Default)]
pub struct CollisionDetector {
    keys: HashMap<u64, u64>,
    zero_bits: u32,
}

impl CollisionDetector {
    /// Whether a row with another key was seen to have this identity.
    pub fn clashes(&mut self, identity: u64, key: u64) -> bool {
        if self.keys.len() >= CAPACITY {
            self.zero_bits += 1;
            self.keys.retain(|identity, _| identity.trailing_zeros() >= self.zero_bits);
        }
        identity.trailing_zeros() >= self.zero_bits && *self.keys.entry(identity).or_insert(key) != key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_goes_on_with_a_sample() {
        let mut collisions = CollisionDetector::default();
        assert!((0..CAPACITY as u64 + 10).all(|identity| !collisions.clashes(identity, 0)));
        assert!(collisions.keys.len() < CAPACITY);
        assert_eq!(
            [(2, 0), (2, 1), (3, 1)].map(|(identity, key)| collisions.clashes(identity, key)),
            [false, true, false]
        );
    }
}
