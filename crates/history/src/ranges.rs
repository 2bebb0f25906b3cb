//! A set of offsets, as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each range's end, by its start.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn of(range: Range<u64>) -> Ranges {
        Ranges((!range.is_empty()).then_some((range.start, range.end)).into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes what lies in a range, and gives it in order.
    pub fn take(&mut self, Range { start, end }: Range<u64>) -> Vec<Range<u64>> {
        let met = self.0.range(..end).rev().take_while(|(_, last)| **last > start && start < end);
        let met: Vec<(u64, u64)> = met.map(|(first, last)| (*first, *last)).collect();
        let cut = |(first, last): (u64, u64)| {
            self.0.remove(&first);
            self.0.extend([(first, start), (end, last)].into_iter().filter(|(from, to)| from < to));
            first.max(start)..last.min(end)
        };
        met.into_iter().rev().map(cut).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_offset_is_taken_once() {
        let mut ranges = Ranges::of(0..10);
        assert_eq!(ranges.take(3..5), vec![3..5]);
        assert_eq!(ranges.take(2..7), [2..3, 5..7]);
        assert_eq!(ranges.take(8..8), []);
        assert_eq!(ranges.take(0..99), [0..2, 7..10]);
        assert!(ranges.is_empty());
    }
}
