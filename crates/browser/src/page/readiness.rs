//! Finds out, without acting, whether an action would fail, so that the operator is not asked about it.

use std::time::Duration;

use guichet_core::error::ToolResult;
use serde_json::json;
use tokio::time::timeout;

use super::{
    Page,
    fields::{TextInput, no_field_has_the_focus},
    keyboard::Receiver,
    mouse::Purpose,
    target::Target,
};

/// It leaves room for the wait that an action gives its element.
const READINESS_TIMEOUT: Duration = Duration::from_secs(5);

impl Page {
    /// A check may scroll, so it waits for the tab's turn. One that does not end in time has found no fault.
    pub(crate) async fn check_in_turn(&self, check: impl Future<Output = ToolResult<()>>) -> ToolResult<()> {
        let in_turn = async {
            let _turn = self.tab.turn.lock().await;
            check.await
        };
        timeout(READINESS_TIMEOUT, in_turn).await.unwrap_or(Ok(()))
    }

    /// The element must be there, visible and uncovered and, but for a hover, enabled.
    pub(crate) async fn check_reachable(&self, target: &Target, purpose: Purpose) -> ToolResult<()> {
        self.reach(&self.frame_of(target)?, target, purpose).await?;
        Ok(())
    }

    pub(crate) async fn check_typable(&self, input: TextInput<'_>) -> ToolResult<()> {
        let frame = if input.target.is_given() {
            self.frame_of(input.target)?
        } else {
            let (frame, focused) = self.key_target().await?;
            match focused.kind {
                Receiver::Field => frame,
                Receiver::Surface => return Ok(self.check_uncovered(&frame, input.target).await?),
                Receiver::Other => return Err(no_field_has_the_focus(focused.description)),
            }
        };
        self.find_opening(&frame, input.target, "checkField", &input.request()).await?;
        Ok(())
    }

    pub(crate) async fn check_focusable(&self, target: &Target) -> ToolResult<()> {
        Ok(self.script_on(&self.frame_of(target)?, target, "checkFocusable", &json!(target)).await?)
    }

    pub(crate) async fn check_choosable(&self, target: &Target, values: &[String]) -> ToolResult<()> {
        self.check_reachable(target, Purpose::Use).await?;
        Ok(self
            .script_on(&self.frame_of(target)?, target, "checkChoice", &json!({"target": target, "values": values}))
            .await?)
    }
}
