//! Reads other people's JSON. Numbers are kept as they were written, so that none loses a digit.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Match, Regex};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Number, Value, json};

use crate::{
    blocking,
    error::{ToolError, ToolResult},
};

/// Limits the JSON of a server, a page or one record of a file.
pub const MAX_VALUES: usize = 2_000_000;
const MAX_NUMBER_CHARS: usize = 400;
const MAX_EXPONENT_DIGITS: usize = 3;
/// serde_json reads an object with this one key as the number that its value spells.
const NUMBER_TOKEN: &str = "$serde_json::private::Number";

/// Matches the escape of a UTF-16 surrogate, which is one half of a character.
static SURROGATE_ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}").expect("a valid pattern"));

/// How deep some JSON nests and how many values it has, which are found without building it. A value takes a hundred
/// bytes of memory or more, however short its text is.
#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    pub depth: usize,
    /// This counts the items of arrays and the fields of objects. An empty array or object counts as having one.
    pub values: usize,
}

impl Shape {
    pub fn of(json: &[u8]) -> Self {
        let mut shape = Self::default();
        let mut depth = 0_usize;
        let mut is_in_string = false;
        let mut bytes = json.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' if is_in_string => {
                    // The escaped byte may be a quote.
                    bytes.next();
                }
                _ if is_in_string => {}
                b'[' | b'{' => {
                    depth += 1;
                    shape.depth = shape.depth.max(depth);
                    shape.values += 1;
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' => shape.values += 1,
                _ => {}
            }
        }
        shape
    }
}

/// Looks only at JSON that is long enough to have that many values.
pub fn has_more_values_than(max_values: usize, json: &[u8]) -> bool {
    json.len() > max_values && blocking::run(|| Shape::of(json).values > max_values)
}

/// Parses JSON of at most [`MAX_VALUES`] that may hold half a character. See [`without_lone_surrogates`].
pub fn parse(json: &str) -> serde_json::Result<Value> {
    if has_more_values_than(MAX_VALUES, json.as_bytes()) {
        return Err(Error::custom(format!("it has more values than the limit of {MAX_VALUES}")));
    }
    serde_json::from_str(&without_lone_surrogates(json))
}

/// Replaces each escaped surrogate that lacks its other half with U+FFFD. JavaScript and Python write those when a
/// text was cut inside a character, and serde_json refuses them. The JSON is copied only if it has one.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    // These searches are quicker than the pattern on text that is full of other escapes.
    if !json.contains(r"\ud") && !json.contains(r"\uD") {
        return Cow::Borrowed(json);
    }
    let mut surrogates = SURROGATE_ESCAPE.find_iter(json).filter(|found| !is_escaped(json, found.start())).peekable();
    let mut mended = String::new();
    let mut copied_bytes = 0;
    while let Some(surrogate) = surrogates.next() {
        let other_half = surrogates.next_if(|next| is_surrogate_pair(&surrogate, next));
        if other_half.is_none() {
            mended.push_str(&json[copied_bytes..surrogate.start()]);
            mended.push(char::REPLACEMENT_CHARACTER);
            copied_bytes = surrogate.end();
        }
    }
    if mended.is_empty() { Cow::Borrowed(json) } else { Cow::Owned(mended + &json[copied_bytes..]) }
}

/// Whether the character at `index` follows an odd number of backslashes.
fn is_escaped(json: &str, index: usize) -> bool {
    let backslashes = json[..index].bytes().rev().take_while(|byte| *byte == b'\\').count();
    backslashes % 2 == 1
}

fn is_surrogate_pair(first: &Match<'_>, second: &Match<'_>) -> bool {
    let is_high = |escape: &Match<'_>| matches!(escape.as_str().as_bytes()[3], b'8' | b'9' | b'a' | b'b' | b'A' | b'B');
    first.end() == second.start() && is_high(first) && !is_high(second)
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
    let field_schema = |name: &str| schema?.get("properties")?.get(name);
    fields.iter().map(|(name, field)| (name.clone(), respell_numbers(field_schema(name), field))).collect()
}

fn respell_numbers(schema: Option<&Value>, value: &Value) -> Value {
    match value {
        Value::Object(fields) => for_flattened_fields(schema.and_then(Value::as_object), fields).into(),
        Value::Array(items) => {
            let item_schema = schema.and_then(|schema| schema.get("items"));
            items.iter().map(|item| respell_numbers(item_schema, item)).collect()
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
    fn brackets_and_commas_in_strings_are_not_counted() {
        let cases = [(r#""[[,""#, 0, 0), (r#"["\"[[,", {"a": 1}]"#, 2, 3), (r#"["\\", [[]]]"#, 3, 4), ("[][][]", 1, 3)];
        for (json, depth, values) in cases {
            assert_eq!(Shape::of(json.as_bytes()), Shape { depth, values }, "{json}");
        }
        assert_eq!([2, 3].map(|max_values| has_more_values_than(max_values, b"[1,2,3]")), [true, false]);
    }

    #[test]
    fn json_of_too_many_values_is_not_parsed() {
        let error = parse(&format!("[{}0]", "0,".repeat(MAX_VALUES))).unwrap_err();
        assert_eq!(error.to_string(), "it has more values than the limit of 2000000");
    }

    #[test]
    fn half_a_character_is_replaced_and_the_rest_kept() {
        assert_eq!(parse(r#""\ud83d \\ud83d \ud83d\ude00 \uDE00""#).unwrap(), "\u{fffd} \\ud83d 😀 \u{fffd}");
    }

    #[test]
    fn halves_pair_up_only_side_by_side_with_the_high_one_first() {
        let cases = [
            (r"\ude00\ud83d", "\u{fffd}\u{fffd}"),
            (r"\ud83d\ud83d\ude00", "\u{fffd}\\ud83d\\ude00"),
            (r"\ud83d \ude00", "\u{fffd} \u{fffd}"),
            (r"\\ud83d\ude00", "\\\\ud83d\u{fffd}"),
            (r"\\\ud83d", "\\\\\u{fffd}"),
        ];
        for (json, mended) in cases {
            assert_eq!(without_lone_surrogates(json), mended, "{json}");
        }
    }

    #[test]
    fn json_with_nothing_to_mend_is_not_copied() {
        for json in [r#""a\\b\u00e9""#, r#""\ud55c""#, r#""\uD83D\uDE00""#, r#""\\ud83d""#] {
            assert!(matches!(without_lone_surrogates(json), Cow::Borrowed(_)), "{json}");
        }
    }

    #[test]
    fn a_number_past_the_limits_is_refused() {
        let is_taken = |number: &str| check_numbers(&parse(&format!("{{\"a\":[{number}]}}")).unwrap()).is_ok();
        assert_eq!(["1e308", "1e-999", &"9".repeat(308)].map(is_taken), [true; 3]);
        assert_eq!(["1e309", "1e-1000", &format!("0.{}", "1".repeat(399))].map(is_taken), [false; 3]);
    }
}
