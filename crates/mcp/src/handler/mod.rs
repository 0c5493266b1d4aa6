//! Turns MCP requests into calls through the gate, whichever transport they came by. `methods.rs` has a function for
//! each method of the protocol.

mod approval_link;
mod calls;
mod chat_keys;
mod content;
mod context;
mod listing;
mod methods;
mod notifications;
mod parked;
mod plain_call;
mod running_call;
mod subscriptions;

pub(crate) use self::{methods::Handler, parked::ParkedCalls, plain_call::PlainCall};
