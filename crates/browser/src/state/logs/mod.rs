//! What a conversation's tabs have done. A page decides how much that is, so each log is a ring.

pub(crate) mod console;
pub(crate) mod downloads;
pub(crate) mod history;
pub(crate) mod masking;
pub(crate) mod objects;
pub(crate) mod traffic;
pub(crate) mod websockets;

use std::collections::VecDeque;

pub(crate) struct Ring<T, const SIZE: usize = 500> {
    pub(crate) items: VecDeque<T>,
    /// How many have been pushed, kept or not.
    pub(crate) count: usize,
}

impl<T, const SIZE: usize> Default for Ring<T, SIZE> {
    fn default() -> Self {
        Self { items: VecDeque::new(), count: 0 }
    }
}

impl<T, const SIZE: usize> Ring<T, SIZE> {
    pub(crate) fn push(&mut self, item: T) {
        if self.items.len() == SIZE {
            self.items.pop_front();
        }
        self.items.push_back(item);
        self.count += 1;
    }

    /// How many have been pushed out.
    pub(crate) fn dropped(&self) -> usize {
        self.count - self.items.len()
    }
}
