//! The `Runtime` domain: JavaScript's execution contexts, its values and its console.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{command::commands, dom::BackendNode};

commands! {
    "Runtime.callFunctionOn": CallFunctionOn<'_> => Evaluation;
    "Runtime.callFunctionOn": CallFunctionForNodes<'_> => NodesEvaluation;
    "Runtime.enable": Enable;
    "Runtime.evaluate": Evaluate<'_> => Evaluation;
    "Runtime.getProperties": GetProperties<'_> => Properties;
    "Runtime.releaseObject": ReleaseObject<'_>;
    "Runtime.releaseObjectGroup": ReleaseObjectGroup<'_>;
    "Runtime.runIfWaitingForDebugger": RunIfWaitingForDebugger;
    "Runtime.terminateExecution": TerminateExecution;
}

/// Calls a function in a context, or with an object as its `this`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallFunctionOn<'a> {
    pub(crate) function_declaration: &'a str,
    pub(crate) arguments: Vec<CallArgument<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unique_context_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) object_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) object_group: Option<&'a str>,
    pub(crate) await_promise: bool,
    pub(crate) return_by_value: bool,
    pub(crate) user_gesture: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum CallArgument<'a> {
    Value(Value),
    ObjectId(&'a str),
}

/// Calls a function that returns a list of elements, and has Chromium describe each with its shadow root.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallFunctionForNodes<'a> {
    function_declaration: &'a str,
    unique_context_id: &'a str,
    serialization_options: SerializationOptions,
}

