//! Looks up the fields of a request as PowerShell does, whatever their letter case.

use serde_json::Value;

pub(super) fn find_field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let (_, value) = object.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value)
}

/// A field that is missing is null.
pub(super) fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    find_field(object, key).unwrap_or(&Value::Null)
}
