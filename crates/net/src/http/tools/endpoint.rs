//! Runs the custom tools that make one HTTP request. Their arguments stay text wherever they go.

use std::sync::Arc;

use async_trait::async_trait;
use guichet_core::{
    error::{ToolError, ToolResult},
    names::SecretName,
    policy::{
        flow::{Outbound, Source},
        network::Purpose,
    },
    secret::{
        Secrets,
        template::{Template, percent_encoded},
    },
    settings::custom_tool::{CustomTool, CustomToolAction, SERVER},
    spec::{Arguments, ToolSpec},
    text::as_text,
    tool::{
        Tool, ToolSource,
        call::{ApprovalPreview, Call, CallInspection},
        output::Output,
    },
};
use hyper::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};
use url::Url;

use super::{fetch::HttpTools, request::ToolRequest};

pub fn endpoint_tools(client: Arc<HttpTools>) -> ToolSource {
    Box::new(move |project| {
        let mut tools = Vec::<Arc<dyn Tool>>::new();
        for declared in project.custom_tools.iter() {
            if let CustomToolAction::Request { method, endpoint } = &declared.work {
                tools.push(Arc::new(EndpointTool {
                    client: client.clone(),
                    declared: declared.clone(),
                    method: method.clone(),
                    endpoint: endpoint.clone(),
                }));
            }
        }
        tools
    })
}

struct EndpointTool {
    client: Arc<HttpTools>,
    declared: Arc<CustomTool>,
    method: String,
    endpoint: Template,
}

impl EndpointTool {
    fn build_request(&self, call: &Call, arguments: &Arguments) -> ToolResult<ToolRequest> {
        let arguments = &self.declared.with_defaults(arguments);
        let url = fill_endpoint(&self.endpoint, &call.secrets, arguments)?;
        let mut request = ToolRequest::new(&self.method, url, Purpose::Declared)?;
        let unplaced = self.unplaced_arguments(arguments);
        if [Method::GET, Method::DELETE, Method::HEAD].contains(&request.http.method) {
            append_to_query(&mut request.http.url, &unplaced)?;
        } else {
            request.set_header(CONTENT_TYPE.as_str(), "application/json")?;
            request.http.body = Value::Object(unplaced).to_string().into();
        }
        let fill_secret = |name: &SecretName, _: &str| Ok(call.secrets.operator_secret(name)?.expose().to_owned());
        for (name, template) in &self.declared.headers {
            // A header whose argument is left out is left out too.
            if template.arguments().all(|name| arguments.contains_key(name)) {
                let value = template.fill(fill_secret, |name, _| Ok(as_text(&arguments[name])))?;
                request.set_header(name, &value)?;
            }
        }
        Ok(request)
    }

    /// Returns the arguments that have no place in the endpoint or in a header.
    fn unplaced_arguments(&self, arguments: &Arguments) -> Arguments {
        let templates = self.declared.headers.iter().map(|(_, template)| template).chain([&self.endpoint]);
        let mut unplaced = arguments.clone();
        unplaced.retain(|name, _| templates.clone().flat_map(Template::arguments).all(|placed| placed != name));
        unplaced
    }
}

fn fill_endpoint(endpoint: &Template, secrets: &Secrets, arguments: &Arguments) -> ToolResult<Url> {
    // Before the query a secret may be a whole path, as a webhook's is.
    let fill_secret = |name: &SecretName, before: &str| {
        let value = secrets.operator_secret(name)?.expose();
        Ok(if before.contains('?') { percent_encoded(value) } else { value.to_owned() })
    };
    let url = endpoint.fill(fill_secret, |name, before| encode_argument(name, arguments.get(name), before))?;
    url.parse().map_err(|_| ToolError::failed("The tool's endpoint is not an address. Tell the user."))
}

/// Encodes an argument for its place in the address, of which `before` is the part so far.
fn encode_argument(name: &str, value: Option<&Value>, before: &str) -> ToolResult<String> {
    let text = value.map(as_text).unwrap_or_default();
    if before.contains('?') {
        return Ok(percent_encoded(&text));
    }
    // The path begins at the third slash.
    if before.matches('/').count() < 3 {
        return Err(ToolError::failed(format!("{name} would be a part of the endpoint's host. Tell the user.")));
    }
    if text.trim_matches('.').is_empty() {
        let message = format!("{name} is a part of the path, so it cannot be absent, empty or only dots.");
        return Err(ToolError::invalid(message));
    }
    Ok(percent_encoded(&text))
}

fn append_to_query(url: &mut Url, arguments: &Arguments) -> ToolResult<()> {
    if url.query_pairs().any(|(fixed, _)| arguments.contains_key(&*fixed)) {
        return Err(ToolError::invalid("An argument has the name of a parameter that the tool sets itself."));
    }
    for (name, value) in arguments {
        let values = match value {
            Value::Null => &[],
            Value::Array(values) => values.as_slice(),
            value => std::slice::from_ref(value),
        };
        for value in values {
            url.query_pairs_mut().append_pair(name, &as_text(value));
        }
    }
    Ok(())
}

#[async_trait]
impl Tool for EndpointTool {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<CallInspection> {
        self.build_request(call, arguments)?;
        Ok(Outbound::Service(Source::CustomTool(self.spec().name.clone())).into())
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        let request = self.build_request(call, arguments)?.http;
        let target = call.redact(&format!("{} {}", request.method, request.url));
        Ok(ApprovalPreview { target: Some(target), ..ApprovalPreview::default() })
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let time_limit = call.conversation.project().settings.server(SERVER).call_timeout();
        let response = self.client.fetch(call, self.build_request(call, arguments)?, time_limit).await?;
        if !response.ok {
            let message = format!("The endpoint answered with HTTP {}.", response.status);
            return Err(ToolError::failed(message).with_detail(response.body));
        }
        let mut output = Output { value: json!(response), text: response.body, ..Output::default() };
        if output.text.is_empty() {
            output.text = format!("HTTP {}", response.status);
        }
        if response.binary {
            output.advice = Some("The answer is not text, and was left out.".to_owned());
        }
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(9315),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn an_argument_stays_one_step_of_the_path_and_one_value(
            text in r"(\.|/|\\|%2e|\?|#|&|=|@|\{\{A\}\}|\n|.){0,6}",
        ) {
            let arguments = Arguments::from_iter([("id".to_owned(), text.clone().into())]);
            let fill = |endpoint: &str| fill_endpoint(&endpoint.parse().unwrap(), &Secrets::default(), &arguments);
            assert!(fill("https://api.example{id}/a").is_err());
            match fill("https://api.example/a/{id}/b?q={id}&fixed=1") {
                Ok(url) => {
                    prop_assert_eq!(url.path(), format!("/a/{}/b", percent_encoded(&text)));
                    let query = Vec::from_iter(url.query_pairs().map(|(_, value)| value.into_owned()));
                    prop_assert_eq!(query, [text, "1".to_owned()]);
                }
                Err(_) => prop_assert!(text.chars().all(|c| c == '.')),
            }
        }
    }
}