impl<'a> CallFunctionForNodes<'a> {
    pub(crate) fn new(unique_context_id: &'a str, function_declaration: &'a str) -> Self {
        let additional_parameters = NodeSerialization { include_shadow_tree: "all", max_node_depth: 0 };
        let serialization_options = SerializationOptions { serialization: "deep", additional_parameters };
        Self { function_declaration, unique_context_id, serialization_options }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SerializationOptions {
    serialization: &'static str,
    additional_parameters: NodeSerialization,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeSerialization {
    include_shadow_tree: &'static str,
    max_node_depth: u32,
}

#[derive(Deserialize)]
pub(crate) struct NodesEvaluation {
    pub(crate) result: NodeList,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeList {
    pub(crate) object_id: Option<String>,
    deep_serialized_value: Option<DeepSerialized<Vec<DeepSerialized<Node>>>>,
}

/// An error has no value, and nor has a node that was described earlier in the same reply.
#[derive(Deserialize)]
struct DeepSerialized<T> {
    value: Option<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    node_type: u8,
    backend_node_id: i64,
    shadow_root: Option<DeepSerialized<BackendNode>>,
}

impl NodeList {
    /// Gives the first node, if that is a document.
    pub(crate) fn document(&self) -> Option<BackendNode> {
        const DOCUMENT_NODE: u8 = 9;
        let first = self.deep_serialized_value.as_ref()?.value.as_ref()?.first()?.value.as_ref()?;
        if first.node_type == DOCUMENT_NODE {
            Some(BackendNode { backend_node_id: first.backend_node_id })
        } else {
            None
        }
    }

    pub(crate) fn into_shadow_roots(self) -> Vec<BackendNode> {
        let elements = self.deep_serialized_value.and_then(|list| list.value).unwrap_or_default();
        elements.into_iter().filter_map(|element| element.value?.shadow_root?.value).collect()
    }
}

#[derive(Serialize)]
pub(crate) struct Enable {}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Evaluate<'a> {
    pub(crate) expression: &'a str,
    /// Without an id, the expression runs in the page's own world of the main frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unique_context_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) object_group: Option<&'a str>,
    pub(crate) await_promise: bool,
    pub(crate) return_by_value: bool,
    /// Whether, as in the console, `let` may be declared again and `await` works at the top level.
    pub(crate) repl_mode: bool,
}

impl Evaluate<'static> {
    /// Makes a command that does nothing. Its reply shows that the page has taken all the commands before it.
    pub(crate) fn ping() -> Self {
        Self { expression: "0", ..Self::default() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Evaluation {
    pub(crate) result: RemoteObject,
    pub(crate) exception_details: Option<Box<ExceptionDetails>>,
}

impl Evaluation {
    /// Returns the message and the stack of the error that was thrown, if one was.
    pub(crate) fn error_description(&self) -> Option<&str> {
        self.exception_details.as_ref()?.exception.as_ref()?.description.as_deref()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetProperties<'a> {
    pub(crate) object_id: &'a str,
    pub(crate) own_properties: bool,
}

#[derive(Deserialize)]
pub(crate) struct Properties {
    pub(crate) result: Vec<PropertyDescriptor>,
}

#[derive(Deserialize)]
pub(crate) struct PropertyDescriptor {
    pub(crate) name: String,
    /// A getter has no value.
    pub(crate) value: Option<RemoteObject>,
    pub(crate) enumerable: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReleaseObject<'a> {
    pub(crate) object_id: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReleaseObjectGroup<'a> {
    pub(crate) object_group: &'a str,
}

#[derive(Serialize)]
pub(crate) struct RunIfWaitingForDebugger {}

#[derive(Serialize)]
pub(crate) struct TerminateExecution {}

/// A value of the page's: a primitive itself, or a description of an object and a handle on it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RemoteObject {
    /// What `typeof` gives.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) subtype: Option<String>,
    pub(crate) class_name: Option<String>,
    /// JavaScript's `null` is `Some(Value::Null)`, and its `undefined` is `None`.
    #[serde(default, deserialize_with = "some_value")]
    pub(crate) value: Option<Value>,
    /// A number that JSON cannot write, such as `NaN`.
    pub(crate) unserializable_value: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) object_id: Option<String>,
    pub(crate) preview: Option<ObjectPreview>,
}

fn some_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl RemoteObject {
    pub(crate) fn as_str(&self) -> Option<&str> {
        self.value.as_ref()?.as_str()
    }
}

/// A [`RemoteObject`] of which only the handle is used.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectHandle {
    pub(crate) object_id: String,
}

/// The first few properties of an object, one level deep.
#[derive(Deserialize)]
pub(crate) struct ObjectPreview {
    /// Whether the object has more properties than these.
    pub(crate) overflow: bool,
    pub(crate) properties: Vec<PropertyPreview>,
}

#[derive(Deserialize)]
pub(crate) struct PropertyPreview {
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) subtype: Option<String>,
    /// A long value is cut in its middle, and a getter has none.
    pub(crate) value: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExceptionDetails {
    pub(crate) text: String,
    pub(crate) line_number: i64,
    pub(crate) url: Option<String>,
    pub(crate) exception: Option<RemoteObject>,
    pub(crate) execution_context_id: Option<i64>,
}

#[derive(Deserialize)]
pub(crate) struct ExecutionContextCreated {
    pub(crate) context: ExecutionContext,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExecutionContext {
    /// The next document, in another process, may have the same id, but never the same `unique_id`.
    pub(crate) id: i64,
    pub(crate) unique_id: String,
    pub(crate) origin: String,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) aux_data: ExecutionContextAuxData,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExecutionContextAuxData {
    /// Whether this is the page's own world.
    pub(crate) is_default: bool,
    pub(crate) frame_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExecutionContextDestroyed {
    pub(crate) execution_context_unique_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConsoleApiCalled {
    /// The console's function, such as `log` or `warning`.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) args: Vec<RemoteObject>,
    pub(crate) execution_context_id: i64,
    pub(crate) stack_trace: Option<StackTrace>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StackTrace {
    pub(crate) call_frames: Vec<CallFrame>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallFrame {
    pub(crate) url: String,
    pub(crate) line_number: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExceptionThrown {
    pub(crate) exception_details: Box<ExceptionDetails>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_is_told_from_undefined() {
        let value = |json| serde_json::from_str::<RemoteObject>(json).unwrap().value;
        assert_eq!(value(r#"{"type": "object", "subtype": "null", "value": null}"#), Some(Value::Null));
        assert_eq!(value(r#"{"type": "undefined"}"#), None);
    }
}
