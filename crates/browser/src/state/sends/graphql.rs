//! Names the GraphQL operations of a send. The kind is read from the document, so that an answer for a query never
//! covers a mutation of the same name.

use std::sync::LazyLock;

use guichet_core::text::as_text;
use regex::Regex;
use serde_json::Value;

const KINDS: [&str; 3] = ["query", "mutation", "subscription"];
/// These name a document that the server has stored.
const STORED_DOCUMENT_IDS: [&str; 4] = ["/extensions/persistedQuery/sha256Hash", "/doc_id", "/documentId", "/queryId"];

/// Names the operations in the fields of one request or of a batch. There are none if they are not GraphQL.
pub(super) fn operations(fields: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for request in fields.as_array().map_or(std::slice::from_ref(fields), Vec::as_slice) {
        // A field that is given twice is a list.
        let documents = request["query"].as_array().map_or(std::slice::from_ref(&request["query"]), Vec::as_slice);
        let defined = Vec::from_iter(documents.iter().filter_map(Value::as_str).flat_map(operations_in_document));
        if defined.len() != 1 && !request["operationName"].is_null() {
            names.push(format!("operation {}", as_text(&request["operationName"])));
        }
        names.extend(defined);
        names.extend(
            STORED_DOCUMENT_IDS.iter().filter_map(|id| request.pointer(id)).map(|id| format!("stored {}", as_text(id))),
        );
        // An upload has its request as JSON in this field.
        if let Some(Ok(inner)) = request["operations"].as_str().map(serde_json::from_str::<Value>) {
            names.extend(operations(&inner));
        }
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// Names each operation by its kind, its name and its top fields, such as `query Search { issues }`.
pub(super) fn operations_in_document(document: &str) -> Vec<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"(?s)"""(?:\\"""|.)*?"""|"(?:[^"\\\n]|\\.)*"|#[^\r\n]*|[$@]?[_A-Za-z][_0-9A-Za-z]*|\.\.\.|[{}():]"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let tokens = TOKEN.find_iter(document).map(|token| token.as_str());
    let mut operations = Vec::new();
    let mut head = Vec::new();
    let mut top_fields = Vec::new();
    let mut braces = 0_usize;
    let mut parentheses = 0_usize;
    for token in tokens.filter(|token| !token.starts_with(['"', '#', '$', '@'])) {
        match token {
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            _ if parentheses > 0 => {}
            "{" => braces += 1,
            "}" if braces == 1 => {
                braces = 0;
                if head.is_empty() {
                    head.push("query");
                }
                if KINDS.contains(&head[0]) {
                    operations.push(format!("{} {{ {} }}", head.join(" "), top_fields.join(" ")));
                }
                head.clear();
                top_fields.clear();
            }
            "}" => braces = braces.saturating_sub(1),
            // What came before was an alias, which says nothing of what is asked for.
            ":" if braces == 1 => {
                top_fields.pop();
            }
            _ if braces == 0 => head.push(token),
            _ if braces == 1 => top_fields.push(token),
            _ => {}
        }
    }
    operations
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_operation_is_named_by_what_its_document_defines() {
        let cases = [
            (
                json!({"query": "query Find($a: In = {b: 1}) { hits: search(q: \"} mutation {\") { id } }"}),
                "query Find { search }",
            ),
            (
                json!({"query": "# query Find {\nmutation Find { drop }", "operationName": "Find"}),
                "mutation Find { drop }",
            ),
            (json!({"query": "{ me { ...F } } fragment F on User { id }"}), "query { me }"),
            (
                json!({"query": "query A { a } mutation B { b }", "operationName": "B"}),
                "mutation B { b }, operation B, query A { a }",
            ),
            (json!([{"query": "query A { a }"}, {"query": "mutation { b }"}]), "mutation { b }, query A { a }"),
            (
                json!({"operationName": "A", "extensions": {"persistedQuery": {"sha256Hash": "f0"}}}),
                "operation A, stored f0",
            ),
            (json!({"operations": r#"{"query": "mutation Up { up }"}"#}), "mutation Up { up }"),
            (json!({"query": "red shoes"}), ""),
            (json!([1, null]), ""),
        ];
        for (fields, expected) in cases {
            assert_eq!(operations(&fields).join(", "), expected, "{fields}");
        }
    }
}
