//! Leads back into the gate, for a tool that makes calls of its own.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    conversation::{Conversation, ConversationKey},
    error::{ToolError, ToolResult},
    names::ProjectName,
    network::site::Site,
    path::WorkspacePath,
    policy::flow::Reach,
    settings::grant::MediaPolicy,
    spec::Arguments,
    tool::{Tool, approval_waits::ApprovalWaits, call::Origin, output::Output},
    trace::Trace,
};

/// Says on whose behalf a call is made. Workers store theirs, so that they can go on after a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallerContext {
    pub key: ConversationKey,
    pub origin: Origin,
    /// The hash of the token that the first call came with. To revoke that token ends all that the call started.
    pub token_hash: Option<String>,
    /// The audit row of the call that started this one.
    pub parent_id: Option<i64>,
    /// Counts the calls that stand above this one.
    pub depth: u8,
    /// The custom tool whose headers go with HTTP requests.
    pub custom_tool: Option<String>,
    /// Each upstream's media policy, as it stood when the first script of the chain started. An upstream that is
    /// absent gives no media.
    pub media: Option<Arc<BTreeMap<String, MediaPolicy>>>,
    /// The reach of the script which makes the call.
    #[serde(default)]
    pub reach: Reach,
    /// Whether the result goes on to a model as it is, though another call makes this one.
    #[serde(skip)]
    pub is_read_by_model: bool,
    /// The span of whatever made the call.
    #[serde(skip)]
    pub trace: Option<Trace>,
    /// The approvals for which this call, or any that it started, is waiting.
    #[serde(skip)]
    pub waits: ApprovalWaits,
}

/// Holds what the gate needs to decide again about a call that it has let through.
#[derive(Clone)]
pub struct Authorization {
    pub caller_context: CallerContext,
    pub tool: Arc<dyn Tool>,
    pub arguments: Arc<Arguments>,
    /// The saved scripts that the call runs, by name.
    pub scripts: Arc<BTreeMap<String, String>>,
    /// The site that rules are matched against.
    pub site: Option<Site>,
    pub is_approved: bool,
    /// The files that the call names, as they were when the operator was asked about it.
    pub files: Option<FileDigests>,
}

/// The BLAKE3 hash of each file's bytes.
pub type FileDigests = BTreeMap<WorkspacePath, String>;

/// The gate implements this trait, so that a tool can use the gate without depending on it.
#[async_trait]
pub trait Invoker: Send + Sync {
    /// Takes a call through the gate. Dropping the future cancels it.
    async fn invoke(&self, caller_context: &CallerContext, tool: &str, arguments: Arguments) -> ToolResult<Output>;

    /// Takes a call through the gate, to a tool that was made for this one call and is in no list.
    async fn invoke_given(
        &self,
        caller_context: &CallerContext,
        tool: Arc<dyn Tool>,
        arguments: Arguments,
    ) -> ToolResult<Output>;

    /// Gives the caller's conversation, whose session begins anew if it had ended. This fails once the agent's access
    /// is withdrawn.
    async fn session(&self, caller_context: &CallerContext) -> ToolResult<Arc<Conversation>>;

    /// Fails unless the call would still be let through, on the files that were approved.
    async fn recheck(&self, authorization: &Authorization) -> ToolResult<()>;

    /// Returns once a revocation, a stop, a deny rule or a removed grant forbids the call.
    async fn until_withdrawn(&self, authorization: &Authorization) -> ToolError;

    /// Lists every tool of the project, granted or not.
    fn tools(&self, project: &ProjectName) -> Vec<Arc<dyn Tool>>;
}
