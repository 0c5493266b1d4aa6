//! What a conversation's tabs have done. A page decides how much that is, so each log keeps only its latest entries.

pub(crate) mod console;
pub(crate) mod downloads;
pub(crate) mod history;
pub(crate) mod masking;
pub(crate) mod objects;
pub(crate) mod traffic;
pub(crate) mod websockets;
