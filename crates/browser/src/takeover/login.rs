//! A window on a profile, in which the operator signs in by hand. No domain binds it, and no tool reaches it.

use std::time::Duration;

use guichet_core::names::{ProfileName, ProjectName};
use serde_json::json;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use crate::{
    profile::{ProfileError, ProfileKey, Profiles},
    state::chromium::{
        Chromium,
        launch::{LaunchError, Options, WayOut},
    },
};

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
        options: &Options,
        key: &ProfileKey,
        project: &ProjectName,
        profile: &ProfileName,
        url: &Url,
    ) -> Result<Self, LoginError> {
        let profile = Profiles::of(options, key, project).take(profile).await?;
        let tasks = TaskTracker::new();
        let chromium =
            Chromium::start(options, Some(profile), WayOut::Direct, &tasks, CancellationToken::new()).await?;
        let opened = chromium.session.call("Target.createTarget", json!({"url": url, "newWindow": true})).await;
        opened.map(|_| Self { chromium, tasks }).map_err(|_| LoginError::NoWindow)
    }

    /// Returns when the operator has closed its last tab.
    pub async fn closed(&self) {
        let pages = || self.chromium.session.call("Target.getTargets", json!({"filter": [{"type": "page"}]}));
        while pages().await.is_ok_and(|reply| reply["targetInfos"][0].is_object()) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Returns once the logins are stored and the profile is free.
    pub async fn finish(self) {
        drop(self.chromium);
        self.tasks.close();
        self.tasks.wait().await;
    }
}
