pub(crate) mod arguments;
pub(crate) mod find_tools;
pub(crate) mod listing;
pub(crate) mod read_tool_result;
pub(crate) mod registry;
pub(crate) mod transfer;
