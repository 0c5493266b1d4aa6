//! `http_request`.

use std::{collections::BTreeMap, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use guichet_core::{
    error::{ToolError, ToolResult},
    names::SecretName,
    policy::{
        flow::{Outbound, Payload, Sink},
        network::Purpose,
    },
    spec::{ToolPolicy, binding::Binding},
    text::as_text,
    tool::{
        builtin::{Builtin, given},
        call::{Call, Subject},
    },
};
use hyper::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, Fetched, Outgoing};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends an HTTP request to an allowed domain, without the browser or its cookies, and gives the answer as text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpRequest {
    /// An http or https URL.
    url: String,
    /// Default: GET.
    method: Option<String>,
    /// Values by name.
    #[schemars(extend("maxProperties" = 100))]
    headers: Option<BTreeMap<String, String>>,
    /// Text is sent as it is, and anything else as JSON.
    body: Option<Value>,
    /// The body's type.
    content_type: Option<String>,
    /// Headers whose values come from the vault. Each secret must be bound to the URL's host.
    #[schemars(length(max = 100))]
    secret_headers: Option<Vec<SecretHeader>>,
    /// Default: 30.
    #[schemars(range(min = 1, max = 600))]
    timeout_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecretHeader {
    header_name: String,
    secret_name: String,
    /// Such as "Bearer ".
    value_prefix: Option<String>,
    /// For HTTP Basic, in place of value_prefix: the user whose password the secret is.
    username: Option<String>,
}

impl SecretHeader {
    fn value(&self, secret: &str) -> ToolResult<String> {
        match (given(&self.username), given(&self.value_prefix)) {
            (None, prefix) => Ok(format!("{}{secret}", prefix.unwrap_or_default())),
            (Some(user), None) if !user.contains(':') && self.header_name.eq_ignore_ascii_case("authorization") => {
                Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{secret}"))))
            }
            (Some(_), _) => Err(ToolError::invalid(
                "username is for the Authorization header, has no colon, and takes no value_prefix.",
            )),
        }
    }
}

impl HttpRequest {
    fn outgoing(&self, call: &Call) -> ToolResult<Outgoing> {
        let url = self
            .url
            .parse()
            .map_err(|_| ToolError::invalid("url is not an address. Give one such as https://example.com/."))?;
        let method = self.method.as_deref().filter(|method| !method.is_empty());
        let mut outgoing = Outgoing::new(method.unwrap_or("GET"), url, Purpose::Document)?;
        let verdict = call.conversation.network().check_name(&outgoing.destination()?, Purpose::Document);
        verdict.inspect_err(|blocked| call.conversation.note_refusal(blocked))?;

        if let Some(body) = self.body.as_ref().filter(|body| *body != "") {
            let text = as_text(body);
            let is_json =
                !body.is_string() || text.starts_with(['{', '[']) && serde_json::from_str::<Value>(&text).is_ok();
            outgoing
                .set(CONTENT_TYPE.as_str(), if is_json { "application/json" } else { "text/plain; charset=utf-8" })?;
            outgoing.body = text.into();
        }
        self.headers.iter().flatten().try_for_each(|(name, value)| outgoing.set(name, value))?;
        if let Some(kind) = self.content_type.as_deref().filter(|kind| !kind.is_empty()) {
            outgoing.set(CONTENT_TYPE.as_str(), kind)?;
        }
        let kind = outgoing.headers.get(CONTENT_TYPE);
        if let Some(Value::Object(fields)) = &self.body
            && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded"))
        {
            let pairs = fields.iter().map(|(name, value)| (name, as_text(value)));
            outgoing.body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into();
        }
        for header in self.secret_headers.iter().flatten() {
            let secret = call.secrets.get(&header.secret_name.parse()?)?.expose_to(&outgoing.url)?;
            outgoing.set(&header.header_name, &header.value(secret)?)?;
        }
        outgoing.has_agents_headers = self.chooses_headers();
        add_declared_headers(&mut outgoing, call)?;
        Ok(outgoing)
    }

    fn chooses_headers(&self) -> bool {
        let is_plain = |method: &str| ["", "GET", "HEAD"].contains(&method.to_uppercase().as_str());
        !self.method.as_deref().is_none_or(is_plain)
            || self.headers.as_ref().is_some_and(|headers| !headers.is_empty())
            || self.secret_headers.as_ref().is_some_and(|headers| !headers.is_empty())
            || given(&self.content_type).is_some()
    }
}

/// A custom tool's script never sees its headers. One that holds a secret goes only to that secret's hosts.
fn add_declared_headers(outgoing: &mut Outgoing, call: &Call) -> ToolResult<()> {
    let project = call.conversation.project();
    let tool =
        project.custom_tools.iter().find(|tool| Some(&tool.spec.name) == call.caller_context.custom_tool.as_ref());
    for (name, template) in tool.into_iter().flat_map(|tool| &tool.headers) {
        for secret in template.secrets() {
            if call.secrets.operators(secret)?.hosts.is_empty() {
                let message =
                    format!("The secret {secret} is bound to no host, so this tool cannot send it. Tell the user.");
                return Err(ToolError::failed(message));
            }
        }
        let secret =
            |name: &SecretName, _: &str| call.secrets.operators(name)?.expose_to(&outgoing.url).map(str::to_owned);
        if let Ok(value) = template.fill(secret, |name, _| Ok(format!("{{{name}}}"))) {
            outgoing.set(name, &value)?;
        }
    }
    Ok(())
}

impl Builtin<Client> for HttpRequest {
    const NAME: &str = "http_request";
    const POLICY: ToolPolicy = ToolPolicy::ACTS.covered_by_script().own_time().sensitive(&["headers"]).bound(&[
        Binding::promise("http.request(method, url)"),
        Binding::promise("http.get(url)").fixed("method", "GET"),
        Binding::promise("http.post(url)").fixed("method", "POST"),
    ]);
    type Reply = Fetched;

    async fn inspect(&self, _: &Client, call: &Call) -> ToolResult<Subject> {
        // The headers are well formed, so the audit log can tell the credentials among them by their names.
        call.prove_harmless();
        let outgoing = self.outgoing(call)?;
        if outgoing.body.is_empty() && !outgoing.has_agents_headers {
            return Ok(Outbound::Visit(outgoing.url).into());
        }
        let payload = Payload::of_text(&String::from_utf8_lossy(&outgoing.body));
        Ok(Outbound::Input(Sink::site(&outgoing.destination()?), payload).into())
    }

    async fn run(self, client: &Client, call: &Call) -> ToolResult<Fetched> {
        let time_limit = self.timeout_seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        client.fetch(call, self.outgoing(call)?, time_limit).await
    }
}
