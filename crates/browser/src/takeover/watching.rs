//! What the operator sees of the conversations' browsers.

use std::sync::Arc;

use futures::Stream;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::ToolResult,
    names::ProfileName,
};

use crate::state::{
    browser::Browser,
    context::{Context, no_such_tab},
    tab::{Tab, event::Event, screen::Screen, state::Life},
};

const MAX_NOTES: usize = 3;

/// One conversation's browser.
pub struct Window {
    pub conversation: ConversationKey,
    pub profile: Option<ProfileName>,
    pub is_taken_over: bool,
    /// What the agent asked the operator to do, if it did.
    pub reason: Option<String>,
    /// Oldest first.
    pub tabs: Vec<ShownTab>,
}

pub struct ShownTab {
    pub id: String,
    pub url: String,
    pub title: String,
    pub is_current: bool,
    /// Whether the agent may read it.
    pub is_listed: bool,
    /// Whether a takeover would replace it, since `evaluate` has run there.
    pub is_touched: bool,
    /// Why it shows no page, if it does not.
    pub fault: Option<String>,
    /// The kind, the message and the proposed answer of its open dialog.
    pub dialog: Option<[String; 3]>,
    /// What has happened on its page that the picture does not show.
    pub notes: Vec<String>,
}

impl Browser {
    /// In the order of their conversations' names.
    pub async fn windows(&self) -> Vec<Window> {
        let mut windows = Vec::new();
        for seat in self.seats() {
            let context = seat.context();
            let is_taken_over = *seat.is_taken_over.borrow();
            let tabs = match &context {
                Some(context) => tabs_of(context).await,
                None if is_taken_over => Vec::new(),
                None => continue,
            };
            windows.push(Window {
                conversation: seat.conversation.key.clone(),
                profile: seat.profile(),
                is_taken_over,
                reason: seat.takeover_reason.lock().clone().filter(|reason| is_taken_over && !reason.is_empty()),
                tabs,
            });
        }
        windows.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        windows
    }

    /// The conversations whose browser the operator has.
    pub fn taken_over(&self) -> Vec<ConversationKey> {
        let seats = self.seats().into_iter().filter(|seat| *seat.is_taken_over.borrow());
        seats.map(|seat| seat.conversation.key.clone()).collect()
    }

    pub fn screens(
        &self,
        conversation: &Arc<Conversation>,
        tab: &str,
    ) -> ToolResult<impl Stream<Item = Arc<Screen>> + use<>> {
        let tabs = self.seat(conversation).context().map(|context| context.tabs()).unwrap_or_default();
        tabs.into_iter().find(|open| open.id == tab).map(Tab::screens).ok_or_else(|| no_such_tab(tab))
    }
}

async fn tabs_of(context: &Context) -> Vec<ShownTab> {
    let mut titles = context.titles().await.unwrap_or_default();
    let policy = context.conversation.network();
    let current = context.current();
    let is_on_this_page = |event: &&Event| !matches!(event, Event::Navigated { .. });
    let shown = |tab: Arc<Tab>| {
        let url = tab.url();
        let state = tab.state();
        let load_error = state.load_error.clone().filter(|_| state.status.is_none());
        ShownTab {
            id: tab.id.clone(),
            url,
            title: titles.remove(&tab.target).unwrap_or_default(),
            is_current: current.as_ref().is_some_and(|current| current.id == tab.id),
            is_listed: state.check(&tab.target, &policy).is_ok(),
            is_touched: state.is_tainted,
            fault: if state.life == Life::Crashed { Some("it has crashed".to_owned()) } else { load_error },
            dialog: state.dialog.clone().map(|dialog| [dialog.kind, dialog.message, dialog.default_text]),
            notes: Vec::from_iter(
                state
                    .events
                    .iter()
                    .rev()
                    .take_while(is_on_this_page)
                    .filter_map(|event| note(context, event))
                    .take(MAX_NOTES),
            ),
        }
    };
    context.tabs().into_iter().map(shown).collect()
}

fn note(context: &Context, event: &Event) -> Option<String> {
    // What follows the first sentence is advice to the agent.
    let first_sentence = |reason: &str| reason.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned();
    Some(match event {
        Event::Download(download) => context.lasting.downloads.get(&download.id)?.to_string(),
        Event::Blocked { reason, .. } => format!("A page or a download was blocked. {}", first_sentence(reason)),
        Event::PartBlocked { reason } => format!("A part of the page was blocked. {}", first_sentence(reason)),
        Event::FileChooserOpened => "The page asked for a file, which cannot be chosen from here.".to_owned(),
        _ => return None,
    })
}
