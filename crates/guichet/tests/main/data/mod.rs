//! Records, queues and the search index, and their import and export.

mod exchange;
mod numbers;
mod queues;
mod search;
mod store;

use serde_json::Value;

/// Collects one field of each item in a list.
fn field(list: &Value, name: &str) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}
