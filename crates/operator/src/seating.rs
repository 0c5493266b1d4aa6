//! Keeps each conversation's browser on one node, and tells a call that lands on another.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{Refusal, ToolError, ToolResult},
    spec::{Arguments, ToolSpec},
    tool::{
        Server, Tool,
        call::{ApprovalPreview, Call, Subject},
        output::Output,
    },
};
use guichet_store::nodes::{Claim, Nodes, Taking};
use parking_lot::Mutex;

/// The one call that moves a browser, once its conversation has been told where that is.
const MOVER: &str = guichet_browser::TAB_OPEN;

struct Seating {
    nodes: Arc<Nodes>,
    /// The open sessions that have called the browser here, and whether each was last told that it is elsewhere.
    told: Mutex<HashMap<ConversationKey, bool>>,
}

struct Seated {
    tool: Arc<dyn Tool>,
    seating: Arc<Seating>,
}

pub(crate) fn on_one_node(browser: Server, nodes: &Arc<Nodes>) -> Server {
    let seating = Arc::new(Seating { nodes: nodes.clone(), told: Mutex::default() });
    let seated = |tool| Arc::new(Seated { tool, seating: seating.clone() }) as Arc<dyn Tool>;
    Server { tools: browser.tools.into_iter().map(seated).collect(), ..browser }
}

fn seat(ConversationKey { project, agent, user, id }: &ConversationKey) -> [&str; 5] {
    ["browser", project.as_str(), agent.as_str(), user.as_ref().map_or("", |user| user.as_str()), id.as_str()]
}

impl Seating {
    async fn admit(self: &Arc<Self>, conversation: &Arc<Conversation>, tool: &str) -> ToolResult<()> {
        let key = &conversation.key;
        let is_moving = tool == MOVER && self.told.lock().get(key) == Some(&true);
        let claim = self.nodes.claim(&seat(key), if is_moving { Taking::Always } else { Taking::IfAbsent }).await?;
        if self.told.lock().insert(key.clone(), matches!(claim, Claim::Elsewhere(_))).is_none() {
            tokio::spawn(self.clone().release_at_the_end(conversation.clone()));
        }
        let message = match claim {
            Claim::Ours => return Ok(()),
            Claim::TakenFrom(_) if is_moving => return Ok(()),
            Claim::TakenFrom(node) => format!(
                "This conversation's browser was on the node {node}, which has stopped. Its tabs and cookies are \
                 gone, and the call did not run. The next call has a new browser."
            ),
            Claim::Elsewhere(node) => format!(
                "This conversation's browser is on the node {node}, and this call reached {}, so it did not run. \
                 Tell the user. To go on here, without those tabs and cookies, call {MOVER}.",
                self.nodes.name()
            ),
        };
        Err(ToolError::refused(Refusal::OtherNode, message))
    }

    async fn release_at_the_end(self: Arc<Self>, conversation: Arc<Conversation>) {
        conversation.ended.cancelled().await;
        self.told.lock().remove(&conversation.key);
        let _ = self.nodes.release(&seat(&conversation.key)).await;
    }
}

#[async_trait]
impl Tool for Seated {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<Subject> {
        self.seating.admit(&call.conversation, &self.spec().name).await?;
        self.tool.inspect(call, arguments).await
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        self.tool.describe(call, arguments).await
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        self.tool.run(call, arguments).await
    }
}
