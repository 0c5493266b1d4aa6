//! A custom tool that makes one HTTP request. Its arguments stay text wherever they go.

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
    settings::custom_tool::{CustomTool, SERVER, Work},
    spec::{Arguments, ToolSpec},
    text::as_text,
    tool::{
        Tool, ToolSource,
        call::{ApprovalPreview, Call, Subject},
        output::Output,
    },
};
use hyper::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::client::{Client, Outgoing};

pub fn endpoint_tools(client: Arc<Client>) -> ToolSource {
    Box::new(move |project| {
        let made = project.custom_tools.iter().filter_map(|declared| {
            let Work::Request { method, endpoint } = &declared.work else { return None };
            let method = method.clone();
            let endpoint = endpoint.clone();
            let declared = declared.clone();
            Some(Arc::new(Endpoint { client: client.clone(), declared, method, endpoint }) as Arc<dyn Tool>)
        });
        made.collect()
    })
}

struct Endpoint {
    client: Arc<Client>,
    declared: Arc<CustomTool>,
    method: String,
    endpoint: Template,
}

fn address(endpoint: &Template, secrets: &Secrets, arguments: &Arguments) -> ToolResult<url::Url> {
    // Before the query a secret may be a whole path, as a webhook's is.
    let secret = |name: &SecretName, before: &str| {
        let value = secrets.operators(name)?.expose();
        Ok(if before.contains('?') { percent_encoded(value) } else { value.to_owned() })
    };
    let argument = |name: &str, before: &str| match arguments.get(name).map(as_text) {
        _ if before.splitn(4, '/').count() < 4 && !before.contains('?') => {
            Err(ToolError::failed(format!("{name} would be a part of the endpoint's host. Tell the user.")))
        }
        Some(text) if before.contains('?') || !text.trim_matches('.').is_empty() => Ok(percent_encoded(&text)),
        None if before.contains('?') => Ok(String::new()),
        _ => Err(ToolError::invalid(format!(
            "{name} is a part of the path, so it cannot be absent, empty or only dots."
        ))),
    };
    endpoint
        .fill(secret, argument)?
        .parse()
        .map_err(|_| ToolError::failed("The tool's endpoint is not an address. Tell the user."))
}

impl Endpoint {
    fn outgoing(&self, call: &Call, arguments: &Arguments) -> ToolResult<Outgoing> {
        let arguments = &self.declared.completed(arguments);
        let mut outgoing =
            Outgoing::new(&self.method, address(&self.endpoint, &call.secrets, arguments)?, Purpose::Declared)?;
        let templates = self.declared.headers.iter().map(|(_, template)| template).chain([&self.endpoint]);
        let mut rest = arguments.clone();
        rest.retain(|name, _| templates.clone().flat_map(Template::arguments).all(|placed| placed != name));
        if [Method::GET, Method::DELETE, Method::HEAD].contains(&outgoing.method) {
            if outgoing.url.query_pairs().any(|(fixed, _)| rest.contains_key(&*fixed)) {
                return Err(ToolError::invalid("An argument has the name of a parameter that the tool sets itself."));
            }
            for (name, value) in rest.iter().filter(|(_, value)| !value.is_null()) {
                for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                    outgoing.url.query_pairs_mut().append_pair(name, &as_text(value));
                }
            }
        } else {
            outgoing.set(CONTENT_TYPE.as_str(), "application/json")?;
            outgoing.body = Value::Object(rest).to_string().into();
        }
        // A header whose argument is left out is left out too.
        let is_filled =
            |(_, template): &&(String, Template)| template.arguments().all(|name| arguments.contains_key(name));
        for (name, template) in self.declared.headers.iter().filter(is_filled) {
            let secret = |name: &SecretName, _: &str| Ok(call.secrets.operators(name)?.expose().to_owned());
            outgoing.set(name, &template.fill(secret, |name, _| Ok(as_text(&arguments[name])))?)?;
        }
        Ok(outgoing)
    }
}

#[async_trait]
impl Tool for Endpoint {
    fn spec(&self) -> &ToolSpec {
        &self.declared.spec
    }

    async fn inspect(&self, call: &Call, arguments: &Arguments) -> ToolResult<Subject> {
        self.outgoing(call, arguments)?;
        Ok(Outbound::Service(Source::CustomTool(self.spec().name.clone())).into())
    }

    async fn describe(&self, call: &Call, arguments: &Arguments) -> ToolResult<ApprovalPreview> {
        let Outgoing { method, url, .. } = self.outgoing(call, arguments)?;
        Ok(ApprovalPreview { target: Some(call.redact(&format!("{method} {url}"))), ..ApprovalPreview::default() })
    }

    async fn run(&self, call: &Call, arguments: &Arguments) -> ToolResult<Output> {
        let time_limit = call.conversation.project().settings.server(SERVER).call_timeout();
        let fetched = self.client.fetch(call, self.outgoing(call, arguments)?, time_limit).await?;
        match fetched.ok {
            true if fetched.body.is_empty() => {
                let advice = fetched.binary.then(|| "The answer is not text, and was left out.".to_owned());
                Ok(Output {
                    value: json!(fetched),
                    text: format!("HTTP {}", fetched.status),
                    advice,
                    ..Output::default()
                })
            }
            true => Ok(Output { value: json!(fetched), text: fetched.body, ..Output::default() }),
            false => Err(ToolError::failed(format!("The endpoint answered with HTTP {}.", fetched.status))
                .with_detail(fetched.body)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9315), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_argument_stays_one_step_of_the_path_and_one_value(text in r"(\.|/|\\|%2e|\?|#|&|=|@|\{\{A\}\}|\n|.){0,6}") {
            let arguments = Arguments::from_iter([("id".to_owned(), text.clone().into())]);
            let fill = |endpoint: &str| address(&endpoint.parse().unwrap(), &Secrets::default(), &arguments);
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
