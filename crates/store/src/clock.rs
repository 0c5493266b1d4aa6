//! Tells the time in the unit that the tables use.

/// Returns the number of microseconds since 1970.
pub(crate) fn now_micros() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
