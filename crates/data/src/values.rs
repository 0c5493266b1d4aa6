//! The names and the JSON that may be stored.

use std::ops::Deref;

use guichet_core::{
    error::{ToolError, ToolResult},
    json::check_numbers,
    tool::builtin::given,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const MAX_NAME_LENGTH: usize = 2048;
pub(crate) const MAX_DATA_BYTES: usize = 4 << 20;
const MAX_DATA_DEPTH: usize = 64;

// A key, or the name of a collection, a queue or a document.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if (1..=MAX_NAME_LENGTH).contains(&text.len()) && !text.contains('\0') {
            Ok(Self(text))
        } else {
            Err(format!("a name or a key has 1 to {MAX_NAME_LENGTH} bytes, and no NUL"))
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(crate) fn optional_name(argument: &Option<String>) -> ToolResult<Option<String>> {
    let name = given(argument).map(|text| Name::try_from(text.to_owned())).transpose();
    Ok(name.map_err(|why| ToolError::invalid(format!("That cannot be stored: {why}.")))?.map(|name| name.0))
}

/// `data` as the database takes it.
pub(crate) fn to_json(data: &Value) -> ToolResult<String> {
    check_numbers(data)?;
    let json = data.to_string();
    if json.len() > MAX_DATA_BYTES {
        let limit = MAX_DATA_BYTES >> 20;
        return Err(ToolError::invalid(format!(
            "The data is larger than the limit of {limit} MiB. Store it in parts."
        )));
    }
    if nests_within(data, MAX_DATA_DEPTH) {
        Ok(json)
    } else {
        Err(ToolError::invalid(format!("The data nests deeper than the limit of {MAX_DATA_DEPTH} levels.")))
    }
}

fn nests_within(data: &Value, levels: usize) -> bool {
    match data {
        Value::Array(items) => levels > 0 && items.iter().all(|item| nests_within(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| nests_within(field, levels - 1)),
        _ => true,
    }
}

pub(crate) fn from_json(json: &str) -> ToolResult<Value> {
    serde_json::from_str(json)
        .map_err(|_| ToolError::failed("The database holds data that is not JSON. Tell the user."))
}

/// A time of the database's, in RFC 3339.
pub(crate) fn time(microseconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default())
}
