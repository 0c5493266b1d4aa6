//! Provides the tool `http_request`.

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
        call::{Call, CallInspection},
    },
};
use hyper::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    fetch::HttpTools,
    request::{ToolRequest, web_destination},
    response::HttpResponse,
};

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
    fn build_request(&self, call: &Call) -> ToolResult<ToolRequest> {
        let Ok(url) = self.url.parse() else {
            return Err(ToolError::invalid("url is not an address. Give one such as https://example.com/."));
        };
        let mut request = ToolRequest::new(self.method(), url, Purpose::Document)?;
        let destination = web_destination(&request.http.url)?;
        if let Err(blocked) = call.conversation.network().check_name(&destination, Purpose::Document) {
            call.conversation.note_refusal(&blocked);
            return Err(blocked.into());
        }
        self.add_headers_and_body(&mut request)?;
        for header in self.secret_headers.iter().flatten() {
            let secret = call.secrets.get(&header.secret_name.parse()?)?.expose_to(&request.http.url)?;
            request.set_header(&header.header_name, &header.value(secret)?)?;
        }
        request.has_agents_headers = self.chooses_headers();
        add_declared_headers(&mut request, call)?;
        Ok(request)
    }

    fn method(&self) -> &str {
        match self.method.as_deref() {
            None | Some("") => "GET",
            Some(method) => method,
        }
    }

    /// `content_type` overrides `headers`, which override the type that the body suggests.
    fn add_headers_and_body(&self, request: &mut ToolRequest) -> ToolResult<()> {
        if let Some(body) = &self.body
            && body != ""
        {
            request.set_header(CONTENT_TYPE.as_str(), default_content_type(body))?;
            request.http.body = as_text(body).into();
        }
        for (name, value) in self.headers.iter().flatten() {
            request.set_header(name, value)?;
        }
        if let Some(content_type) = &self.content_type
            && !content_type.is_empty()
        {
            request.set_header(CONTENT_TYPE.as_str(), content_type)?;
        }
        if let Some(Value::Object(fields)) = &self.body
            && let Some(content_type) = request.http.headers.get(CONTENT_TYPE)
            && content_type.as_bytes().starts_with(b"application/x-www-form-urlencoded")
        {
            let pairs = fields.iter().map(|(name, value)| (name, as_text(value)));
            let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            request.http.body = form.into();
        }
        Ok(())
    }

    fn chooses_headers(&self) -> bool {
        !["GET", "HEAD"].contains(&self.method().to_uppercase().as_str())
            || self.headers.as_ref().is_some_and(|headers| !headers.is_empty())
            || self.secret_headers.as_ref().is_some_and(|headers| !headers.is_empty())
            || given(&self.content_type).is_some()
    }
}

fn default_content_type(body: &Value) -> &'static str {
    let is_json = match body {
        Value::String(text) => text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok(),
        _ => true,
    };
    if is_json { "application/json" } else { "text/plain; charset=utf-8" }
}

/// Adds the headers of the custom tool whose script is calling, which that script never sees.
fn add_declared_headers(request: &mut ToolRequest, call: &Call) -> ToolResult<()> {
    let Some(tool_name) = &call.caller_context.custom_tool else { return Ok(()) };
    let project = call.conversation.project();
    let Some(tool) = project.custom_tools.iter().find(|tool| tool.spec.name == *tool_name) else { return Ok(()) };
    for (name, template) in &tool.headers {
        for secret in template.secrets() {
            if call.secrets.operator_secret(secret)?.hosts.is_empty() {
                let message =
                    format!("The secret {secret} is bound to no host, so this tool cannot send it. Tell the user.");
                return Err(ToolError::failed(message));
            }
        }
        let fill_secret = |name: &SecretName, _: &str| {
            call.secrets.operator_secret(name)?.expose_to(&request.http.url).map(str::to_owned)
        };
        // A header that holds a secret is left out of a request to any but that secret's hosts.
        if let Ok(value) = template.fill(fill_secret, |name, _| Ok(format!("{{{name}}}"))) {
            request.set_header(name, &value)?;
        }
    }
    Ok(())
}

impl Builtin<HttpTools> for HttpRequest {
    const NAME: &str = "http_request";
    const POLICY: ToolPolicy = ToolPolicy::ACTS.covered_by_script().own_time().sensitive(&["headers"]).bound(&[
        Binding::promise("http.request(method, url)"),
        Binding::promise("http.get(url)").fixed("method", "GET"),
        Binding::promise("http.post(url)").fixed("method", "POST"),
    ]);
    type Reply = HttpResponse;

    async fn inspect(&self, _: &HttpTools, call: &Call) -> ToolResult<CallInspection> {
        // The headers are well formed, so the audit log can tell the credentials among them by their names.
        call.prove_harmless();
        let request = self.build_request(call)?;
        if request.http.body.is_empty() && !request.has_agents_headers {
            return Ok(Outbound::Visit(request.http.url).into());
        }
        let payload = Payload::of_text(&String::from_utf8_lossy(&request.http.body));
        Ok(Outbound::Input(Sink::site(&web_destination(&request.http.url)?), payload).into())
    }

    async fn run(self, client: &HttpTools, call: &Call) -> ToolResult<HttpResponse> {
        let time_limit = self.timeout_seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        client.fetch(call, self.build_request(call)?, time_limit).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_sent_as_json_only_if_it_spells_an_object_or_an_array() {
        assert_eq!(default_content_type(&json!("[1]")), "application/json");
        assert_eq!(default_content_type(&json!("[1")), "text/plain; charset=utf-8");
        assert_eq!(default_content_type(&json!("1")), "text/plain; charset=utf-8");
    }
}
