//! Takes up what another node, or a command, has changed in the store.

use std::{sync::Arc, time::Duration};

use guichet_core::error::ToolResult;
use guichet_store::nodes::Topic;
use tokio::time::sleep;

use crate::Running;

impl Running {
    pub fn follow_the_store(self: &Arc<Self>) {
        for topic in [Topic::Access, Topic::Discoveries, Topic::Rosters] {
            let running = self.clone();
            let mut changes = self.parts.store.nodes.changes(topic);
            tokio::spawn(async move {
                while changes.changed().await.is_ok() {
                    while running.take_up(topic).await.is_err() {
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            });
        }
    }

    pub async fn take_up(&self, topic: Topic) -> ToolResult<()> {
        if topic == Topic::Access {
            self.parts.store.vault.reload().await;
            self.gate.enforce_access().await;
        }
        for project in self.projects.served().iter().map(|served| &served.name) {
            match topic {
                Topic::Discoveries if self.parts.upstreams.load(project).await? => self.projects.publish_again(project),
                Topic::Rosters => self.parts.scripts.follow_rosters(project, &self.gate.invoker()).await?,
                _ => {}
            }
        }
        Ok(())
    }
}
