//! Shortens JSON value by value, so that no long value crowds out the others. The result is still JSON.

use std::io;

use serde_json::Value;

/// No entry is given fewer characters than this. Entries that would be are left out, and counted.
const MIN_ENTRY_CHARS: usize = 40;
/// This is room for the count of the entries that are left out.
const COUNT_CHARS: usize = 24;
const MAX_KEY_CHARS: usize = 100;

/// `value`, in at most `max_chars` characters of compact JSON. That must be 40 or more.
pub fn shorten(value: &Value, max_chars: usize) -> Value {
    match value {
        _ if fits(value, max_chars) => value.clone(),
        Value::String(text) => shorten_text(text, max_chars).into(),
        Value::Array(items) => {
            let mut kept = share_out(items.iter().map(|item| (0, item)), max_chars);
            if kept.len() < items.len() {
                kept.push(format!("… {} more", items.len() - kept.len()).into());
            }
            kept.into()
        }
        Value::Object(fields) => {
            let key = |key: &String| shorten_text(key, MAX_KEY_CHARS);
            let entries = fields.iter().map(|(name, field)| (size(&key(name).into(), MAX_KEY_CHARS) + 1, field));
            let kept = share_out(entries, max_chars);
            let rest = (kept.len() < fields.len()).then(|| format!("{} more", fields.len() - kept.len()));
            fields.keys().map(key).zip(kept).chain(rest.map(|rest| ("…".to_owned(), rest.into()))).collect()
        }
        Value::Number(number) => shorten_text(number.as_str(), max_chars).into(),
        Value::Null | Value::Bool(_) => value.clone(),
    }
}

pub fn fits(value: &Value, max_chars: usize) -> bool {
    size(value, max_chars) <= max_chars
}

/// Shortens the first entries, as many as have room. Each comes with the size of its key. Short ones stay whole, and
/// the long ones get equal shares of what is left.
fn share_out<'a>(mut entries: impl ExactSizeIterator<Item = (usize, &'a Value)>, max_chars: usize) -> Vec<Value> {
    // The brackets take two characters, and the last entry has no comma.
    let mut room = max_chars - 1;
    let mut reserved = 0;
    let mut kept = Vec::new();
    while let Some((key_size, value)) = entries.next() {
        let value_size = size(value, max_chars);
        let least = value_size.min(MIN_ENTRY_CHARS);
        let for_the_count = if entries.len() > 0 { COUNT_CHARS } else { 0 };
        if reserved + key_size + least + 1 + for_the_count > room {
            room -= COUNT_CHARS;
            break;
        }
        room -= key_size + 1;
        reserved += least;
        kept.push((value, value_size));
    }
    let mut by_size = Vec::from_iter(0..kept.len());
    by_size.sort_by_key(|&index| kept[index].1);
    let mut shortened = vec![Value::Null; kept.len()];
    for (done, &index) in by_size.iter().enumerate() {
        let (value, value_size) = kept[index];
        let share = value_size.min(room / (kept.len() - done));
        shortened[index] = shorten(value, share);
        room -= share;
    }
    shortened
}

/// Keeps the beginning and the end, so that padding in front hides nothing.
fn shorten_text(text: &str, max_chars: usize) -> String {
    let between_quotes = max_chars - 2;
    if bytes_within(text.chars(), between_quotes) == text.len() {
        return text.to_owned();
    }
    let for_the_end = between_quotes / 4;
    let beginning = &text[..bytes_within(text.chars(), between_quotes - 1 - for_the_end)];
    let end = &text[text.len() - bytes_within(text.chars().rev(), for_the_end)..];
    format!("{beginning}…{end}")
}

/// How many bytes the first of `characters` have that JSON writes in `max_chars` characters.
fn bytes_within(characters: impl Iterator<Item = char>, max_chars: usize) -> usize {
    let mut used = 0;
    let within = characters.take_while(|character| {
        used += match character {
            '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
            ..' ' => 6,
            _ => 1,
        };
        used <= max_chars
    });
    within.map(char::len_utf8).sum()
}

/// The characters of compact JSON. The count stops soon after `enough`.
fn size(value: &Value, enough: usize) -> usize {
    let mut counter = CharCounter { chars: 0, enough };
    if serde_json::to_writer(&mut counter, value).is_ok() { counter.chars } else { enough + 1 }
}

struct CharCounter {
    chars: usize,
    enough: usize,
}

impl io::Write for CharCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let starts_a_char = |byte: &&u8| **byte & 0b1100_0000 != 0b1000_0000;
        self.chars += bytes.iter().filter(starts_a_char).take(self.enough + 1).count();
        if self.chars > self.enough { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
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
        let expected = r#"{"text":"a--------------------------------…----------z","list":[7,7,7,7,7,7,7,7,7,7,7,"… 489 more"],"key":"k"}"#;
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
