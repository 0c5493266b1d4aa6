//! The operator takes a conversation's browser, browses anywhere with it, and hands it back.

pub(crate) mod driving;
mod guard;
pub(crate) mod login;
pub(crate) mod passwords;
pub(crate) mod watching;

use std::{sync::Arc, time::Duration};

use guichet_core::{
    conversation::Conversation,
    error::{ToolError, ToolResult},
    names::ProfileName,
};
use serde_json::json;
use tokio::time::timeout;

pub(crate) use self::guard::Guarded;
use crate::state::{
    browser::Browser,
    context::Context,
    tab::{Tab, state::Life},
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

impl Browser {
    /// Stops the agent's browser calls, and refuses more until [`Self::hand_back`]. `reason` is the agent's, if it asked.
    pub async fn take_over(&self, conversation: &Arc<Conversation>, reason: &str) -> ToolResult<()> {
        let seat = self.seat(conversation);
        *seat.takeover_reason.lock() = Some(reason.to_owned());
        seat.is_taken_over.send_replace(true);
        let _wheel = seat.wheel.write().await;
        let prepare = async {
            let context = self.context(conversation).await?;
            replace_touched_tabs(&context).await?;
            context.forget_events();
            context.tab(None).await
        };
        match prepare.await {
            Ok(_) => seat.network.set_operator_driving(*seat.is_taken_over.borrow()),
            Err(error) => return Err(error).inspect_err(|_| self.hand_back(conversation)),
        }
        Ok(())
    }

    /// Takes over a conversation of the operator's own, on `profile`.
    pub async fn take_over_profile(&self, conversation: &Arc<Conversation>, profile: ProfileName) -> ToolResult<()> {
        self.switch(conversation, Some(profile)).await?;
        self.take_over(conversation, "").await
    }

    pub fn hand_back(&self, conversation: &Arc<Conversation>) {
        let seat = self.seat(conversation);
        seat.typed_password.finish(conversation);
        seat.network.set_operator_driving(false);
        if let Some(context) = seat.lease() {
            context
                .tabs()
                .iter()
                .filter_map(|tab| tab.destination())
                .for_each(|site| conversation.note_private_site(&site));
            context.enforce_domains();
            context.tabs().iter().for_each(|tab| tab.change(|state| tab.dismiss_hidden_dialog(state)));
            context.forget_events();
        }
        seat.is_taken_over.send_replace(false);
    }

    /// Returns once the operator does not have the browser.
    pub async fn handed_back(&self, conversation: &Arc<Conversation>) {
        let mut is_taken_over = self.seat(conversation).is_taken_over.subscribe();
        let _ = conversation.ended.run_until_cancelled(is_taken_over.wait_for(|is_taken_over| !is_taken_over)).await;
    }

    /// Returns once the logins are stored and the profile is free. The conversation must have ended.
    pub async fn profile_saved(&self, conversation: &Conversation, profile: &ProfileName) {
        let is_free = async {
            while self.profiles(conversation).is_in_use(profile) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = timeout(CLOSE_TIMEOUT, is_free).await;
    }

    /// Ends the connections and the pages that the session no longer allows.
    pub fn narrow(&self, conversation: &Arc<Conversation>) {
        self.seat(conversation).context().inspect(|context| context.enforce_domains());
    }
}

/// A script that the agent left in a page, a service worker or its cache could read the operator's keys, or use the open network.
async fn replace_touched_tabs(context: &Context) -> ToolResult<()> {
    let current = context.current();
    let mut addresses = Vec::new();
    let is_touched = |tab: &Tab| context.may_run_stored_script(tab) || tab.state().is_tainted;
    let close_all = async {
        // One may open another as it goes.
        while let Some(tab) = context.tabs().into_iter().find(|tab| is_touched(tab)) {
            if !tab.state().is_aside {
                addresses.push((tab.url(), current.as_ref().is_some_and(|current| current.id == tab.id)));
            }
            tab.close();
            tab.until(|state| state.life == Life::Closed).await;
        }
    };
    let late = |_| ToolError::failed("A tab in which the agent ran a script did not close. Try again.");
    timeout(CLOSE_TIMEOUT, close_all).await.map_err(late)?;
    let mut chosen = context.current();
    clear_stored_scripts(context).await?;
    for (url, was_current) in addresses {
        let tab = context.open_tab().await?;
        if url.starts_with("http") {
            tab.session.send("Page.navigate", json!({"url": url}));
        }
        chosen = Some(tab).filter(|_| was_current).or(chosen);
    }
    chosen.inspect(|tab| context.select(tab));
    Ok(())
}

async fn clear_stored_scripts(context: &Context) -> ToolResult<()> {
    if !context.has_run_evaluate() {
        return Ok(());
    }
    // Only a tab can name its context's storage, and every other may have been closed.
    let tab = context.open_tab_aside().await?;
    let cleared = timeout(CLOSE_TIMEOUT, context.clear_stored_scripts(&tab)).await;
    tab.close();
    let _ = timeout(CLOSE_TIMEOUT, tab.until(|state| state.life == Life::Closed)).await;
    if cleared != Ok(true) {
        return Err(ToolError::failed("The scripts that the agent may have stored could not be removed. Try again."));
    }
    Ok(())
}
