//! The operator's console.

mod door;
mod walks;
