//! Walks a run of numbers, in narrower spans where a read has failed.

use std::ops::RangeInclusive;

/// A read that fails has stepped over 100,000 tombstones and one that finds nothing is nearly free. So a span is cut
/// into many parts at once, and 11 failures find one number among 2^64.
const PARTS: i128 = 64;

pub type Span = RangeInclusive<i64>;

pub struct Cursor {
    next: i128,
    last: i128,
    /// The spans that failed and hold `next`, the narrowest last: where each ends, and the length of its parts.
    failed: Vec<(i128, i128)>,
}

impl Cursor {
    pub fn new(whole: &Span) -> Self {
        Self { next: (*whole.start()).into(), last: (*whole.end()).into(), failed: Vec::new() }
    }

    /// What to read next.
    pub fn span(&self) -> Option<Span> {
        let last = self.failed.last().map_or(self.last, |(end, part)| (self.next + part - 1).min(*end));
        (self.next <= last).then_some(self.next as i64..=last as i64)
    }

    pub fn is_narrowed(&self) -> bool {
        !self.failed.is_empty()
    }

    /// `span`, which has several numbers, failed.
    pub fn narrow(&mut self, span: &Span) {
        self.failed.push(((*span.end()).into(), (length(span) + PARTS - 1) / PARTS));
    }

    /// All up to and including `number` is read.
    pub fn pass(&mut self, number: i64) {
        self.next = i128::from(number) + 1;
        self.failed.retain(|(end, _)| *end >= self.next);
    }

    /// The cause of the failures is passed, so what follows is read whole.
    pub fn widen(&mut self) {
        self.failed.clear();
    }
}

pub fn length(span: &Span) -> i128 {
    i128::from(*span.end()) - i128::from(*span.start()) + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_is_passed_once_and_a_failing_one_costs_few_reads() {
        for failing in [i64::MIN, -1, 0, 77, i64::MAX] {
            let mut cursor = Cursor::new(&(i64::MIN..=i64::MAX));
            let mut passed = 0;
            let mut failures = 0;
            while let Some(span) = cursor.span() {
                assert_eq!(i128::from(*span.start()), i128::from(i64::MIN) + passed);
                failures += u32::from(span.contains(&failing));
                if span.contains(&failing) && length(&span) > 1 {
                    cursor.narrow(&span);
                    continue;
                }
                cursor.pass(*span.end());
                passed += length(&span);
                if span.contains(&failing) {
                    cursor.widen();
                }
            }
            assert_eq!((passed, failures), (1 << 64, 12));
        }
    }
}
