//! Stops a parser that would hold a record of any size in memory.

use std::{
    cell::Cell,
    io::{self, Read},
};

use crate::values::MAX_DATA_BYTES;

/// Counts the bytes that are read for one record.
#[derive(Default)]
pub(super) struct Meter(Cell<usize>);

struct Metered<'a, R> {
    meter: &'a Meter,
    reader: R,
}

impl Meter {
    pub(super) fn watch(&self, reader: impl Read) -> impl Read {
        Metered { meter: self, reader }
    }

    pub(super) fn next_record(&self) {
        self.0.set(0);
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Indentation and escapes make a record longer in a file than in the store.
        if self.meter.0.get() > 4 * MAX_DATA_BYTES {
            return Err(io::Error::other(format!("a record is larger than the limit of {} MiB", MAX_DATA_BYTES >> 20)));
        }
        self.reader.read(buffer).inspect(|read| self.meter.0.update(|total| total + read))
    }
}
