//! Defines the `[limits]` table of `guichet.toml`.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::text::limit::TextLimit;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Limits the calls of each agent. 0 means no limit.
    pub calls_per_minute: u32,
    /// A longer result is spilled.
    pub result_chars: NonZeroU32,
    /// Limits how much the project stores in all, in MiB.
    pub storage_mb: NonZeroU32,
    /// See [`Settings::reply_timeout`](super::Settings::reply_timeout). 0 means no limit.
    pub reply_seconds: Option<u32>,
}

impl Limits {
    pub fn result_limit(&self) -> TextLimit {
        TextLimit::of_result(self.result_chars.get() as usize)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { calls_per_minute: 0, result_chars: non_zero(24_000), storage_mb: non_zero(20_480), reply_seconds: None }
    }
}

/// Makes the default of a limit that cannot be 0.
pub(super) const fn non_zero(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).expect("a positive default")
}
