//! Lets the operator watch a session's browser, take it over, and sign in to a site by hand.

use std::sync::Arc;

use anyhow::Context;
use futures::Stream;
use guichet_browser::{BrowserOptions, ProfileKey};
pub use guichet_browser::{BrowserView, LoginWindow, OperatorInput, Screen, TabView, warning_about_open_profiles};
use guichet_config::Home;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    names::{ProfileName, ProjectName, REQUEST_TAKEOVER},
};
use guichet_gate::approval::{ApprovalAnswer, ApprovalRequest, ApprovalScope};
use guichet_runtime::{providers::browser_options, storage::open_store};
use guichet_store::random;
use serde_json::{Value, json};
use url::Url;

use crate::{approvals, handles::RuntimeAdmin, sessions};

/// Describes the browser of each of the project's sessions.
pub async fn windows(admin: &RuntimeAdmin, project: &ProjectName) -> Vec<BrowserView> {
    let mut windows = admin.runtime().browser().windows().await;
    windows.retain(|window| window.conversation.project == *project);
    windows
}

/// Returns the sessions whose browser the operator has.
pub fn taken_over(admin: &RuntimeAdmin) -> Vec<ConversationKey> {
    admin.runtime().browser().taken_over()
}

/// Streams the pictures of one tab as it changes.
pub fn watch_tab(
    admin: &RuntimeAdmin,
    key: &ConversationKey,
    tab: &str,
) -> anyhow::Result<impl Stream<Item = Arc<Screen>> + use<>> {
    Ok(admin.runtime().browser().screens(&sessions::find(admin, key)?, tab)?)
}

/// Returns the conversation's `request_takeover`, if one has no answer yet.
pub fn takeover_request(admin: &RuntimeAdmin, key: &ConversationKey) -> Option<ApprovalRequest> {
    let mut requests = approvals::list(admin).into_iter();
    requests.find(|request| request.tool == REQUEST_TAKEOVER && request.conversation_key() == *key)
}

/// If the agent has asked for a takeover, this is the answer to that request.
pub async fn take_over(admin: &RuntimeAdmin, key: &ConversationKey) -> anyhow::Result<()> {
    let Some(request) = takeover_request(admin, key) else {
        return take_over_conversation(admin, &sessions::find(admin, key)?, "").await;
    };
    let request = approvals::answer(admin, &request.id, ApprovalAnswer::Allow(ApprovalScope::Once)).await?;
    take_over_if_answered_late(admin, &request).await
}

/// Takes over for a `request_takeover` that was allowed after its agent had stopped waiting. The operator is here now,
/// and would not be at the agent's retry.
pub async fn take_over_if_answered_late(admin: &RuntimeAdmin, request: &ApprovalRequest) -> anyhow::Result<()> {
    let Some(conversation) = admin.gate().approvals.spend_late_answer(&request.id) else { return Ok(()) };
    let reason = request.arguments.get("reason").and_then(Value::as_str).unwrap_or_default();
    take_over_conversation(admin, &conversation, reason).await
}

async fn take_over_conversation(
    admin: &RuntimeAdmin,
    conversation: &Arc<Conversation>,
    reason: &str,
) -> anyhow::Result<()> {
    let key = &conversation.key;
    let arguments = json!({"agent": key.agent, "conversation": key.id});
    let take_over = admin.runtime().browser().take_over(conversation, reason);
    admin.audit_in(&key.project).record("browser_take_over", arguments, take_over).await
}

pub async fn hand_back(admin: &RuntimeAdmin, key: &ConversationKey) -> anyhow::Result<()> {
    let conversation = sessions::find(admin, key)?;
    let arguments = json!({"agent": key.agent, "conversation": key.id});
    let hand_back = || admin.runtime().browser().hand_back(&conversation);
    admin.audit_in(&key.project).record_infallible("browser_hand_back", arguments, hand_back).await
}

/// Sends the operator's keys and clicks to `tab`, or to the current one. They may hold passwords, so they are not
/// audited. The takeover that they need is.
pub async fn send_input(
    admin: &RuntimeAdmin,
    key: &ConversationKey,
    tab: Option<&str>,
    inputs: Vec<OperatorInput>,
) -> anyhow::Result<()> {
    let conversation = sessions::find(admin, key)?;
    for input in inputs {
        admin.runtime().browser().send_input(&conversation, tab, input).await?;
    }
    Ok(())
}

/// Gives the text that a page has copied. Like the operator's keys, this needs a takeover and is not audited.
pub async fn read_clipboard(admin: &RuntimeAdmin, key: &ConversationKey) -> anyhow::Result<String> {
    Ok(admin.runtime().browser().read_clipboard(&sessions::find(admin, key)?).await?)
}

/// Opens `url` on a profile, in a window on the operator's display. No server needs to be running.
pub async fn open_login_window(
    home: &Home,
    project: &ProjectName,
    profile: &ProfileName,
    url: &Url,
) -> anyhow::Result<LoginWindow> {
    let key = ProfileKey::new(&open_store(home).await?.key);
    let options = BrowserOptions { is_headed: true, ..browser_options(home) };
    Ok(LoginWindow::open(&options, &key, project, profile, url).await?)
}

/// A session of the operator's own on a profile, in which to sign in through the console where there is no display.
pub struct ConsoleLogin {
    admin: RuntimeAdmin,
    conversation: Arc<Conversation>,
    profile: ProfileName,
}

impl ConsoleLogin {
    pub async fn begin(
        admin: &RuntimeAdmin,
        project: &ProjectName,
        profile: ProfileName,
        url: &Url,
    ) -> anyhow::Result<Self> {
        let operator = admin.gate().identify_operator(project).context("That project is not served.")?;
        let conversation = admin.gate().open_conversation(&operator, format!("login-{}", random::name::<6>()).parse()?);
        let browser = admin.runtime().browser();
        let open_page = async {
            browser.take_over_profile(&conversation, profile.clone()).await?;
            browser.send_input(&conversation, None, OperatorInput::Go { url: url.to_string() }).await
        };
        let arguments = json!({"profile": profile, "site": url.origin().ascii_serialization()});
        if let Err(error) = admin.audit_in(project).record("profile_login", arguments, open_page).await {
            admin.gate().end_conversation(&conversation.key);
            return Err(error);
        }
        Ok(Self { admin: admin.clone(), conversation, profile })
    }

    pub fn conversation(&self) -> &ConversationKey {
        &self.conversation.key
    }

    /// Returns when the operator chooses Done.
    pub async fn done(&self) {
        self.admin.runtime().browser().until_handed_back(&self.conversation).await;
    }

    /// Ends the session, and returns once the profile is saved.
    pub async fn finish(self) {
        self.admin.gate().end_conversation(&self.conversation.key);
        self.admin.runtime().browser().until_profile_saved(&self.conversation, &self.profile).await;
    }
}
