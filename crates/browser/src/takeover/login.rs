//! A window on a profile, in which the operator signs in by hand. No domain binds it, and no tool reaches it.

use std::time::Duration;

use guichet_core::names::{ProfileName, ProjectName};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use crate::{
    cdp::target::{CreateTarget, GetTargets, TargetFilter},
    launch::{BrowserOptions, LaunchError, NetworkRoute},
    profile::{ProfileError, ProfileKey, Profiles},
    state::chromium::Chromium,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct LoginWindow {
    chromium: Chromium,
    tasks: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(transparent)]
    Profile(#[from] ProfileError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("Chromium did not open a window.")]
    NoWindow,
}

impl LoginWindow {
    pub async fn open(
        options: &BrowserOptions,
        key: &ProfileKey,
        project: &ProjectName,
        profile: &ProfileName,
        url: &Url,
    ) -> Result<Self, LoginError> {
        let profile = Profiles::of(options, key, project).open(profile).await?;
        let tasks = TaskTracker::new();
        let chromium =
            Chromium::start(options, Some(profile), NetworkRoute::Direct, &tasks, CancellationToken::new()).await?;
        let command = CreateTarget { url: url.as_str(), new_window: Some(true), browser_context_id: None };
        chromium.session.call(command).await.map_err(|_| LoginError::NoWindow)?;
        Ok(Self { chromium, tasks })
    }

    /// Returns when the operator has closed its last tab.
    pub async fn until_closed(&self) {
        let list_tabs = || self.chromium.session.call(GetTargets { filter: Some(&[TargetFilter::Page]) });
        while list_tabs().await.is_ok_and(|tabs| !tabs.target_infos.is_empty()) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns once the logins are stored and the profile is free.
    pub async fn finish(self) {
        drop(self.chromium);
        self.tasks.close();
        self.tasks.wait().await;
    }
}
