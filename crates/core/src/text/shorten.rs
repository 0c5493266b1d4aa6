//! Shortens JSON value by value, so that no long value crowds out the others. The result is still JSON.

use std::io;

use serde_json::{Map, Value};

/// An entry that would get fewer characters than this is left out and counted.
const MIN_ENTRY_CHARS: usize = 40;
/// This much room is reserved for the count of the entries that are left out.
const OMITTED_COUNT_CHARS: usize = 24;
const MAX_KEY_CHARS: usize = 100;

/// Shortens `value` to at most `max_chars` characters of compact JSON. `max_chars` must be 40 or more.
pub fn shorten(value: &Value, max_chars: usize) -> Value {
    if fits(value, max_chars) {
        return value.clone();
    }
    match value {
        Value::String(text) => shorten_text(text, max_chars).into(),
        Value::Array(items) => shorten_array(items, max_chars).into(),
        Value::Object(fields) => shorten_object(fields, max_chars).into(),
        Value::Number(number) => shorten_text(number.as_str(), max_chars).into(),
        Value::Null | Value::Bool(_) => value.clone(),
    }
}

/// Whether `value` has at most `max_chars` characters as compact JSON.
pub fn fits(value: &Value, max_chars: usize) -> bool {
    count_json_chars(value, max_chars) <= max_chars
}

fn shorten_array(items: &[Value], max_chars: usize) -> Vec<Value> {
    let entries = items.iter().map(|value| Entry { key_chars: 0, value });
    let mut shortened = shorten_entries(entries, max_chars);
    let omitted = items.len() - shortened.len();
    if omitted > 0 {
        shortened.push(format!("… {omitted} more").into());
    }
    shortened
}

fn shorten_object(fields: &Map<String, Value>, max_chars: usize) -> Map<String, Value> {
    let shorten_key = |key: &String| shorten_text(key, MAX_KEY_CHARS);
    let entries = fields.iter().map(|(key, value)| {
        let key_chars = count_json_chars(&shorten_key(key).into(), MAX_KEY_CHARS) + ":".len();
        Entry { key_chars, value }
    });
    let values = shorten_entries(entries, max_chars);
    let omitted = fields.len() - values.len();
    let mut shortened = Map::from_iter(fields.keys().map(shorten_key).zip(values));
    if omitted > 0 {
        shortened.insert("…".to_owned(), format!("{omitted} more").into());
    }
    shortened
}

/// An item of an array or a field of an object.
struct Entry<'a> {
    /// Counts the key with its quotes and its colon.
    key_chars: usize,
    value: &'a Value,
}

struct MeasuredValue<'a> {
    value: &'a Value,
    chars: usize,
}

/// Shortens the values of the first entries, as many as have room.
fn shorten_entries<'a>(mut entries: impl ExactSizeIterator<Item = Entry<'a>>, max_chars: usize) -> Vec<Value> {
    // The brackets take two characters, and the last entry has no comma.
    let mut room = max_chars - 1;
    let mut reserved = 0;
    let mut included = Vec::new();
    while let Some(Entry { key_chars, value }) = entries.next() {
        let chars = count_json_chars(value, max_chars);
        let min_chars = chars.min(MIN_ENTRY_CHARS);
        let overhead = key_chars + ",".len();
        let count_chars = if entries.len() > 0 { OMITTED_COUNT_CHARS } else { 0 };
        if reserved + overhead + min_chars + count_chars > room {
            room -= OMITTED_COUNT_CHARS;
            break;
        }
        room -= overhead;
        reserved += min_chars;
        included.push(MeasuredValue { value, chars });
    }
    share_room(&included, room)
}

/// Keeps the short values whole, and gives the long ones equal shares of what is left of `room`.
fn share_room(values: &[MeasuredValue<'_>], mut room: usize) -> Vec<Value> {
    let mut shortest_first = Vec::from_iter(0..values.len());
    shortest_first.sort_by_key(|&index| values[index].chars);
    let mut shortened = vec![Value::Null; values.len()];
    for (rank, &index) in shortest_first.iter().enumerate() {
        let MeasuredValue { value, chars } = values[index];
        let share = chars.min(room / (values.len() - rank));
        shortened[index] = shorten(value, share);
        room -= share;
    }
    shortened
}

/// Keeps the beginning and the end, so that padding in front hides nothing.
fn shorten_text(text: &str, max_chars: usize) -> String {
    let chars_between_quotes = max_chars - 2;
    if fitting_bytes(text.chars(), chars_between_quotes) == text.len() {
        return text.to_owned();
    }
    let end_chars = chars_between_quotes / 4;
    let beginning_chars = chars_between_quotes - 1 - end_chars;
    let beginning = &text[..fitting_bytes(text.chars(), beginning_chars)];
    let end = &text[text.len() - fitting_bytes(text.chars().rev(), end_chars)..];
    format!("{beginning}…{end}")
}

/// Takes as many of `characters` as JSON can write in `max_chars` characters, and counts their bytes.
fn fitting_bytes(characters: impl Iterator<Item = char>, max_chars: usize) -> usize {
    let mut json_chars = 0;
    let mut bytes = 0;
    for character in characters {
        json_chars += match character {
            '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
            ..' ' => 6,
            _ => 1,
        };
        if json_chars > max_chars {
            break;
        }
        bytes += character.len_utf8();
    }
    bytes
}

/// Counts the characters of `value` as compact JSON. It stops past `max_chars`, and then gives `max_chars + 1`.
fn count_json_chars(value: &Value, max_chars: usize) -> usize {
    let mut counter = CharCounter { chars: 0, max_chars };
    if serde_json::to_writer(&mut counter, value).is_ok() { counter.chars } else { max_chars + 1 }
}

/// Counts the characters that are written to it, and fails once there are too many.
struct CharCounter {
    chars: usize,
    max_chars: usize,
}

impl io::Write for CharCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let starts_a_char = |byte: &&u8| **byte & 0b1100_0000 != 0b1000_0000;
        self.chars += bytes.iter().filter(starts_a_char).take(self.max_chars + 1).count();
        if self.chars > self.max_chars { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn long_values_share_what_the_short_ones_leave() {
        let value = json!({"text": format!("a{}z", "-".repeat(500)), "list": vec![7; 500], "key": "k"});
        let expected = concat!(
            r#"{"text":"a--------------------------------…----------z","#,
            r#""list":[7,7,7,7,7,7,7,7,7,7,7,"… 489 more"],"key":"k"}"#,
        );
        assert_eq!(shorten(&value, 121).to_string(), expected);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![any::<f64>().prop_map(Value::from), "(?s).{0,300}".prop_map(Value::from)];
        leaf.prop_recursive(4, 60, 12, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..12).prop_map(Value::from),
                prop::collection::vec(("(?s).{0,120}", inner), 0..12).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_result_keeps_to_the_limit(value in any_json(), max_chars in 40..2000_usize) {
            let shortened = shorten(&value, max_chars);
            prop_assert!(shortened.to_string().chars().count() <= max_chars);
            prop_assert_eq!(shortened == value, value.to_string().chars().count() <= max_chars);
        }

        #[test]
        fn no_value_crowds_out_a_short_one(before in any_json(), after in any_json(), key in "[a-z]{1,30}") {
            prop_assert_eq!(&shorten(&json!({"a": before, "key": key, "z": after}), 200)["key"], &json!(key));
        }
    }
}
