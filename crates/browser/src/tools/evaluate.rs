//! `evaluate`.

use std::time::Duration;

use guichet_core::{
    error::{ToolError, ToolResult},
    json::{MAX_VALUES, has_more_values_than},
    policy::flow::Payload,
    spec::{Audience, ToolPolicy, binding::Binding},
    text::cut,
    tool::{call::Call, output::Reply},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Action;
use crate::{
    acting::target::ActionTarget,
    cdp::{
        JsonText, Session,
        runtime::{
            self, CallArgument, CallFunctionOn, Evaluation, ReleaseObjectGroup, RemoteObject, TerminateExecution,
        },
    },
    page::{Page, error::PageResult, report::PageReport},
    state::{
        context::taint,
        logs::objects::format_value,
        requests::flow_guard,
        tab::{event::TabEvent, state::World},
    },
};

const EVALUATE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ERROR_CHARS: usize = 4000;
/// The objects that a script leaves with Chromium are released together, by this name.
const OBJECT_GROUP: &str = "evaluate";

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
    page: Option<PageReport>,
}

impl Reply for Evaluated {
    fn text(&self) -> String {
        match (&self.value, &self.page) {
            (None, None) => "undefined".to_owned(),
            (value, page) => {
                Vec::from_iter(value.iter().map(Value::to_string).chain(page.iter().map(PageReport::text))).join("\n")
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

    fn targets(&self, _: &Call) -> ToolResult<Vec<ActionTarget>> {
        Ok(vec![ActionTarget::Document])
    }

    fn check(&self, page: &Page, _: &Call) -> ToolResult<()> {
        taint::refuse_near_secret(&page.context, &page.tab, "evaluate")
    }

    fn payload(&self) -> Payload {
        Payload::Opaque
    }

    async fn act(self, page: &Page, call: &Call) -> ToolResult<Evaluated> {
        let world = page.page_world(page.main_frame()).await?;
        flow_guard::watch_agent_code(&page.context, &page.tab, call).await?;
        page.check_approved(page.main_frame())?;
        taint::mark_tainted(&page.context, &page.tab)?;

        let stop_if_cancelled = StopScriptOnDrop(Some(&world.session));
        let outcome = run(page, &world, &self.expression).await;
        stop_if_cancelled.disarm();
        // A plain value leaves no object behind, and a needless command would compete with the reply for a core.
        if !matches!(outcome, Ok(ScriptResult::Primitive(_))) {
            world.session.send(ReleaseObjectGroup { object_group: OBJECT_GROUP });
        }
        let was_stopped =
            page.tab.update(|state| state.events.pop_back_if(|last| *last == TabEvent::ScriptStopped)).is_some();
        let (value, done) = match outcome {
            Err(_) if was_stopped => {
                let seconds = EVALUATE_TIMEOUT.as_secs();
                return Err(ToolError::failed(format!("The script did not end in {seconds} s, and was stopped.")));
            }
            Err(error) if error.may_follow_input() => {
                (None, Some("The script started, and gave no result before this:".to_owned()))
            }
            Err(error) => return Err(error.into()),
            Ok(ScriptResult::Primitive(value) | ScriptResult::Object(value)) => (value, None),
        };
        page.check_listed(page.main_frame())?;
        page.context.report_proxy_refusals(&page.tab);
        // Most scripts only read, and need not wait for a frame to go by.
        let has_news = done.is_some()
            || page.has_been_active()
            || page.context.sends.holds_any(&page.tab)
            || !page.tab.state().events.is_empty();
        let report = if has_news { Some(PageReport { done, ..PageReport::once_settled(page).await }) } else { None };
        Ok(Evaluated { value, page: report })
    }
}

/// Stops the script if the call is cancelled while it runs.
struct StopScriptOnDrop<'a>(Option<&'a Session>);

impl StopScriptOnDrop<'_> {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for StopScriptOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.0 {
            session.send(TerminateExecution {});
        }
    }
}

/// Holds a script's result as JSON, or `None` if that is undefined.
enum ScriptResult {
    Primitive(Option<Value>),
    Object(Option<Value>),
}

async fn run(page: &Page, world: &World, source: &str) -> PageResult<ScriptResult> {
    let expression = if needs_parentheses(source) { &format!("({source}\n)") } else { source };
    let mut evaluation = evaluate(page, world, expression).await?;
    if evaluation.error_description() == Some("SyntaxError: Illegal return statement") {
        evaluation = evaluate(page, world, &format!("async () => {{{source}\n}}")).await?;
    }
    let result = result_or_error(evaluation)?;
    match &result.object_id {
        Some(object_id) => object_as_json(page, world, object_id).await.map(ScriptResult::Object),
        None => Ok(ScriptResult::Primitive(result.value.or(result.unserializable_value.map(Value::from)))),
    }
}

async fn evaluate(page: &Page, world: &World, expression: &str) -> PageResult<Evaluation> {
    let command = runtime::Evaluate {
        expression,
        unique_context_id: Some(&world.unique_id),
        object_group: Some(OBJECT_GROUP),
        await_promise: true,
        return_by_value: false,
        repl_mode: true,
    };
    page.call_in(&world.session, EVALUATE_TIMEOUT, command).await
}

async fn object_as_json(page: &Page, world: &World, object_id: &str) -> PageResult<Option<Value>> {
    let command = CallFunctionOn {
        function_declaration: RESULT_AS_JSON,
        arguments: vec![CallArgument::ObjectId(object_id)],
        unique_context_id: Some(&world.unique_id),
        object_group: Some(OBJECT_GROUP),
        await_promise: true,
        ..CallFunctionOn::default()
    };
    let result = result_or_error(page.call_in(&world.session, EVALUATE_TIMEOUT, command).await?)?;
    if result.as_str().is_some_and(|json| has_more_values_than(MAX_VALUES, json.as_bytes())) {
        let message = format!("The result has more values than the limit of {MAX_VALUES}. Return less.");
        return Err(ToolError::failed(message).into());
    }
    let value = result.as_str().map(|json| JsonText::new(json).parse()).transpose();
    value.map_err(|_| ToolError::failed("The result nests too deeply, or is not JSON. Return less.").into())
}

/// Without them, an object would be read as a block, and a function that has no name as a syntax error.
fn needs_parentheses(source: &str) -> bool {
    let source = source.trim();
    let is_an_object = source.starts_with('{') && source.ends_with('}') && !source.contains(';');
    let after_async = source.strip_prefix("async").unwrap_or(source).trim_start();
    let is_anonymous = after_async.strip_prefix("function").is_some_and(|rest| rest.trim_start().starts_with('('));
    is_an_object || is_anonymous
}

fn result_or_error(evaluation: Evaluation) -> ToolResult<RemoteObject> {
    let Some(thrown) = evaluation.exception_details else { return Ok(evaluation.result) };
    let detail = thrown.exception.as_ref().map_or(thrown.text, format_value);
    Err(ToolError::failed("The script threw an error.").with_detail(cut(&detail, MAX_ERROR_CHARS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_or_a_function_without_a_name_needs_parentheses() {
        let sources = [" {a: 1} ", "async function () {}", "{ f(); g() }", "function f() {}", "() => 1"];
        assert_eq!(sources.map(needs_parentheses), [true, true, false, false, false]);
    }
}
