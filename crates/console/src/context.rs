//! What a handler is given of one request: the project that it is about, its query and its form.

use std::{collections::HashMap, fmt::Display, str::FromStr, sync::Arc};

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use futures::{Stream, StreamExt};
use guichet_admin::{HomeAdmin, ProjectAdmin, RuntimeAdmin, servers::UpstreamAdmin, sessions};
use guichet_core::{conversation::ConversationKey, names::AgentName, settings::project::Project, spec::ToolSpec};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded;

use crate::{
    href::Href,
    reply::{ActionReply, ConsoleError, ConsoleResult},
    state::{ConsoleState, sessions::Session},
};

pub(crate) struct PageContext {
    pub(crate) console: Arc<ConsoleState>,
    /// This is the project that the query names, or else the first, as it stood when the request came.
    pub(crate) project: Arc<Project>,
    project_admin: ProjectAdmin,
    query: HashMap<String, String>,
    session: Session,
}

impl FromRequestParts<Arc<ConsoleState>> for PageContext {
    type Rejection = ConsoleError;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<ConsoleState>) -> ConsoleResult<Self> {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query: HashMap<_, _> = query.into_owned().filter(|(_, value)| !value.is_empty()).collect();
        let is_meant = |project: &Arc<Project>| query.get("project").is_none_or(|name| name == project.name.as_str());
        let project = console.admin.projects().into_iter().find(is_meant);
        let project = project.ok_or_else(|| ConsoleError::not_found("That project is not served."))?;
        let session = parts.extensions.get().cloned();
        let session = session.ok_or_else(|| ConsoleError::bad_request("This route has no session."))?;
        let project_admin = console.admin.project_admin(&project);
        Ok(Self { console: console.clone(), project, project_admin, query, session })
    }
}

impl PageContext {
    pub(crate) fn runtime_admin(&self) -> &RuntimeAdmin {
        &self.console.admin
    }

    pub(crate) fn home_admin(&self) -> &HomeAdmin {
        self.console.admin.home_admin()
    }

    pub(crate) fn project_admin(&self) -> &ProjectAdmin {
        &self.project_admin
    }

    /// This works on the project as it is in force now, so it knows of an edit that this request has made.
    pub(crate) fn upstream_admin(&self) -> UpstreamAdmin {
        let project = self.runtime_admin().project(&self.project.name).unwrap_or_else(|| self.project.clone());
        UpstreamAdmin::of_running_server(self.runtime_admin(), project)
    }

    /// Puts a change in force before the operator is told that it is made.
    pub(crate) async fn reload_and_say(&self, message: impl AsRef<str>) -> ActionReply {
        self.runtime_admin().reload().await;
        ActionReply::message(message)
    }

    /// Says what is wrong with the project's files, so that an earlier state of them is still in force.
    pub(crate) fn problems(&self) -> Vec<String> {
        let served = self.runtime_admin().served_projects().into_iter().find(|served| served.name == self.project.name);
        served.map(|served| served.problems).unwrap_or_default()
    }

    /// Returns every tool of the project, whether or not any agent is granted it.
    pub(crate) fn tools(&self) -> Vec<ToolSpec> {
        self.runtime_admin().tools(&self.project.name)
    }

    /// Whether a request without a token is this project's `local`.
    pub(crate) fn serves_local_agent(&self) -> bool {
        self.runtime_admin().local_project().as_ref() == Some(&self.project.name)
    }

    /// Returns the declared agents, or `local` if the project has that without declaring any.
    pub(crate) fn agent_names(&self) -> Vec<AgentName> {
        let declared = &self.project.settings.agents;
        if declared.is_empty() && (self.serves_local_agent() || self.project.is_guest) {
            return vec![AgentName::local()];
        }
        declared.keys().cloned().collect()
    }

    /// Returns the project's open sessions, in order.
    pub(crate) fn open_sessions(&self) -> Vec<ConversationKey> {
        let mut open = sessions::list(self.runtime_admin());
        open.retain(|key| key.project == self.project.name);
        open
    }

    /// Reads a parameter of the query. An empty one counts as absent.
    pub(crate) fn param(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub(crate) fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> ConsoleResult<Option<T>> {
        let parsed = self.param(name).map(str::parse).transpose();
        parsed.map_err(|error| ConsoleError::bad_request(format!("{name}: {error}")))
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> ConsoleResult<T> {
        self.optional(name)?.ok_or_else(|| ConsoleError::bad_request(format!("The address names no {name}.")))
    }

    /// Reads which conversation the query is about. Its session may have ended.
    pub(crate) fn conversation_key(&self) -> ConsoleResult<ConversationKey> {
        Ok(ConversationKey {
            project: self.project.name.clone(),
            user: self.optional("user")?,
            agent: self.required("agent")?,
            id: self.required("conversation")?,
        })
    }

    /// Links to a page or an action of the same project.
    pub(crate) fn href(&self, path: &'static str) -> Href {
        Href::new(path).with_optional("project", self.param("project"))
    }

    /// Links as [`Self::href`] does, and keeps this request's values of the parameters in `names`.
    pub(crate) fn href_keeping(&self, path: &'static str, names: &[&'static str]) -> Href {
        names.iter().fold(self.href(path), |href, name| href.with_optional(name, self.param(name)))
    }

    /// Ends `stream` when the operator signs out or the server stops.
    pub(crate) fn while_signed_in<S: Stream>(&self, stream: S) -> impl Stream<Item = S::Item> + use<S> {
        stream.take_until(self.session.clone().ended()).take_until(self.console.closing.clone().cancelled_owned())
    }
}

/// Extracts what the operator filled in. The script sends a form as JSON.
pub(crate) struct JsonForm<T>(pub(crate) T);

impl<T: DeserializeOwned, State: Sync + Send> FromRequest<State> for JsonForm<T> {
    type Rejection = ConsoleError;

    async fn from_request(request: Request, state: &State) -> ConsoleResult<Self> {
        let body = Json::<Value>::from_request(request, state).await;
        let Json(fields) = body.map_err(|rejection| ConsoleError::new(rejection.status(), rejection.body_text()))?;
        Ok(Self(serde_json::from_value(fields)?))
    }
}
