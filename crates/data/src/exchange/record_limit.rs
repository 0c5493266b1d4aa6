//! Stops a parser that would hold a record of any size in memory.

use std::{
    cell::Cell,
    io::{self, Read},
};

use crate::values::MAX_DATA_BYTES;

/// Counts the bytes that are read for one record.
#[derive(Default)]
pub(super) struct RecordLimit(Cell<usize>);

struct LimitedReader<'a, R> {
    limit: &'a RecordLimit,
    reader: R,
}

impl RecordLimit {
    pub(super) fn watch(&self, reader: impl Read) -> impl Read {
        LimitedReader { limit: self, reader }
    }

    pub(super) fn next_record(&self) {
        self.0.set(0);
    }
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Indentation and escapes make a record longer in a file than in the store.
        if self.limit.0.get() > 4 * MAX_DATA_BYTES {
            return Err(io::Error::other(format!("a record is larger than the limit of {} MiB", MAX_DATA_BYTES >> 20)));
        }
        self.reader.read(buffer).inspect(|read| self.limit.0.update(|total| total + read))
    }
}
