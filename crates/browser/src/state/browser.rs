//! Gives each conversation a context at its first call, and takes it back when it is idle or over.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use futures::future::BoxFuture;
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{ErrorCause, ToolError, ToolResult},
    names::ProfileName,
};
use guichet_net::{Dialer, Egress, Proxy, RefusingProxy};
use guichet_os::open_files;
use guichet_store::workspace::Workspaces;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    chromium::Chromium,
    context::{Context, ContextKind},
    conversation::{ActiveContext, ConversationBrowser},
};
use crate::{
    cdp::browser::GetVersion,
    launch::{BrowserOptions, LaunchError, NetworkRoute, find_chromium},
    profile::{OpenProfile, ProfileError, ProfileKey, Profiles},
};

const MAX_CONTEXTS: usize = 100;
/// A busy context has this many files open in Chromium: its sockets to the proxy, and a buffer for each response.
const FILES_PER_CONTEXT: usize = 64;

/// The state of the whole `browser` server. The operator's side of it is in the `takeover` module.
pub struct Browser {
    options: BrowserOptions,
    pub(crate) dialer: Dialer,
    workspaces: Workspaces,
    profile_key: ProfileKey,
    /// Conversations without a profile share these.
    shared_chromiums: tokio::sync::Mutex<Vec<Weak<Chromium>>>,
    conversations: Arc<Mutex<HashMap<ConversationKey, Arc<ConversationBrowser>>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Browser {
    pub fn new(options: BrowserOptions, dialer: Dialer, workspaces: Workspaces, profile_key: ProfileKey) -> Self {
        Self {
            options,
            dialer,
            workspaces,
            profile_key,
            shared_chromiums: tokio::sync::Mutex::default(),
            conversations: Arc::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Starts Chromium, and returns its name and version.
    pub async fn probe(&self) -> Result<String, LaunchError> {
        Ok(self.shared_chromium().await?.version.clone())
    }

    /// Checks that Chromium answers or, if none runs, that there is one to start.
    pub async fn check(&self) -> ToolResult<()> {
        let running = self.shared_chromiums.lock().await.iter().find_map(upgrade_if_running);
        if let Some(chromium) = running {
            let version = chromium.session.call(GetVersion {}).await;
            version.map_err(|error| ToolError::from(error).caused_by(ErrorCause::Server))?;
        } else {
            find_chromium(&self.options).map_err(report_launch_error)?;
        }
        Ok(())
    }

    /// Returns once Chromium and its folder are gone.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub(crate) fn conversations(&self) -> Vec<Arc<ConversationBrowser>> {
        self.conversations.lock().values().cloned().collect()
    }

    pub(crate) fn for_conversation(&self, conversation: &Arc<Conversation>) -> Arc<ConversationBrowser> {
        let mut conversations = self.conversations.lock();
        if let Some(known) = conversations.get(&conversation.key)
            && Arc::ptr_eq(&known.conversation, conversation)
        {
            return known.clone();
        }
        let new = Arc::new(ConversationBrowser::new(conversation.clone()));
        // A call that is late for an ended session must not displace the session that now has its name.
        if !conversation.ended.is_cancelled() {
            conversations.insert(conversation.key.clone(), new.clone());
            let conversations = self.conversations.clone();
            let new = new.clone();
            guichet_core::spawn(async move {
                new.maintain_until_ended().await;
                conversations.lock().retain(|_, other| !Arc::ptr_eq(other, &new));
            });
        }
        new
    }

    pub(crate) fn existing_context(&self, conversation: &Arc<Conversation>) -> Option<ActiveContext> {
        self.for_conversation(conversation).use_context()
    }

    /// Returns the conversation's context, which is opened if it has none.
    pub(crate) async fn context(&self, conversation: &Arc<Conversation>) -> ToolResult<ActiveContext> {
        let owner = self.for_conversation(conversation);
        let _opening = owner.opening.lock().await;
        match owner.use_context() {
            Some(context) => Ok(context),
            None => Ok(owner.set_context(self.open_context(&owner, owner.profile()).await?)),
        }
    }

    pub(crate) fn profiles(&self, conversation: &Conversation) -> Profiles {
        Profiles::of(&self.options, &self.profile_key, &conversation.key.project)
    }

    /// Moves the conversation to a profile, or to none. If that fails, it keeps what it had.
    pub(crate) async fn switch_profile(
        &self,
        conversation: &Arc<Conversation>,
        profile: Option<ProfileName>,
    ) -> ToolResult<()> {
        let owner = self.for_conversation(conversation);
        let _opening = owner.opening.lock().await;
        if owner.use_context().is_none_or(|context| context.profile() != profile.as_ref()) {
            owner.set_context(self.open_context(&owner, profile).await?);
        }
        owner.take_close_reason();
        Ok(())
    }

    /// Fails if a move to the profile would, because it is in use elsewhere.
    pub(crate) async fn check_profile_free(
        &self,
        conversation: &Arc<Conversation>,
        name: &ProfileName,
    ) -> ToolResult<()> {
        let has_it = self.existing_context(conversation).is_some_and(|context| context.profile() == Some(name));
        if has_it || self.conversations().iter().any(|other| other.yields_profile_to(conversation, name)) {
            return Ok(());
        }
        if self.is_held_by_a_conversation(conversation, name)
            || !self.profiles(conversation).wait_until_free(name).await
        {
            return Err(profile_error(name, &ProfileError::InUse));
        }
        Ok(())
    }

    fn open_context<'a>(
        &'a self,
        owner: &'a ConversationBrowser,
        profile: Option<ProfileName>,
    ) -> BoxFuture<'a, ToolResult<Arc<Context>>> {
        Box::pin(async move {
            self.check_context_limit()?;
            let egress = Arc::new(Egress::new(owner.network.clone(), self.dialer.clone()));
            let proxy = Proxy::start(egress.clone()).await;
            let proxy =
                proxy.map_err(|error| ToolError::failed(format!("The browser's proxy cannot start: {error}.")))?;
            let (chromium, kind) = match profile {
                None => {
                    let chromium = self.shared_chromium().await.map_err(report_launch_error)?;
                    let kind = ContextKind::create_isolated(&chromium, proxy).await?;
                    (chromium, kind)
                }
                Some(name) => {
                    let profile = self.open_profile(&owner.conversation, &name).await;
                    let profile = profile.map_err(|error| profile_error(&name, &error))?;
                    let chromium = self.start_chromium(Some(profile), NetworkRoute::Proxy(proxy)).await;
                    (chromium.map_err(report_launch_error)?, ContextKind::Profile(name))
                }
            };
            Context::open(&self.options, self.workspaces.clone(), chromium, kind, egress, owner.records.clone()).await
        })
    }

