//! Keeps each conversation's browser on one node, and refuses a browser call that lands on another.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use guichet_browser::TAB_OPEN;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{Refusal, ToolError, ToolResult},
    spec::{Arguments, ToolSpec},
    tool::{
        Server, Tool,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};
use guichet_store::nodes::{ClaimMode, ClaimOutcome, Nodes};
use parking_lot::Mutex;

struct NodeAffinity {
    nodes: Arc<Nodes>,
    /// Remembers, for each open session that has called the browser here, where its last call found that.
    last_seen: Mutex<HashMap<ConversationKey, BrowserLocation>>,
}

#[derive(Clone, Copy, PartialEq)]
enum BrowserLocation {
    ThisNode,
    OtherNode,
}

/// A browser tool that runs only on the node that has the conversation's browser.
struct PinnedTool {
    tool: Arc<dyn Tool>,
    affinity: Arc<NodeAffinity>,
}

pub(crate) fn pin_to_one_node(browser: Server, nodes: &Arc<Nodes>) -> Server {
    let affinity = Arc::new(NodeAffinity { nodes: nodes.clone(), last_seen: Mutex::default() });
    let pin = |tool: Arc<dyn Tool>| -> Arc<dyn Tool> {
        if tool.spec().policy.is_standalone { tool } else { Arc::new(PinnedTool { tool, affinity: affinity.clone() }) }
    };
    Server { tools: browser.tools.into_iter().map(pin).collect(), ..browser }
}

fn claim_name(ConversationKey { project, agent, user, id }: &ConversationKey) -> [&str; 5] {
    ["browser", project.as_str(), agent.as_str(), user.as_ref().map_or("", |user| user.as_str()), id.as_str()]
}

impl NodeAffinity {
    /// Only `tab_open` moves a browser, and only once its conversation has been told that the browser is elsewhere.
    async fn claim_browser(self: &Arc<Self>, conversation: &Arc<Conversation>, tool: &str) -> ToolResult<()> {
        let key = &conversation.key;
        let is_moving = tool == TAB_OPEN && self.last_seen.lock().get(key) == Some(&BrowserLocation::OtherNode);
        let taking = if is_moving { ClaimMode::Always } else { ClaimMode::IfAbsent };
        let claim = self.nodes.claim(&claim_name(key), taking).await?;
        let location = match claim {
            ClaimOutcome::Ours | ClaimOutcome::TakenFrom(_) => BrowserLocation::ThisNode,
            ClaimOutcome::Elsewhere(_) => BrowserLocation::OtherNode,
        };
        let is_first_call = self.last_seen.lock().insert(key.clone(), location).is_none();
        if is_first_call {
            guichet_core::spawn(self.clone().release_when_ended(conversation.clone()));
        }
        let message = match claim {
            ClaimOutcome::Ours => return Ok(()),
            ClaimOutcome::TakenFrom(_) if is_moving => return Ok(()),
            ClaimOutcome::TakenFrom(node) => format!(
                "This conversation's browser was on the node {node}, which has stopped. Its tabs and cookies are \
                 gone, and the call did not run. The next call has a new browser."
            ),
            ClaimOutcome::Elsewhere(node) => format!(
                "This conversation's browser is on the node {node}, and this call reached {}, so it did not run. \
                 Tell the user. To go on here, without those tabs and cookies, call {TAB_OPEN}.",
                self.nodes.name()
            ),
        };
        Err(ToolError::refused(Refusal::OtherNode, message))
    }

    async fn release_when_ended(self: Arc<Self>, conversation: Arc<Conversation>) {
        conversation.ended.cancelled().await;
        self.last_seen.lock().remove(&conversation.key);
        if let Err(error) = self.nodes.release(&claim_name(&conversation.key)).await {
            tracing::debug!(%error, "The claim on a conversation's browser was not released.");
        }
    }
}

#[async_trait]
impl Tool for PinnedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        self.affinity.claim_browser(&call.conversation, &self.spec().name).await?;
        self.tool.inspect(call, arguments).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.tool.describe(call, arguments).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        self.tool.run(call, arguments).await
    }
}
