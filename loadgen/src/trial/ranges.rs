//! A set of sequence numbers whose memory follows its gaps, not its size.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Ranges {
    /// The highest range, kept apart because nearly every insert extends it.
    top: Range<u64>,
    /// Start to end. No two touch, and none touches `top`.
    lower: BTreeMap<u64, u64>,
}

impl Ranges {
    /// One more than the highest member.
    #[inline]
    pub fn end(&self) -> u64 {
        self.top.end
    }

    /// Whether some number below [`Self::end`] is not a member.
    #[inline]
    pub fn has_gaps(&self) -> bool {
        self.top.start != 0
    }

    pub fn contains(&self, number: u64) -> bool {
        self.top.contains(&number)
            || self.lower.range(..=number).next_back().is_some_and(|(_, &end)| number < end)
    }

    #[inline]
    pub fn insert(&mut self, range: Range<u64>) {
        if range.start == self.top.end {
            self.top.end = range.end;
        } else {
            self.insert_apart(range);
        }
    }

    #[cold]
    fn insert_apart(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start == end {
            return;
        }
        if !self.top.is_empty() {
            self.lower.insert(self.top.start, self.top.end);
        }
        while let Some((&from, &to)) = self.lower.range(..=end).next_back().filter(|&(_, &to)| to >= start) {
            self.lower.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.lower.insert(start, end);
        self.top = self.lower.pop_last().map_or(0..0, |(start, end)| start..end);
    }

    pub fn count(&self) -> u64 {
        self.count_below(u64::MAX)
    }

    pub fn count_below(&self, limit: u64) -> u64 {
        self.iter().map(|range| range.end.min(limit).saturating_sub(range.start)).sum()
    }

    pub fn first(&self) -> Option<u64> {
        self.iter().flatten().next()
    }

    /// The lowest number from `number` on that is not a member.
    pub fn next_absent(&self, number: u64) -> u64 {
        self.iter().find(|range| range.contains(&number)).map_or(number, |range| range.end)
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let (mut theirs, mut rest) = (other.iter().peekable(), Self::default());
        for Range { mut start, end } in self.iter() {
            while let Some(next) = theirs.peek().filter(|next| next.start < end) {
                rest.insert(start..next.start.max(start));
                start = next.end.clamp(start, end);
                if next.end > end {
                    break;
                }
                theirs.next();
            }
            rest.insert(start..end);
        }
        rest
    }

    fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.lower.iter().map(|(&start, &end)| start..end).chain([self.top.clone()])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn random_set(random: &mut SmallRng) -> (Ranges, BTreeSet<u64>) {
        let (mut ranges, mut model) = (Ranges::default(), BTreeSet::new());
        for _ in 0..random.random_range(0..40) {
            let start = random.random_range(0..80);
            let range = start..start + random.random_range(0..6);
            ranges.insert(range.clone());
            model.extend(range);
        }
        (ranges, model)
    }

    #[test]
    fn agrees_with_a_plain_set() {
        let mut random = SmallRng::seed_from_u64(1);
        for _ in 0..2000 {
            let ((ours, our_model), (theirs, their_model)) =
                (random_set(&mut random), random_set(&mut random));
            assert!((0..90).all(|number| ours.contains(number) == our_model.contains(&number)));
            assert_eq!(ours.end(), our_model.last().map_or(0, |last| last + 1));
            assert_eq!(ours.has_gaps(), our_model.len() as u64 != ours.end());
            assert!(ours.without(&theirs).iter().flatten().eq(our_model.difference(&their_model).copied()));
            assert_eq!(ours.count_below(40), our_model.range(..40).count() as u64);
            assert_eq!(ours.first(), our_model.first().copied());
            assert_eq!(Some(ours.next_absent(40)), (40..90).find(|number| !our_model.contains(number)));
        }
    }

    #[test]
    fn a_filled_gap_leaves_nothing_behind() {
        let mut ranges = Ranges::default();
        (0..10_000).map(|number| number ^ 1).for_each(|number| ranges.insert(number..number + 1));
        assert_eq!((ranges.top, ranges.lower.len()), (0..10_000, 0));
    }
}
