//! Masks secrets and passwords in a result before its caller sees it.

use guichet_core::{
    error::ToolResult,
    secret::redaction::{Passwords, Redactions},
    spec::{Masking, ToolSpec},
    tool::{
        call::Call,
        output::{Body, Output, OutputPart},
    },
};

pub(crate) fn redact_result(call: &Call, spec: Option<&ToolSpec>, result: &mut ToolResult<Output>) {
    let masking = spec.map_or(Masking::All, |spec| spec.policy.masking);
    if masking != Masking::Nothing {
        mask(&call.secrets.redactions, result);
    }
    if masking == Masking::All {
        mask(passwords_for(spec, &call.conversation.passwords.lock()), result);
    }
}

/// Returns the passwords that are masked in what a tool says.
pub(crate) fn passwords_for<'a>(spec: Option<&ToolSpec>, passwords: &'a Passwords) -> &'a Redactions {
    if spec.is_some_and(|spec| spec.server == "browser") { passwords.typed_and_seen() } else { passwords.typed() }
}

fn mask(redactions: &Redactions, result: &mut ToolResult<Output>) {
    match result {
        Ok(output) => {
            if let Some(advice) = &mut output.advice {
                redactions.apply_to(advice);
            }
            redactions.apply_to(&mut output.text);
            redactions.apply_within(&mut output.value);
            for OutputPart { body, frame, .. } in &mut output.parts {
                redactions.apply_within(frame);
                if let Body::Text(text) = body {
                    redactions.apply_to(text);
                }
            }
        }
        Err(error) => {
            if let Some(detail) = &mut error.detail {
                redactions.apply_to(detail);
            }
            redactions.apply_to(&mut error.message);
        }
    }
}
