//! Maps texts to values in bounded memory, by forgetting the older half when the map is full.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

/// Limits each of the map's two generations. So at least this many of the latest entries are kept.
pub(super) const MAX_GENERATION_ENTRIES: usize = 10_000;

/// Keeps only a keyed hash of each text, so a long text costs no more than a short one.
pub(super) struct RecentMap<V> {
    hasher: RandomState,
    newer: HashMap<u64, V>,
    older: HashMap<u64, V>,
}

impl<V> Default for RecentMap<V> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<V> RecentMap<V> {
    pub(super) fn get(&self, text: &str) -> Option<&V> {
        let key = self.hasher.hash_one(text);
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }

    /// A text that is known keeps its first value, and counts as recent again.
    pub(super) fn insert_if_new(&mut self, text: &str, value: V) {
        let key = self.hasher.hash_one(text);
        if self.newer.contains_key(&key) {
            return;
        }
        let value = self.older.remove(&key).unwrap_or(value);
        if self.newer.len() == MAX_GENERATION_ENTRIES {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }
}
