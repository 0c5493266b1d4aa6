//! Checks the names and the JSON that may be stored, and converts stored values for a reply.

use std::ops::Deref;

use guichet_core::{
    error::{ToolError, ToolResult},
    json::check_numbers,
    tool::builtin::given,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const MAX_NAME_BYTES: usize = 2048;
pub(crate) const MAX_DATA_BYTES: usize = 4 << 20;
const MAX_DATA_DEPTH: usize = 64;

// Holds a key, or the name of a collection, a queue or a document. A doc comment here would show in the tools' schemas.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains('\0') {
            Ok(Self(text))
        } else {
            Err(format!("a name or a key has 1 to {MAX_NAME_BYTES} bytes, and no NUL"))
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
    let Some(text) = given(argument) else { return Ok(None) };
    match Name::try_from(text.to_owned()) {
        Ok(Name(name)) => Ok(Some(name)),
        Err(reason) => Err(ToolError::invalid(format!("That cannot be stored: {reason}."))),
    }
}

/// Checks `data` against the limits, and returns it as the database takes it.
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

/// Spells a time of the database's in RFC 3339.
pub(crate) fn format_time(microseconds: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_has_1_to_2048_bytes_and_no_nul() {
        let names = ["a".to_owned(), "é".repeat(1024), String::new(), "é".repeat(1025), "a\0b".to_owned()];
        assert_eq!(names.map(|name| Name::try_from(name).is_ok()), [true, true, false, false, false]);
    }

    #[test]
    fn an_empty_optional_name_is_no_name() {
        assert_eq!(optional_name(&Some(String::new())), Ok(None));
    }

    #[test]
    fn data_may_nest_64_levels_and_no_more() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
        assert!(to_json(&nested(64)).is_ok());
        assert_eq!(to_json(&nested(65)).unwrap_err().message, "The data nests deeper than the limit of 64 levels.");
    }

    #[test]
    fn a_time_is_shown_to_the_millisecond() {
        assert_eq!(format_time(86_400_001_999), "1970-01-02T00:00:00.001Z");
    }
}
