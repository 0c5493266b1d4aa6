//! `run-script`, in the original's spelling.

use std::{sync::Arc, time::Instant};

use guichet_core::{
    names::ConversationId,
    settings::powershell::{MAX_TIMEOUT_SECONDS, OLD_TOOL, Streams, TOOL},
    spec::Arguments,
};
use guichet_gate::{Gate, Request, Target, identity::Identity};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::field;

pub const OUTPUT_CHARS: usize = 10_000;

pub(super) fn declaration() -> Value {
    let seconds = "How long it may take. Default: the server's TimeoutSeconds, or 300.";
    json!({
        "name": OLD_TOOL,
        "description": "Runs a PowerShell script in a fresh runspace, and returns its output, errors and warnings.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "script": {"type": "string", "description": "The whole script."},
                "parameters": {"type": "object", "description": "Bound by name to the script's param block."},
                "workingDirectory": {"type": "string", "description": "The folder to start in."},
                "timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": MAX_TIMEOUT_SECONDS, "description": seconds},
            },
            "required": ["script"],
        },
    })
}

/// As `run_powershell` takes them. Others are passed over, as the original does.
pub(super) fn arguments(given: &Value) -> Result<Arguments, &'static str> {
    let script = field(given, "script").as_str().filter(|script| !script.is_empty());
    let seconds = match field(given, "timeoutSeconds") {
        Value::Null => None,
        given => {
            let seconds = given.as_f64().or_else(|| given.as_str()?.trim().parse().ok());
            Some(seconds.ok_or("timeoutSeconds is not a number.")?.round() as i64)
        }
    };
    let arguments = [
        ("script", script.ok_or("The arguments lack a script.")?.into()),
        ("parameters", field(given, "parameters").clone()),
        ("working_directory", field(given, "workingDirectory").clone()),
        ("timeout_seconds", seconds.into()),
    ];
    Ok(arguments
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.to_owned(), value))
        .collect())
}

pub(super) async fn call(
    gate: &Arc<Gate>,
    identity: Identity,
    conversation: ConversationId,
    arguments: Arguments,
) -> Value {
    let target = Target::Tool { name: TOOL.to_owned(), arguments };
    let cancel = CancellationToken::new();
    let began = Instant::now();
    let presented = gate
        .call(Request {
            identity,
            conversation,
            target,
            cancel,
            is_cancel_explicit: false,
            progress: None,
            relay: None,
            trace: None,
        })
        .await;
    let refusal = || Streams { errors: vec![presented.text], error_count: 1, ..Streams::default() };
    let streams = presented.value.and_then(|value| serde_json::from_value(value).ok()).unwrap_or_else(refusal);
    let Streams { mut output, cut, errors, warnings, error_count, warning_count, exit_code } = streams;

    let seconds = began.elapsed().as_millis() as f64 / 1000.0;
    tracing::info!("A script ended after {seconds} s, with {error_count} errors and {warning_count} warnings.");
    if cut {
        output += &format!("\n... [output truncated at {OUTPUT_CHARS} characters]");
    }
    let blocks = [
        ("Output", "powershell", output),
        ("Errors", "text", errors.join("\n")),
        ("Warnings", "text", warnings.join("\n")),
    ];
    let content = blocks.into_iter().filter(|(.., text)| !text.is_empty()).map(|(label, language, text)| {
        // No run of backticks in the text can end its block.
        let fence = "`".repeat(3.max(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
        json!({"type": "text", "text": format!("{label}:\n{fence}{language}\n{text}\n{fence}")})
    });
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
    json!({"content": Vec::from_iter(content), "isError": error_count > 0, "_meta": meta})
}
