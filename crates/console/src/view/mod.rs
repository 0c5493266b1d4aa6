//! The pieces that the pages are made of. Whatever goes into them is escaped by `maud`.

pub(crate) mod calls;
pub(crate) mod chart;
pub(crate) mod clients;
pub(crate) mod code;
pub(crate) mod layout;
pub(crate) mod paging;
pub(crate) mod text;
pub(crate) mod tool_picker;
pub(crate) mod widgets;
