//! The operator's side of the browser: they watch a conversation's tabs, take them over, browse anywhere with them, and
//! hand them back. They can also sign in to a profile in a window of its own.

mod clipboard;
pub(crate) mod input;
pub(crate) mod login;
pub(crate) mod page_controls;
mod passwords;
mod tainted_tabs;
pub(crate) mod windows;

use std::sync::Arc;

use futures::Stream;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolResult,
    names::ProfileName,
};

use self::{input::OperatorInput, windows::BrowserView};
use crate::state::{
    browser::Browser,
    errors::no_such_tab,
    tab::{
        privacy,
        screencast::{self, Screen},
    },
};

impl Browser {
    /// Lists the conversations' browsers, in the order of their names.
    pub async fn windows(&self) -> Vec<BrowserView> {
        let mut windows = Vec::new();
        for owner in self.conversations() {
            windows.extend(BrowserView::describe(&owner).await);
        }
        windows.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        windows
    }

    /// Lists the conversations whose browser the operator has.
    pub fn taken_over(&self) -> Vec<ConversationKey> {
        let owners = self.conversations().into_iter().filter(|owner| owner.is_taken_over());
        owners.map(|owner| owner.conversation.key.clone()).collect()
    }

    /// Returns pictures of a tab as it changes.
    pub fn screens(
        &self,
        conversation: &Arc<Conversation>,
        tab: &str,
    ) -> ToolResult<impl Stream<Item = Arc<Screen>> + use<>> {
        let context = self.for_conversation(conversation).peek_context();
        context.and_then(|context| context.find_tab(Some(tab))).map(screencast::start).ok_or_else(|| no_such_tab(tab))
    }

    /// Stops the agent's calls, and refuses more until [`Self::hand_back`]. `reason` is the agent's, if it asked.
    pub async fn take_over(&self, conversation: &Arc<Conversation>, reason: &str) -> ToolResult<()> {
        let owner = self.for_conversation(conversation);
        *owner.takeover.reason.lock() = Some(reason.to_owned());
        owner.takeover.is_active.update(|is_active| *is_active = true);
        let _no_call_is_running = owner.takeover.running_calls.write().await;
        if let Err(error) = self.prepare_for_operator(conversation).await {
            self.hand_back(conversation);
            return Err(error);
        }
        // The browser may have been handed back meanwhile. The lock keeps that from happening between these two lines.
        let is_active = owner.takeover.is_active.get();
        owner.network.set_operator_driving(*is_active);
        Ok(())
    }

    async fn prepare_for_operator(&self, conversation: &Arc<Conversation>) -> ToolResult<()> {
        let context = self.context(conversation).await?;
        tainted_tabs::replace_all(&context).await?;
        context.clear_events();
        for tab in context.tabs() {
            tab.update(|state| state.file_chooser = None);
        }
        context.find_or_open_tab(None).await?;
        Ok(())
    }

    /// Takes over a conversation of the operator's own, on `profile`.
    pub async fn take_over_profile(&self, conversation: &Arc<Conversation>, profile: ProfileName) -> ToolResult<()> {
        self.switch_profile(conversation, Some(profile)).await?;
        self.take_over(conversation, "").await
    }

    /// Gives the operator's input to a tab or, without one, to the current tab.
    pub async fn send_input(
        &self,
        conversation: &Arc<Conversation>,
        tab: Option<&str>,
        input: OperatorInput,
    ) -> ToolResult<()> {
        input::send_operator_input(self, conversation, tab, input).await
    }

    pub async fn read_clipboard(&self, conversation: &Arc<Conversation>) -> ToolResult<String> {
        input::check_operator_driving(&self.for_conversation(conversation))?;
        clipboard::read_text(&*self.context(conversation).await?).await
    }

    pub fn hand_back(&self, conversation: &Arc<Conversation>) {
        let owner = self.for_conversation(conversation);
        passwords::finish_password(&owner);
        owner.network.set_operator_driving(false);
        if let Some(context) = owner.use_context() {
            // The operator may have signed in on any of these sites.
            for site in context.tabs().iter().filter_map(|tab| tab.destination()) {
                conversation.note_private_site(&site);
            }
            context.enforce_domains();
            for tab in context.tabs() {
                tab.update(|state| privacy::dismiss_hidden_dialog(&tab, state));
            }
            context.clear_events();
        }
        owner.takeover.is_active.update(|is_active| *is_active = false);
    }

    /// Returns once the operator does not have the browser.
    pub async fn until_handed_back(&self, conversation: &Arc<Conversation>) {
        let is_active = self.for_conversation(conversation).takeover.is_active.clone();
        conversation.ended.run_until_cancelled(is_active.until(|is_active| !is_active)).await;
    }

    /// Returns once the logins are stored and the profile is free. The conversation must have ended.
    pub async fn until_profile_saved(&self, conversation: &Conversation, profile: &ProfileName) {
        if !self.profiles(conversation).wait_until_free(profile).await {
            tracing::debug!(%profile, "A profile is still in use after its conversation has ended.");
        }
    }

    /// Ends the connections and the pages that the session no longer allows.
    pub fn enforce_domains(&self, conversation: &Arc<Conversation>) {
        if let Some(context) = self.for_conversation(conversation).peek_context() {
            context.enforce_domains();
        }
    }
}
