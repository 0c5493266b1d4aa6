//! `run-script`, which is `run_powershell` with the original's arguments and results.

use std::{sync::Arc, time::Instant};

use guichet_core::{
    names::ConversationId,
    settings::powershell::{MAX_TIMEOUT_SECONDS, Streams, TOOL, TOOL_ALIAS},
    spec::Arguments,
};
use guichet_gate::{CallRequest, CallTarget, Gate, identity::Identity, output::CallResponse};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::fields::field;

pub const MAX_OUTPUT_CHARS: usize = 10_000;
const MIN_FENCE_BACKTICKS: usize = 3;

pub(super) fn declaration() -> Value {
    let timeout_seconds = json!({
        "type": "integer",
        "minimum": 1,
        "maximum": MAX_TIMEOUT_SECONDS,
        "description": "How long it may take. Default: the server's TimeoutSeconds, or 300.",
    });
    json!({
        "name": TOOL_ALIAS,
        "description": "Runs a PowerShell script in a fresh runspace, and returns its output, errors and warnings.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "script": {"type": "string", "description": "The whole script."},
                "parameters": {"type": "object", "description": "Bound by name to the script's param block."},
                "workingDirectory": {"type": "string", "description": "The folder to start in."},
                "timeoutSeconds": timeout_seconds,
            },
            "required": ["script"],
        },
    })
}

/// Spells the arguments as `run_powershell` takes them. Unknown ones are passed over, as the original does.
pub(super) fn translate_arguments(given: &Value) -> Result<Arguments, &'static str> {
    let timeout_seconds = parse_timeout_seconds(field(given, "timeoutSeconds"))?;
    let script = field(given, "script").as_str().unwrap_or_default();
    if script.is_empty() {
        return Err("The arguments lack a script.");
    }
    let mut arguments = Arguments::from_iter([
        ("script".to_owned(), script.into()),
        ("parameters".to_owned(), field(given, "parameters").clone()),
        ("working_directory".to_owned(), field(given, "workingDirectory").clone()),
        ("timeout_seconds".to_owned(), timeout_seconds.into()),
    ]);
    arguments.retain(|_, value| !value.is_null());
    Ok(arguments)
}

/// PowerShell takes a fraction or a numeric string for an integer.
fn parse_timeout_seconds(given: &Value) -> Result<Option<i64>, &'static str> {
    if given.is_null() {
        return Ok(None);
    }
    let seconds = given.as_f64().or_else(|| given.as_str()?.trim().parse().ok());
    Ok(Some(seconds.ok_or("timeoutSeconds is not a number.")?.round() as i64))
}

/// Runs the script through the gate, and returns the result of `tools/call`.
pub(super) async fn call(
    gate: &Arc<Gate>,
    identity: Identity,
    conversation: ConversationId,
    arguments: Arguments,
) -> Value {
    let request = CallRequest {
        identity,
        conversation,
        target: CallTarget::Tool { name: TOOL.to_owned(), arguments },
        cancel: CancellationToken::new(),
        is_cancel_explicit: false,
        progress: None,
        relay: None,
        trace: None,
    };
    let started = Instant::now();
    let streams = into_streams(gate.call(request).await);
    let seconds = started.elapsed().as_millis() as f64 / 1000.0;
    let Streams { error_count, warning_count, .. } = &streams;
    tracing::info!("A script ended after {seconds} s, with {error_count} errors and {warning_count} warnings.");
    to_result(streams, seconds)
}

/// A call that was refused has no streams, and is shown as a script with one error.
fn into_streams(response: CallResponse) -> Streams {
    let streams = response.value.and_then(|value| serde_json::from_value(value).ok());
    streams.unwrap_or_else(|| Streams { errors: vec![response.text], error_count: 1, ..Streams::default() })
}

fn to_result(streams: Streams, seconds: f64) -> Value {
    let Streams { mut output, cut, errors, warnings, error_count, warning_count, exit_code } = streams;
    if cut {
        output += &format!("\n... [output truncated at {MAX_OUTPUT_CHARS} characters]");
    }
    let blocks = [
        code_block("Output", "powershell", &output),
        code_block("Errors", "text", &errors.join("\n")),
        code_block("Warnings", "text", &warnings.join("\n")),
    ];
    let content = Vec::from_iter(blocks.into_iter().flatten().map(|text| json!({"type": "text", "text": text})));
    let mut meta = json!({
        "executionTime": jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S").to_string(),
        "executionDuration": seconds,
        "success": error_count == 0,
        "errorCount": error_count,
        "warningCount": warning_count,
    });
    if let Some(code) = exit_code {
        meta["exitCode"] = code.into();
    }
    json!({"content": content, "isError": error_count > 0, "_meta": meta})
}

/// An empty stream has no block.
fn code_block(label: &str, language: &str, text: &str) -> Option<String> {
    if text.is_empty() {
        return None;
    }
    // No run of backticks in the text can end its block.
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(MIN_FENCE_BACKTICKS.max(longest_run + 1));
    Some(format!("{label}:\n{fence}{language}\n{text}\n{fence}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_as_leniently_as_powershell_reads_them() {
        let given = json!({"SCRIPT": "1", "timeoutseconds": " 2.6 ", "workingDirectory": null, "other": 1});
        assert_eq!(json!(translate_arguments(&given).unwrap()), json!({"script": "1", "timeout_seconds": 3}));
    }

    #[test]
    fn backticks_in_the_output_cannot_end_its_block() {
        assert_eq!(code_block("Output", "text", "```").unwrap(), "Output:\n````text\n```\n````");
    }
}
