//! `evaluate`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    policy::flow::Payload,
    spec::{Audience, ToolPolicy, binding::Binding},
    text::cut,
    tool::{call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::Action;
use crate::{
    page::{
        Page,
        aim::Aim,
        page_error::{PageError, PageResult},
        report::Report,
    },
    state::{
        chromium::{
            cdp,
            cdp::{Session, text},
        },
        logs::console::shown,
        tab::{event::Event, state::World},
    },
};

const EVALUATE_TIMEOUT: Duration = Duration::from_secs(20);

const RESULT_AS_JSON: &str =
    concat!("(given) => {", include_str!("../../bundle/result.min.js"), "return bundle.resultAsJson(given); }");

/// Runs JavaScript in the page and gives the result as JSON. A promise is awaited, and a function is called.
/// Afterwards the page reaches no new unlisted host until it is left or reloaded.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Evaluate {
    /// An expression, or statements of which the last gives the result. It may use await.
    expression: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Evaluated {
    /// Absent if it was undefined, or if the page moved on first.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    /// Present if the script led to something, such as a new page or a dialog.
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<Report>,
}

impl Reply for Evaluated {
    fn text(&self) -> String {
        match (&self.value, &self.page) {
            (None, None) => "undefined".to_owned(),
            (value, page) => {
                Vec::from_iter(value.iter().map(Value::to_string).chain(page.iter().map(Report::text))).join("\n")
            }
        }
    }

    fn advice(&self) -> Option<String> {
        self.page.as_ref()?.advice()
    }
}

impl Action for Evaluate {
    const NAME: &str = "evaluate";
    const POLICY: ToolPolicy = ToolPolicy::ACTS
        .audience(Audience::NotThePublic)
        .covered_by_script()
        .runs_code()
        .everyday()
        .bound(&[Binding::promise("dom.evaluate(expression)").gives("value")]);
    type Reply = Evaluated;

    fn aims(&self, _: &Call) -> ToolResult<Vec<Aim>> {
        Ok(vec![Aim::Document])
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        page.refuse_near_secret("evaluate")
    }

    fn payload(&self) -> Payload {
        Payload::Opaque
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Evaluated> {
        let world = page.world(page.main_frame(), |frame| frame.page_world.clone()).await?;
        page.context.watch_code(&page.tab, call).await?;
        page.check_approved(page.main_frame())?;
        page.context.taint(&page.tab)?;

        let mut running = Running(Some(&world.session));
        let outcome = run(page, &world, &self.expression).await;
        running.0 = None;
        world.session.send("Runtime.releaseObjectGroup", json!({"objectGroup": "evaluate"}));
        let was_stopped =
            page.tab.change(|state| state.events.pop_back_if(|last| *last == Event::ScriptStopped)).is_some();
        let (value, done) = match outcome {
            Err(_) if was_stopped => {
                return Err(ToolError::failed(format!(
                    "The script did not end in {} s, and was stopped.",
                    EVALUATE_TIMEOUT.as_secs()
                )));
            }
            Err(page_error) if page_error.may_follow_input() => {
                (None, Some("The script started, and gave no result before this:".to_owned()))
            }
            outcome => (outcome?, None),
        };
        page.check_listed(page.main_frame())?;
        page.context.tell_refusals(&page.tab);
        // Most scripts only read, and need not wait for a frame to go by.
        let has_news = done.is_some()
            || page.has_stirred()
            || page.context.sends.holds_any(&page.tab)
            || !page.tab.state().events.is_empty();
        Ok(Evaluated { value, page: if has_news { Some(page.settle_and_report(done).await) } else { None } })
    }
}

/// Stops the script if the call is cancelled while it runs.
struct Running<'a>(Option<&'a Session>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.inspect(|session| session.send("Runtime.terminateExecution", json!({})));
    }
}

async fn run(page: &Page, world: &World, source: &str) -> PageResult<Option<Value>> {
    let ask = async |method: &str, mut params: Value| {
        params["uniqueContextId"] = (*world.unique_id).into();
        params["objectGroup"] = "evaluate".into();
        params["awaitPromise"] = true.into();
        page.answer(&world.session, EVALUATE_TIMEOUT, world.session.call(method, params)).await
    };
    // As in the console: `let` may be declared again, and `await` works at the top level.
    let evaluate = |source: String| ask("Runtime.evaluate", json!({"expression": source, "replMode": true}));
    let is_object = source.trim().starts_with('{') && source.trim().ends_with('}') && !source.contains(';');
    let is_anonymous = is_anonymous_function(source);
    let mut reply =
        evaluate(if is_object || is_anonymous { format!("({source}\n)") } else { source.to_owned() }).await?;
    if reply["exceptionDetails"]["exception"]["description"] == "SyntaxError: Illegal return statement" {
        reply = evaluate(format!("async () => {{{source}\n}}")).await?;
    }
    let result = &thrown(reply)?["result"];
    if result["objectId"].is_null() {
        return Ok(result.get("value").or(result.get("unserializableValue")).cloned());
    }
    let params = json!({"functionDeclaration": RESULT_AS_JSON, "arguments": [{"objectId": result["objectId"]}]});
    let reply = thrown(ask("Runtime.callFunctionOn", params).await?)?;
    let json = reply["result"]["value"].as_str().map(cdp::parse).transpose();
    json.map_err(|_| ToolError::failed("The result nests too deeply, or is not JSON. Return less.").into())
}

fn is_anonymous_function(source: &str) -> bool {
    let rest = source.trim_start();
    let rest = rest.strip_prefix("async").unwrap_or(rest).trim_start();
    rest.strip_prefix("function").is_some_and(|rest| rest.trim_start().starts_with('('))
}

fn thrown(reply: Value) -> PageResult<Value> {
    let Some(details) = reply.get("exceptionDetails") else { return Ok(reply) };
    let said = details.get("exception").map_or_else(|| text(&details["text"]).to_owned(), shown);
    Err(PageError::Other(ToolError::failed("The script threw an error.").with_detail(cut(&said, 4000))))
}