    async fn open_profile(
        &self,
        conversation: &Conversation,
        name: &ProfileName,
    ) -> Result<Arc<OpenProfile>, ProfileError> {
        for other in self.conversations().iter().filter(|other| other.yields_profile_to(conversation, name)) {
            other.give_up_profile();
        }
        // A holder that is known to be staying is not waited for.
        if self.is_held_by_a_conversation(conversation, name) {
            return Err(ProfileError::InUse);
        }
        self.profiles(conversation).open(name).await
    }

    fn is_held_by_a_conversation(&self, conversation: &Conversation, name: &ProfileName) -> bool {
        self.conversations.lock().iter().any(|(key, other)| {
            key.project == conversation.key.project && other.has_context() && other.profile().as_ref() == Some(name)
        })
    }

    /// Returns a Chromium for a conversation without a profile. Chromium has Guichet's limit on open files, and keeps
    /// all its sockets in one process, so under a low limit several are started.
    async fn shared_chromium(&self) -> Result<Arc<Chromium>, LaunchError> {
        let mut shared = self.shared_chromiums.lock().await;
        shared.retain(|chromium| upgrade_if_running(chromium).is_some());
        // Each context holds one reference.
        let has_room = |chromium: &&Weak<Chromium>| chromium.strong_count() < open_files::limit() / FILES_PER_CONTEXT;
        if let Some(chromium) = shared.iter().filter(has_room).find_map(upgrade_if_running) {
            return Ok(chromium);
        }
        let chromium =
            self.start_chromium(None, NetworkRoute::DeadEnd(RefusingProxy::start(&self.dialer).await?)).await?;
        shared.push(Arc::downgrade(&chromium));
        Ok(chromium)
    }

    async fn start_chromium(
        &self,
        profile: Option<Arc<OpenProfile>>,
        route: NetworkRoute,
    ) -> Result<Arc<Chromium>, LaunchError> {
        Chromium::start(&self.options, profile, route, &self.tasks, self.closing.child_token()).await.map(Arc::new)
    }

    fn check_context_limit(&self) -> ToolResult<()> {
        if self.conversations.lock().values().filter(|other| other.has_context()).count() >= MAX_CONTEXTS {
            return Err(ToolError::failed(format!(
                "{MAX_CONTEXTS} conversations have a browser open, which is the limit. Try again when one has ended."
            )));
        }
        Ok(())
    }
}

fn upgrade_if_running(chromium: &Weak<Chromium>) -> Option<Arc<Chromium>> {
    chromium.upgrade().filter(|chromium| !chromium.ended.is_cancelled())
}

fn profile_error(name: &ProfileName, error: &ProfileError) -> ToolError {
    ToolError::failed(format!("{name}: {error} Call profile_use to choose again."))
}

/// Logs the cause for the operator, and returns what a model is told.
fn report_launch_error(error: LaunchError) -> ToolError {
    tracing::error!("{error}");
    ToolError::failed(match error {
        LaunchError::NotFound | LaunchError::NotAProgram(_) => {
            "Chromium was not found on the machine where Guichet runs. Ask the user to install it."
        }
        LaunchError::TooOld { .. } => {
            "The Chromium on this machine is too old for Guichet. Ask the user to upgrade it."
        }
        LaunchError::Io(_) | LaunchError::Failed { .. } => {
            "Chromium did not start. Tell the user: the cause is in Guichet's log."
        }
    })
    .caused_by(ErrorCause::Server)
}
