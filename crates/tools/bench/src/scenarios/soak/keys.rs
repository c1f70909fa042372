//! Which key a request goes to, and what a read of that key is sure to find while writes are in flight.

use std::collections::BTreeSet;

use fastrand::Rng;

/// A number below `bound`. The chance of `n` is close to proportional to `1 / (n + 1)`, which is Zipf's law.
pub fn zipf(rng: &mut Rng, bound: usize) -> usize {
    (((bound + 1) as f64).powf(rng.f64()) as usize).clamp(1, bound) - 1
}

/// The writes to one key, numbered from 0.
#[derive(Default)]
pub struct Ledger {
    begun: usize,
    /// One that failed stays here, since it may or may not have happened.
    open: BTreeSet<usize>,
}

impl Ledger {
    pub fn begin(&mut self) -> usize {
        self.open.insert(self.begun);
        self.begun += 1;
        self.begun - 1
    }

    pub fn acknowledge(&mut self, write: usize) {
        self.open.remove(&write);
    }

    /// All writes below this number have been acknowledged.
    pub fn settled(&self) -> usize {
        self.open.first().copied().unwrap_or(self.begun)
    }

    pub fn begun(&self) -> usize {
        self.begun
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_settled_only_once_all_before_it_are() {
        let mut ledger = Ledger::default();
        let [first, second] = [ledger.begin(), ledger.begin()];
        ledger.acknowledge(second);
        assert_eq!(ledger.settled(), 0);
        ledger.acknowledge(first);
        assert_eq!(ledger.settled(), 2);
    }

    #[test]
    fn each_tenfold_range_of_keys_gets_the_same_share() {
        let mut rng = Rng::with_seed(1);
        let mut counts = [0; 3];
        (0..30_000).for_each(|_| counts[(zipf(&mut rng, 999) + 1).ilog10() as usize] += 1);
        assert!(counts.iter().all(|count| (9_700..10_300).contains(count)), "{counts:?}");
    }
}
