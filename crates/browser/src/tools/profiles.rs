//! `profile_list` and `profile_use`.

use guichet_core::{
    error::{ToolError, ToolResult},
    names::ProfileName,
    policy::grant::may_use_profile,
    spec::{Audience, ToolPolicy},
    tool::{
        builtin::{Builtin, given},
        call::{ApprovalPreview, Call, CallInspection},
        output::{Done, Reply},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::browser::Browser;

fn is_granted(call: &Call, name: &ProfileName) -> bool {
    may_use_profile(&call.conversation.project().settings, &call.conversation.key.agent, name)
}

/// Lists the browser profiles that this agent may use. A profile keeps its logins across restarts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ProfileList {}

#[derive(Serialize, JsonSchema)]
pub(super) struct ProfileSummaries {
    profiles: Vec<ProfileSummary>,
}

#[derive(Serialize, JsonSchema)]
struct ProfileSummary {
    name: String,
    /// Whether this conversation is on it.
    current: bool,
    /// Whether another holds it.
    busy: bool,
}

impl Reply for ProfileSummaries {
    fn text(&self) -> String {
        let lines = self.profiles.iter().map(|ProfileSummary { name, current, busy }| {
            if *current {
                format!("{name} (current)")
            } else if *busy {
                format!("{name} (in use elsewhere)")
            } else {
                name.clone()
            }
        });
        Self::lines_or(lines, "This agent has no profile yet.")
    }
}

impl Builtin<Browser> for ProfileList {
    const NAME: &str = "profile_list";
    const POLICY: ToolPolicy = ToolPolicy::READS.audience(Audience::NotThePublic).trusted();
    type Reply = ProfileSummaries;

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<ProfileSummaries> {
        let all = browser.profiles(&call.conversation);
        let current_name = browser.for_conversation(&call.conversation).profile();
        let listed = all.names().into_iter().filter(|name| is_granted(call, name)).map(|name| {
            let current = current_name.as_ref() == Some(&name);
            ProfileSummary { name: name.to_string(), current, busy: !current && all.is_in_use(&name) }
        });
        Ok(ProfileSummaries { profiles: listed.collect() })
    }
}

/// Moves this conversation to a browser profile, whose logins last across restarts, and closes the present tabs. A
/// new name makes a new profile.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ProfileUse {
    /// Without it, the conversation leaves its profile for a browser that keeps nothing.
    name: Option<String>,
}

impl ProfileUse {
    fn granted_name(&self, call: &Call) -> ToolResult<Option<ProfileName>> {
        let name =
            given(&self.name).map(str::parse).transpose().map_err(|error| ToolError::invalid(format!("{error}")))?;
        match name {
            Some(name) if !is_granted(call, &name) => {
                Err(ToolError::failed(format!("This agent is not granted a profile named {name}. Call profile_list.")))
            }
            name => Ok(name),
        }
    }
}

impl Builtin<Browser> for ProfileUse {
    const NAME: &str = "profile_use";
    const POLICY: ToolPolicy = ToolPolicy::ACTS.audience(Audience::NotThePublic).trusted().everyday();
    type Reply = Done;

    async fn inspect(&self, browser: &Browser, call: &Call) -> ToolResult<CallInspection> {
        let exists =
            self.granted_name(call)?.is_some_and(|name| browser.profiles(&call.conversation).names().contains(&name));
        if !exists {
            return Ok(CallInspection::default());
        }
        let warning = "The agent will be signed in wherever this profile is, on the allowed domains.";
        Ok(CallInspection { warning: Some(warning.to_owned()), ..CallInspection::default() })
    }

    async fn describe(&self, browser: &Browser, call: &Call) -> ToolResult<ApprovalPreview> {
        if let Some(name) = self.granted_name(call)? {
            browser.check_profile_free(&call.conversation, &name).await?;
        }
        Ok(ApprovalPreview::default())
    }

    async fn run(self, browser: &Browser, call: &Call) -> ToolResult<Done> {
        let name = self.granted_name(call)?;
        browser.switch_profile(&call.conversation, name.clone()).await?;
        Ok(Done::new(match name {
            Some(name) => format!("This conversation is on the profile {name}. Call navigate to open a page."),
            None => "This conversation is on no profile. Its logins end with it.".to_owned(),
        }))
    }
}
