//! What a read saw, as a count and a digest.
//!
//! The digest takes each event's time, and the length and last byte of its id and of every key and
//! value. That makes a reader reach every item, without the check costing more than the decoding.
//! Events' digests are added, so lanes can be read in any order and a range is a difference.

use std::iter::Sum;
use std::ops::{Add, Sub};

use anyhow::{Result, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub events: usize,
    digest: u64,
}

impl Tally {
    #[inline]
    pub fn visit<'a>(&mut self, time: i64, id: &str, items: impl Iterator<Item = (&'a str, &'a str)>) {
        let digest = items.fold(time.cast_unsigned() ^ (glance(id) << 48), |digest, (key, value)| {
            digest.rotate_left(7).wrapping_add((glance(key) << 16) | glance(value))
        });
        let mixed = digest.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        *self = *self + Tally { events: 1, digest: mixed ^ (mixed >> 32) };
    }

    pub fn check(self, expected: Tally) -> Result<()> {
        ensure!(
            self.events == expected.events,
            "a read returned {} events, not {}",
            self.events,
            expected.events
        );
        ensure!(self == expected, "a read returned {} events that differ from those written", self.events);
        Ok(())
    }
}

#[inline]
fn glance(text: &str) -> u64 {
    ((text.len() as u64) << 8) | u64::from(text.as_bytes().last().copied().unwrap_or(0))
}

impl Add for Tally {
    type Output = Tally;

    #[inline]
    fn add(self, other: Tally) -> Tally {
        Tally { events: self.events + other.events, digest: self.digest.wrapping_add(other.digest) }
    }
}

impl Sub for Tally {
    type Output = Tally;

    fn sub(self, other: Tally) -> Tally {
        Tally { events: self.events - other.events, digest: self.digest.wrapping_sub(other.digest) }
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), Add::add)
    }
}
