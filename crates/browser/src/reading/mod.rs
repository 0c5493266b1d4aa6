//! Reads pages.

pub(crate) mod markdown;
