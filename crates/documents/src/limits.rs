//! The limits that both the server and the reader's process know: one enforces them, and the other words them.

pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
pub(crate) const MAX_MEMORY_BYTES: u64 = 1 << 30;
/// Limits the sum of the parts of a Word document or a workbook.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Limits a part that is held in memory whole. A sheet is read as a stream, and may be larger.
pub(crate) const MAX_PART_BYTES: u64 = 128 << 20;
