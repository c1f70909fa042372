//! Notices two rows that become one event: in a dump, or where the mapping leaves out part of the primary key.
//!
//! It remembers a fingerprint of each row under a hash of its event's identity. When it is full it keeps only the
//! identities whose hash ends in one more zero bit. Rows that merge share that hash, so they stay or go together.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

const CAPACITY: usize = 900_000;

/// What an earlier row with the same identity was like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Earlier {
    Same,
    Different,
}

#[derive(Default)]
pub struct CollisionDetector {
    fingerprints: HashMap<u64, u64>,
    zero_bits: u32,
}

impl CollisionDetector {
    pub fn earlier(&mut self, identity: u64, fingerprint: u64) -> Option<Earlier> {
        if self.fingerprints.len() >= CAPACITY {
            self.zero_bits += 1;
            self.fingerprints.retain(|identity, _| identity.trailing_zeros() >= self.zero_bits);
        }
        if identity.trailing_zeros() < self.zero_bits {
            return None;
        }
        match self.fingerprints.entry(identity) {
            Entry::Occupied(seen) if *seen.get() == fingerprint => Some(Earlier::Same),
            Entry::Occupied(_) => Some(Earlier::Different),
            Entry::Vacant(place) => {
                place.insert(fingerprint);
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_goes_on_with_a_sample() {
        let mut collisions = CollisionDetector::default();
        assert!((0..CAPACITY as u64 + 10).all(|identity| collisions.earlier(identity, 0).is_none()));
        assert!(collisions.fingerprints.len() < CAPACITY);
        assert_eq!(
            [(2, 0), (2, 1), (3, 1)].map(|(identity, key)| collisions.earlier(identity, key)),
            [Some(Earlier::Same), Some(Earlier::Different), None]
        );
    }
}
