//! One request of the operator's: the project that it is about, its query and its fields.

use std::{collections::HashMap, fmt, ops::Deref, str::FromStr, sync::Arc};

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use futures::{Stream, StreamExt};
use guichet_core::{
    conversation::{Conversation, ConversationKey},
    settings::project::Project,
    spec::ToolSpec,
};
use guichet_operator::{Operator, Running, files::Folder};
use guichet_store::Store;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded;

use crate::{
    Console,
    reply::{Done, Fault, Outcome},
    sessions::Session,
};

pub(crate) struct Visit {
    pub(crate) console: Arc<Console>,
    pub(crate) project: Arc<Project>,
    query: HashMap<String, String>,
    session: Session,
}

impl FromRequestParts<Arc<Console>> for Visit {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Outcome<Self> {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query: HashMap<_, _> = query.into_owned().filter(|(_, value)| !value.is_empty()).collect();
        let mut projects = console.running.projects.receivers().into_iter().map(|project| project.borrow().clone());
        let project = projects.find(|project| query.get("project").is_none_or(|name| name == project.name.as_str()));
        let project = project.ok_or_else(|| Fault::not_found("That project is not served."))?;
        let session = parts.extensions.get().cloned().ok_or_else(|| Fault::bad("This route has no session."))?;
        Ok(Self { console: console.clone(), project, query, session })
    }
}

impl Deref for Visit {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.console.running
    }
}

impl Visit {
    pub(crate) fn store(&self) -> &Store {
        &self.parts.store
    }

    pub(crate) fn operator(&self) -> Operator {
        let folder = Folder { path: self.project.folder.clone() };
        let operator_audit = self.console.operator_audit();
        Operator { home: self.home.clone(), folder, operator_audit: operator_audit.of(self.project.name.clone()) }
    }

    /// Audits a change that only the console makes.
    pub(crate) async fn record<T, Error: Into<anyhow::Error>>(
        &self,
        name: &str,
        arguments: Value,
        deed: impl Future<Output = Result<T, Error>>,
    ) -> anyhow::Result<T> {
        self.operator().operator_audit.record(name, arguments, deed).await
    }

    /// Makes a change hold before it is said to be done.
    pub(crate) async fn applied(&self, said: impl AsRef<str>) -> Outcome<Done> {
        self.apply().await;
        Ok(Done::saying(said))
    }

    /// Every tool of the project, granted or not.
    pub(crate) fn tools(&self) -> Vec<ToolSpec> {
        self.gate.invoker().tools(&self.project.name).iter().map(|tool| tool.spec().clone()).collect()
    }

    pub(crate) fn asked(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub(crate) fn optional<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Outcome<Option<T>> {
        self.asked(name).map(str::parse).transpose().map_err(|error| Fault::bad(format!("{name}: {error}")))
    }

    pub(crate) fn needed<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Outcome<T> {
        self.optional(name)?.ok_or_else(|| Fault::bad(format!("The address names no {name}.")))
    }

    /// The conversation that the address is about, which may have ended.
    pub(crate) fn key(&self) -> Outcome<ConversationKey> {
        let project = self.project.name.clone();
        let user = self.optional("user")?;
        Ok(ConversationKey { project, agent: self.needed("agent")?, user, id: self.needed("conversation")? })
    }

    pub(crate) fn conversation(&self) -> Outcome<Arc<Conversation>> {
        let key = self.key()?;
        let found = self.gate.conversations().into_iter().find(|conversation| conversation.key == key);
        found.ok_or_else(|| Fault::not_found("That session has ended."))
    }

    /// The project's open sessions, in order.
    pub(crate) fn conversations(&self) -> Vec<Arc<Conversation>> {
        let mut all = self.gate.conversations();
        all.retain(|conversation| conversation.key.project == self.project.name);
        all.sort_by(|a, b| a.key.cmp(&b.key));
        all
    }

    /// A page or an action of the same project.
    pub(crate) fn at(&self, path: &'static str) -> Address {
        Address::new(path).with("project", self.asked("project"))
    }

    /// The same, with this request's values of `names`.
    pub(crate) fn keeping(&self, path: &'static str, names: &[&'static str]) -> Address {
        names.iter().fold(self.at(path), |address, name| address.with(name, self.asked(name)))
    }

    /// `stream`, until the operator signs out or the server stops.
    pub(crate) fn while_signed_in<S: Stream>(&self, stream: S) -> impl Stream<Item = S::Item> + use<S> {
        stream.take_until(self.session.clone().ended()).take_until(self.console.closing.clone().cancelled_owned())
    }
}

/// A path of the console's, with a query that is always escaped.
#[derive(Clone)]
pub(crate) struct Address {
    path: &'static str,
    query: Vec<(&'static str, String)>,
}

impl Address {
    pub(crate) fn new(path: &'static str) -> Self {
        Self { path, query: Vec::new() }
    }

    pub(crate) fn with(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.retain(|(other, _)| *other != name);
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub(crate) fn and(self, name: &'static str, value: impl ToString) -> Self {
        self.with(name, Some(value))
    }

    pub(crate) fn about(self, key: &ConversationKey) -> Self {
        self.and("project", &key.project)
            .and("agent", &key.agent)
            .with("user", key.user.as_ref())
            .and("conversation", &key.id)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

/// What the operator filled in. The script sends a form as JSON.
pub(crate) struct Fields<T>(pub(crate) T);

impl<T: DeserializeOwned, State: Sync + Send> FromRequest<State> for Fields<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, state: &State) -> Outcome<Self> {
        let read = Json::<Value>::from_request(request, state).await;
        let Json(fields) = read.map_err(|refusal| Fault::new(refusal.status(), refusal.body_text()))?;
        Ok(Self(serde_json::from_value(fields)?))
    }
}
