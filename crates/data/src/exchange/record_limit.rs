//! Stops a parser that would hold a record of any size in memory.

use std::{
    cell::Cell,
    io::{self, Read},
};

use crate::values::MAX_DATA_BYTES;

/// Indentation and escapes make a record longer in a file than in the store.
const MAX_RECORD_BYTES_IN_FILE: usize = 4 * MAX_DATA_BYTES;

/// Counts the bytes that are read for one record.
#[derive(Default)]
pub(super) struct RecordLimit {
    bytes_read: Cell<usize>,
}

struct LimitedReader<'a, R> {
    limit: &'a RecordLimit,
    reader: R,
}

impl RecordLimit {
    /// Returns a reader that fails once the current record is too large.
    pub(super) fn wrap(&self, reader: impl Read) -> impl Read {
        LimitedReader { limit: self, reader }
    }

    pub(super) fn start_next_record(&self) {
        self.bytes_read.set(0);
    }
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.limit.bytes_read.get() > MAX_RECORD_BYTES_IN_FILE {
            return Err(io::Error::other(format!("a record is larger than the limit of {} MiB", MAX_DATA_BYTES >> 20)));
        }
        let length = self.reader.read(buffer)?;
        self.limit.bytes_read.update(|total| total + length);
        Ok(length)
    }
}
