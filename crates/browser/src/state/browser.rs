//! Gives each conversation a context at its first call, and takes it back when it is idle or over.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use guichet_core::{
    conversation::{Conversation, ConversationKey},
    error::{Blame, ToolError, ToolResult},
    names::ProfileName,
};
use guichet_net::{DeadEnd, Dialer, Egress, Proxy};
use guichet_os::open_files;
use guichet_store::workspace::Workspaces;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    profile::{Profile, ProfileError, ProfileKey, Profiles},
    state::{
        chromium::{
            Chromium,
            launch::{LaunchError, Options, WayOut},
        },
        context::{Context, Lasting, Share},
        conversation::{Lease, Seat},
    },
};

const MAX_CONTEXTS: usize = 100;
/// What a busy context takes in Chromium: its sockets to the proxy, and a buffer for each answer on its way.
const FILES_PER_CONTEXT: usize = 64;

pub struct Browser {
    options: Options,
    dialer: Dialer,
    workspaces: Workspaces,
    profile_key: ProfileKey,
    /// Those that conversations without a profile share.
    shared: tokio::sync::Mutex<Vec<Weak<Chromium>>>,
    seats: Arc<Mutex<HashMap<ConversationKey, Arc<Seat>>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Browser {
    pub fn new(options: Options, dialer: Dialer, workspaces: Workspaces, profile_key: ProfileKey) -> Self {
        let (shared, seats, tasks, closing) = Default::default();
        Self { options, dialer, workspaces, profile_key, shared, seats, tasks, closing }
    }

    /// Starts Chromium, and returns its name and version.
    pub async fn probe(&self) -> Result<String, LaunchError> {
        Ok(self.chromium().await?.version.clone())
    }

    /// Whether Chromium answers or, if none runs, whether there is one to start.
    pub async fn check(&self) -> ToolResult<()> {
        let first = self.shared.lock().await.iter().find_map(running);
        match first {
            Some(chromium) => chromium
                .session
                .call("Browser.getVersion", serde_json::json!({}))
                .await
                .map(drop)
                .map_err(|error| ToolError::from(error).blaming(Blame::Server)),
            None => crate::find_chromium(&self.options).map(drop).map_err(not_started),
        }
    }

    /// Returns once Chromium and its folder are gone.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// The conversation's context, if it has one.
    pub(crate) fn existing(&self, conversation: &Arc<Conversation>) -> Option<Lease> {
        self.seat(conversation).lease()
    }

    /// Why the conversation's last context went. It is told once.
    pub(crate) fn take_loss(&self, conversation: &Arc<Conversation>) -> Option<String> {
        self.seat(conversation).take_loss()
    }

    pub(crate) fn lasting(&self, conversation: &Arc<Conversation>) -> Arc<Lasting> {
        self.seat(conversation).lasting.clone()
    }

    pub(crate) fn profiles(&self, conversation: &Conversation) -> Profiles {
        Profiles::of(&self.options, &self.profile_key, &conversation.key.project)
    }

    pub(crate) fn profile_of(&self, conversation: &Arc<Conversation>) -> Option<ProfileName> {
        self.seat(conversation).profile()
    }

    pub(crate) async fn context(&self, conversation: &Arc<Conversation>) -> ToolResult<Lease> {
        let seat = self.seat(conversation);
        let _opening = seat.opening.lock().await;
        match seat.lease() {
            Some(lease) => Ok(lease),
            None => Ok(seat.install(self.open(&seat, seat.profile()).await?)),
        }
    }

    /// Moves the conversation to a profile, or to none. If that fails, it keeps what it had.
    pub(crate) async fn switch(
        &self,
        conversation: &Arc<Conversation>,
        profile: Option<ProfileName>,
    ) -> ToolResult<()> {
        let seat = self.seat(conversation);
        let _opening = seat.opening.lock().await;
        if seat.lease().is_none_or(|lease| lease.profile() != profile.as_ref()) {
            seat.install(self.open(&seat, profile).await?);
        }
        seat.take_loss();
        Ok(())
    }

    async fn open(&self, seat: &Seat, profile: Option<ProfileName>) -> ToolResult<Arc<Context>> {
        self.make_room()?;
        let egress = Arc::new(Egress::new(seat.network.clone(), self.dialer.clone()));
        let proxy = Proxy::start(egress.clone()).await;
        let proxy = proxy.map_err(|error| ToolError::failed(format!("The browser's proxy cannot start: {error}.")))?;
        let (chromium, share) = match profile {
            None => {
                let chromium = self.chromium().await.map_err(not_started)?;
                let share = Share::part_of(&chromium, proxy).await?;
                (chromium, share)
            }
            Some(name) => {
                let profile = self.take_profile(&seat.conversation, &name).await;
                let profile = profile.map_err(|error| profile_refusal(&name, &error))?;
                (self.start(Some(profile), WayOut::Through(proxy)).await.map_err(not_started)?, Share::Whole(name))
            }
        };
        Context::open(&self.options, self.workspaces.clone(), chromium, share, egress, seat.lasting.clone()).await
    }

    async fn take_profile(
        &self,
        conversation: &Conversation,
        name: &ProfileName,
    ) -> Result<Arc<Profile>, ProfileError> {
        // A holder that is known to be staying is not waited for.
        if self.is_held_by_a_conversation(conversation, name) {
            return Err(ProfileError::InUse);
        }
        self.profiles(conversation).take(name).await
    }

    /// Fails where a move to the profile would, for its being in use elsewhere.
    pub(crate) async fn check_profile_free(
        &self,
        conversation: &Arc<Conversation>,
        name: &ProfileName,
    ) -> ToolResult<()> {
        let is_own = self.existing(conversation).is_some_and(|context| context.profile() == Some(name));
        if is_own
            || !self.is_held_by_a_conversation(conversation, name)
                && self.profiles(conversation).is_freed_soon(name).await
        {
            return Ok(());
        }
        Err(profile_refusal(name, &ProfileError::InUse))
    }

    fn is_held_by_a_conversation(&self, conversation: &Conversation, name: &ProfileName) -> bool {
        let holds_it = |(key, seat): (&ConversationKey, &Arc<Seat>)| {
            key.project == conversation.key.project && seat.is_open() && seat.profile().as_ref() == Some(name)
        };
        self.seats.lock().iter().any(holds_it)
    }

    /// One that conversations without a profile share. Chromium has Guichet's limit on open files, and keeps all its
    /// sockets in one process, so under a low limit several are started.
    async fn chromium(&self) -> Result<Arc<Chromium>, LaunchError> {
        let mut shared = self.shared.lock().await;
        shared.retain(|chromium| running(chromium).is_some());
        // Each context holds one reference.
        let has_room = |chromium: &&Weak<Chromium>| chromium.strong_count() < open_files::limit() / FILES_PER_CONTEXT;
        if let Some(chromium) = shared.iter().filter(has_room).find_map(running) {
            return Ok(chromium);
        }
        let chromium = self.start(None, WayOut::Nowhere(DeadEnd::start(&self.dialer).await?)).await?;
        shared.push(Arc::downgrade(&chromium));
        Ok(chromium)
    }

    async fn start(&self, profile: Option<Arc<Profile>>, way_out: WayOut) -> Result<Arc<Chromium>, LaunchError> {
        Chromium::start(&self.options, profile, way_out, &self.tasks, self.closing.child_token()).await.map(Arc::new)
    }

    fn make_room(&self) -> ToolResult<()> {
        if self.seats.lock().values().filter(|seat| seat.is_open()).count() < MAX_CONTEXTS {
            Ok(())
        } else {
            Err(ToolError::failed(format!(
                "{MAX_CONTEXTS} conversations have a browser open, which is the limit. Try again when one has ended."
            )))
        }
    }

    pub(crate) fn seats(&self) -> Vec<Arc<Seat>> {
        self.seats.lock().values().cloned().collect()
    }

    pub(crate) fn seat(&self, conversation: &Arc<Conversation>) -> Arc<Seat> {
        let mut seats = self.seats.lock();
        if let Some(seat) = seats.get(&conversation.key).filter(|seat| Arc::ptr_eq(&seat.conversation, conversation)) {
            return seat.clone();
        }
        let seat = Arc::new(Seat::new(conversation.clone()));
        // A call that is late for an ended session must not displace the session that now has its name.
        if !conversation.ended.is_cancelled() {
            seats.insert(conversation.key.clone(), seat.clone());
            let seats = self.seats.clone();
            let seat = seat.clone();
            tokio::spawn(async move {
                let upkeep = async { tokio::join!(seat.close_when_idle(), seat.follow_domains()) };
                seat.conversation.ended.run_until_cancelled(upkeep).await;
                seats.lock().retain(|_, other| !Arc::ptr_eq(other, &seat));
            });
        }
        seat
    }
}

fn running(chromium: &Weak<Chromium>) -> Option<Arc<Chromium>> {
    chromium.upgrade().filter(|chromium| !chromium.ended.is_cancelled())
}

fn profile_refusal(name: &ProfileName, error: &ProfileError) -> ToolError {
    ToolError::failed(format!("{name}: {error} Call profile_use to choose again."))
}

fn not_started(error: LaunchError) -> ToolError {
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
    .blaming(Blame::Server)
}
