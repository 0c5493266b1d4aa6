//! The tools, resources and prompts that the server scenarios of MCP's conformance suite call by name.

use serde_json::{Value, json};

pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNQSFgAAAHEASFiX4r9AAAAAElFTkSuQmCC";
pub const WAV: &str = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA==";

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image() -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": PNG})
}

fn embedded(uri: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded text."}})
}

fn form(properties: Value) -> Value {
    let schema = json!({"type": "object", "properties": properties});
    json!({"method": "elicitation/create", "params": {"message": "Fill this in.", "requestedSchema": schema}})
}

fn question() -> Value {
    form(json!({"name": {"type": "string"}}))
}

fn tools() -> Value {
    let gives = |content: Value| json!({"result": {"content": content}});
    let asks = |rounds: Value| json!({"asks": rounds});
    let messages = json!([{"role": "user", "content": text("{prompt}")}]);
    let sampling = json!({"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}});
    let roots = json!({"method": "roots/list", "params": {}});
    let logs = ["begun", "half way", "ended"]
        .map(|data| json!({"method": "notifications/message", "params": {"level": "info", "data": data}}));
    let steps = [0, 50, 100]
        .map(|done| json!({"method": "notifications/progress", "params": {"progress": done, "total": 100}}));
    let plain = ["a", "b"];
    let titled = json!([{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]);
    let defaults = form(json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    }));
    let choices = form(json!({
        "untitledSingle": {"type": "string", "enum": plain},
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": plain, "enumNames": ["A", "B"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": plain}},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }));
    json!({
        "test_simple_text": gives(json!([text("Some text.")])),
        "test_image_content": gives(json!([image()])),
        "test_audio_content": gives(json!([{"type": "audio", "mimeType": "audio/wav", "data": WAV}])),
        "test_embedded_resource": gives(json!([embedded("test://embedded-resource")])),
        "test_multiple_content_types": gives(json!([text("Several:"), image(), embedded("test://mixed")])),
        "test_error_handling": {"result": {"isError": true, "content": [text("It went wrong.")]}},
        "test_tool_with_logging": {"notify": logs},
        "test_logging_tool": {"notify": logs},
        "test_tool_with_progress": {"notify": steps},
        "test_missing_capability": {"needs": "sampling"},
        "test_trigger_tool_change": {},
        "test_trigger_prompt_change": {},
        "test_sampling": asks(json!([{"answer": sampling}])),
        "test_elicitation": asks(json!([{"answer": question()}])),
        "test_streaming_elicitation": asks(json!([{"answer": question()}])),
        "test_elicitation_sep1034_defaults": asks(json!([{"answer": defaults}])),
        "test_elicitation_sep1330_enums": asks(json!([{"answer": choices}])),
        "test_input_required_result_elicitation": asks(json!([{"user_name": question()}])),
        "test_input_required_result_sampling": asks(json!([{"capital_question": sampling}])),
        "test_input_required_result_list_roots": asks(json!([{"client_roots": roots}])),
        "test_input_required_result_request_state": asks(json!([{"confirm": question()}])),
        "test_input_required_result_tampered_state": asks(json!([{"confirm": question()}])),
        "test_input_required_result_multi_round": asks(json!([{"step1": question()}, {"step2": question()}])),
        "test_input_required_result_multiple_inputs": asks(json!([{"a": question(), "b": sampling, "c": roots}])),
        "test_input_required_result_capabilities": {"asks": [{"a": question(), "b": sampling}], "optional": true},
    })
}

fn prompts() -> Value {
    let message = |block: &Value| json!({"role": "user", "content": block});
    let says = |blocks: &[Value]| json!({"result": {"messages": Vec::from_iter(blocks.iter().map(message))}});
    let mut asking = says(&[text("{answers}")]);
    asking["asks"] = json!([{"user_context": question()}]);
    json!({
        "test_simple_prompt": says(&[text("A prompt.")]),
        "test_prompt_with_arguments": says(&[text("arg1='{arg1}', arg2='{arg2}'")]),
        "test_prompt_with_embedded_resource": says(&[embedded("{resourceUri}"), text("Read that.")]),
        "test_prompt_with_image": says(&[image(), text("Look at that.")]),
        "test_input_required_result_prompt": asking,
    })
}

fn resources() -> Value {
    let holds = |uri: &str, mime_type: &str, key: &str, body: &str| {
        let content = json!({"uri": uri, "mimeType": mime_type, key: body});
        json!({"result": {"contents": [content]}})
    };
    json!({
        "test://static-text": holds("test://static-text", "text/plain", "text", "Static text."),
        "test://static-binary": holds("test://static-binary", "image/png", "blob", PNG),
        "test://watched-resource": holds("test://watched-resource", "text/plain", "text", "Watched text."),
    })
}

/// Returns everything that the suite calls, in the form that [`crate::Upstream::offer`] takes.
pub fn offers() -> Value {
    let template = json!({"uriTemplate": "test://template/{id}/data", "name": "data", "description": "By id."});
    let mut offers = json!({"resourceTemplates": [template]});
    let filled = "test://template/123/data";
    offers["plays"][filled] = json!({"result": {"contents": [{"uri": filled, "text": r#"{"id":"123"}"#}]}});
    for (field, key, plays) in
        [("tools", "name", tools()), ("prompts", "name", prompts()), ("resources", "uri", resources())]
    {
        let mut entries = Vec::new();
        for (name, play) in plays.as_object().into_iter().flatten() {
            entries.push(json!({"name": name, key: name, "description": "For the suite."}));
            offers["plays"][name] = play.clone();
        }
        offers[field] = entries.into();
    }
    offers
}
