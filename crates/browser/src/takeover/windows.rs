//! What the operator sees of the conversations' browsers.

use std::collections::HashMap;

use guichet_core::{conversation::ConversationKey, names::ProfileName};

use super::page_controls::{PageFocus, describe_focus};
use crate::state::{
    context::Context,
    conversation::ConversationBrowser,
    tab::{Tab, event::TabEvent, state::Lifecycle},
};

const MAX_NOTES: usize = 3;

/// One conversation's browser.
pub struct BrowserView {
    pub conversation: ConversationKey,
    pub profile: Option<ProfileName>,
    pub is_taken_over: bool,
    /// Says what the agent asked the operator to do, if it did.
    pub reason: Option<String>,
    /// The oldest tab comes first.
    pub tabs: Vec<TabView>,
    /// This is of the current tab, and is empty unless the operator has taken over.
    pub focus: PageFocus,
}

pub struct TabView {
    pub id: String,
    pub url: String,
    pub title: String,
    pub is_current: bool,
    /// Whether the agent may read it.
    pub is_listed: bool,
    /// Whether a takeover would replace it, since `evaluate` has run there.
    pub is_tainted: bool,
    /// Says why it shows no page, if it does not.
    pub fault: Option<String>,
    /// The kind, the message and the proposed answer of its open dialog.
    pub dialog: Option<[String; 3]>,
    /// These tell what has happened on its page that the picture does not show.
    pub notes: Vec<String>,
    /// If the page asks for a file, this says whether it takes several.
    pub file_chooser: Option<bool>,
}

impl BrowserView {
    /// Returns `None` for a conversation that has no browser to show.
    pub(super) async fn describe(owner: &ConversationBrowser) -> Option<Self> {
        let context = owner.peek_context();
        let is_taken_over = owner.is_taken_over();
        let tabs = match &context {
            Some(context) => describe_tabs(context).await,
            None if is_taken_over => Vec::new(),
            None => return None,
        };
        let focus = match context.and_then(|context| context.current_tab()) {
            Some(tab) if is_taken_over => describe_focus(&tab).await,
            _ => PageFocus::default(),
        };
        let reason = if is_taken_over { owner.takeover.reason.lock().clone() } else { None };
        Some(Self {
            conversation: owner.conversation.key.clone(),
            profile: owner.profile(),
            is_taken_over,
            reason: reason.filter(|reason| !reason.is_empty()),
            tabs,
            focus,
        })
    }
}

async fn describe_tabs(context: &Context) -> Vec<TabView> {
    // The tabs are worth showing even if Chromium does not give their titles.
    let titles = context.titles().await.unwrap_or_default();
    let current_id = context.current_tab().map(|tab| tab.id.clone());
    context.tabs().iter().map(|tab| describe_tab(context, tab, &titles, current_id.as_ref())).collect()
}

fn describe_tab(
    context: &Context,
    tab: &Tab,
    titles: &HashMap<String, String>,
    current_id: Option<&String>,
) -> TabView {
    let policy = context.conversation.network();
    let url = tab.url();
    let state = tab.state();
    let fault = if state.lifecycle == Lifecycle::Crashed { Some("it has crashed") } else { state.load_failure() };
    let events_of_this_page =
        state.events.iter().rev().take_while(|event| !matches!(event, TabEvent::Navigated { .. }));
    TabView {
        id: tab.id.clone(),
        url,
        title: titles.get(&tab.target_id).cloned().unwrap_or_default(),
        is_current: current_id == Some(&tab.id),
        is_listed: state.check_allowed(&tab.target_id, &policy).is_ok(),
        is_tainted: state.is_tainted,
        fault: fault.map(str::to_owned),
        dialog: state.dialog.clone().map(|dialog| [dialog.kind, dialog.message, dialog.default_text]),
        file_chooser: state.file_chooser.as_ref().map(|chooser| chooser.takes_several),
        notes: events_of_this_page.filter_map(|event| note_for_operator(context, event)).take(MAX_NOTES).collect(),
    }
}

fn note_for_operator(context: &Context, event: &TabEvent) -> Option<String> {
    // What follows the first sentence is advice to the agent.
    let first_sentence = |reason: &str| reason.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned();
    Some(match event {
        TabEvent::Download(download) => context.records.downloads.get(&download.id)?.to_string(),
        TabEvent::Blocked { reason, .. } => format!("A page or a download was blocked. {}", first_sentence(reason)),
        TabEvent::PartBlocked { reason } => format!("A part of the page was blocked. {}", first_sentence(reason)),
        _ => return None,
    })
}
