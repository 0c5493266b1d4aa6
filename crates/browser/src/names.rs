//! The names of this server and of the tools that other crates call.

pub(crate) const SERVER: &str = "browser";
pub const TAB_OPEN: &str = "tab_open";
pub const TAB_CLOSE: &str = "tab_close";
