//! A list that keeps only its latest items.

use std::collections::VecDeque;

pub(crate) struct Ring<T, const CAPACITY: usize = 500> {
    pub(crate) items: VecDeque<T>,
    /// Counts all the items that have been pushed, kept or not.
    pub(crate) total: usize,
}

impl<T, const CAPACITY: usize> Default for Ring<T, CAPACITY> {
    fn default() -> Self {
        Self { items: VecDeque::new(), total: 0 }
    }
}

impl<T, const CAPACITY: usize> Ring<T, CAPACITY> {
    pub(crate) fn push(&mut self, item: T) {
        if self.items.len() == CAPACITY {
            self.items.pop_front();
        }
        self.items.push_back(item);
        self.total += 1;
    }

    /// Returns how many items have been pushed out.
    pub(crate) fn dropped(&self) -> usize {
        self.total - self.items.len()
    }

    /// Removes and returns the items that match, oldest first.
    pub(crate) fn take_matching(&mut self, is_match: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let (taken, others) = self.items.drain(..).partition(is_match);
        self.items = others;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_ring_drops_its_oldest_item() {
        let mut ring = Ring::<u8, 2>::default();
        for item in 1..=3 {
            ring.push(item);
        }
        assert_eq!(ring.items, [2, 3]);
        assert_eq!(ring.dropped(), 1);
    }
}
