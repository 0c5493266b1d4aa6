//! Remembers which private sources a conversation has read, and in what order.

use super::source::Source;

pub(super) const MAX_PRIVATE_SOURCES: usize = 1000;

/// An approval covers the reads up to some count, so a source that is read later needs a new one.
#[derive(Default)]
pub(super) struct PrivateReads {
    /// Holds each source once, in the order in which they were first read.
    sources: Vec<Source>,
    /// Counts the sources, and then every read of a source for which there was no room.
    count: usize,
}

impl PrivateReads {
    pub(super) fn note(&mut self, source: Source) {
        if self.sources.contains(&source) {
            return;
        }
        self.count += 1;
        if self.sources.len() < MAX_PRIVATE_SOURCES {
            self.sources.push(source);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// Whether any read after the first `count` was of a source for which there was no room.
    pub(super) fn has_overflow_after(&self, count: usize) -> bool {
        self.count > count.max(self.sources.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_counts_once() {
        let mut reads = PrivateReads::default();
        for source in [Source::Data, Source::Uploads, Source::Data] {
            reads.note(source);
        }
        assert_eq!(reads.sources(), [Source::Data, Source::Uploads]);
        assert_eq!(reads.count(), 2);
    }

    #[test]
    fn a_source_for_which_there_is_no_room_counts_at_every_read() {
        let mut reads = PrivateReads::default();
        for number in 0..MAX_PRIVATE_SOURCES {
            reads.note(Source::Upstream(number.to_string()));
        }
        reads.note(Source::Data);
        reads.note(Source::Data);
        assert_eq!(reads.sources().len(), MAX_PRIVATE_SOURCES);
        assert_eq!(reads.count(), MAX_PRIVATE_SOURCES + 2);
    }
}
