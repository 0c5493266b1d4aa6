//! Reports how far a copy between two stores has come.

/// Receives the name of what is being copied, how many parts of it are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);
