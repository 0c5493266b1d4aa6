//! Acts on pages.

pub(crate) mod keys;
