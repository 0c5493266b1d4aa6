//! Reads other people's JSON. Numbers are kept as they were written, so that none loses a digit.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Number, Value, json};

use crate::error::{ToolError, ToolResult};

const MAX_NUMBER_CHARS: usize = 400;
const MAX_EXPONENT_DIGITS: usize = 3;
/// serde_json reads an object with this one key as the number that its value spells.
const NUMBER_TOKEN: &str = "$serde_json::private::Number";

/// Half a character, as JavaScript and Python write it when a text was cut, becomes U+FFFD.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&without_lone_surrogates(json)))
}

pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("a valid pattern"));
    ESCAPE.replace_all(json, |found: &Captures<'_>| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned())
}

/// Refuses a number that a schema's check or a database's sort could not take.
pub fn check_numbers(value: &Value) -> ToolResult<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(check_numbers),
        Value::Object(fields) => fields.values().try_for_each(check_numbers),
        Value::Number(number) if !is_within_limits(number) => Err(ToolError::invalid(format!(
            "A number is past the limits: {MAX_NUMBER_CHARS} characters, a size of 1e308 and an exponent of \
             {MAX_EXPONENT_DIGITS} digits. Write it as text."
        ))),
        _ => Ok(()),
    }
}

fn is_within_limits(number: &Number) -> bool {
    let text = number.as_str();
    let exponent = text.split_once(['e', 'E']).map_or("", |(_, exponent)| exponent.trim_start_matches(['+', '-']));
    text.len() <= MAX_NUMBER_CHARS && exponent.len() <= MAX_EXPONENT_DIGITS && number.as_f64().is_some()
}

/// Reads an `f64` inside a flattened struct, where serde would take only its shortest spelling.
pub fn float<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Number::deserialize(deserializer)?.as_f64().ok_or_else(|| D::Error::custom("the number is too large"))
}

/// Respells the numbers that serde cannot pass to a flattened struct: a float such as `1.50` where `schema` declares a
/// number, and elsewhere an integer of more than 64 bits.
pub(crate) fn for_flattened_fields(
    schema: Option<&Map<String, Value>>,
    fields: &Map<String, Value>,
) -> Map<String, Value> {
    let declared = |name: &str| schema?.get("properties")?.get(name);
    fields.iter().map(|(name, field)| (name.clone(), respelled(declared(name), field))).collect()
}

fn respelled(schema: Option<&Value>, value: &Value) -> Value {
    match value {
        Value::Object(fields) => for_flattened_fields(schema.and_then(Value::as_object), fields).into(),
        Value::Array(items) => {
            items.iter().map(|item| respelled(schema.and_then(|it| it.get("items")), item)).collect()
        }
        Value::Number(number) if number.is_i64() || number.is_u64() => value.clone(),
        Value::Number(number) if schema.is_some_and(|schema| schema["type"] == "number") => number.as_f64().into(),
        Value::Number(number) => json!({NUMBER_TOKEN: number.as_str()}),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_is_replaced_and_the_rest_kept() {
        assert_eq!(parse(r#""\ud83d \\ud83d \ud83d\ude00 \uDE00""#).unwrap(), "\u{fffd} \\ud83d 😀 \u{fffd}");
    }

    #[test]
    fn a_number_past_the_limits_is_refused() {
        let is_taken = |number: &str| check_numbers(&parse(&format!("{{\"a\":[{number}]}}")).unwrap()).is_ok();
        assert_eq!(["1e308", "1e-999", &"9".repeat(308)].map(is_taken), [true; 3]);
        assert_eq!(["1e309", "1e-1000", &format!("0.{}", "1".repeat(399))].map(is_taken), [false; 3]);
    }
}
