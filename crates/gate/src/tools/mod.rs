//! The tools as the gate knows them: how they are found, listed and checked, and the few that the gate itself provides.

mod arguments;
mod call_tool;
mod declaration;
mod find_tools;
mod listing;
mod portable_schema;
mod read_tool_result;
mod registry;
mod servers;
mod transfer;

pub use self::{
    arguments::check_schema,
    declaration::FencedDeclaration,
    find_tools::describe_hidden_upstreams,
    listing::{ListedOffer, ListedTool},
    registry::CallTarget,
    servers::gate_tool_specs,
    transfer::transfer_spec,
};
pub(crate) use self::{
    listing::{list_instructions, list_offers, list_tools, unknown_tool_message},
    registry::{RegisteredTool, ResolvedTarget, ToolRegistry},
    servers::servers,
    transfer::TransferTool,
};
