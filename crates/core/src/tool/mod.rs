//! Defines the `Tool` trait, and all that a tool is given and gives back when it is called.

pub mod approval_waits;
pub mod builtin;
pub mod call;
pub mod invoker;
pub mod limiter;
pub mod output;
pub mod relay;

use std::sync::Arc;

use async_trait::async_trait;

use self::{
    call::{ApprovalPreview, Call, CallInspection},
    output::Output,
};
use crate::{
    error::ToolResult,
    settings::project::Project,
    spec::{Arguments, ToolSpec},
};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// Says what the call would act on, and refuses one that the domains forbid. It changes nothing: the gate
    /// asks before the operator has decided, and again after.
    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection>;

    /// Shows what the arguments point at. The gate asks for that only if the operator may have to decide.
    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview>;

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output>;
}

/// A named source of tools.
pub struct Server {
    pub name: &'static str,
    pub tools: Vec<Arc<dyn Tool>>,
}

/// Makes the tools that a project's files declare.
pub type ToolSource = Box<dyn Fn(&Project) -> Vec<Arc<dyn Tool>> + Send + Sync>;
