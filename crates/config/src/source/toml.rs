//! Reads TOML into a type, with errors that are written for the operator.
//!
//! Serde hands the parts of a mistake, such as a key and the keys that are known, to the format's error type.
//! `toml_edit`'s own keeps only a sentence about Rust's types. So the parsed document is given to serde here, with an
//! error type that makes use of those parts.

use std::{fmt, ops::Range, vec};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, Visitor,
};
use toml_edit::{Document, Item, TableLike, Value};

use super::unknown_name;

#[derive(Debug)]
pub(super) struct TomlError {
    pub(super) message: String,
    pub(super) offset: Option<usize>,
}

pub(super) fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, TomlError> {
    let document = Document::parse(text).map_err(|error| TomlError {
        offset: error.span().map(|span| span.start),
        ..de::Error::custom(error.message())
    })?;
    T::deserialize(Node::of_item(document.as_item()))
}

impl de::Error for TomlError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: format!("{}.", message.to_string().trim_end().trim_end_matches('.')), offset: None }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self { message: unknown_name("key", key, known.iter().copied()), offset: None }
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self { message: unknown_name("value", value, known.iter().copied()), offset: None }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("invalid type: {found}, expected {}", in_plain_words(expected)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("invalid value: {found}, expected {}", in_plain_words(expected)))
    }
}

impl fmt::Display for TomlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for TomlError {}

/// A type describes itself to serde in Rust's terms, which mean nothing to whoever wrote the file.
fn in_plain_words(expected: &dyn Expected) -> String {
    let description = expected.to_string();
    let plain = match description.as_str() {
        "u32" => "a whole number, 0 or more",
        "a nonzero u32" => "a whole number, 1 or more",
        "a sequence" => "a list",
        "a boolean" => "true or false",
        "a map" => "a table",
        name if name.starts_with("struct ") => "a table",
        name if name.starts_with("enum ") => "a word in quotes",
        other => other,
    };
    plain.to_owned()
}

/// A key or a value of the document, and where it begins.
struct Node<'a> {
    content: Content<'a>,
    offset: Option<usize>,
}

enum Content<'a> {
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    /// No setting takes a date.
    Date,
    List(Vec<Node<'a>>),
    Table(Vec<(Node<'a>, Node<'a>)>),
}

impl<'a> Node<'a> {
    fn new(content: Content<'a>, span: Option<Range<usize>>) -> Self {
        Self { content, offset: span.map(|span| span.start) }
    }

    fn of_item(item: &'a Item) -> Self {
        let content = match item {
            Item::Value(value) => return Self::of_value(value),
            Item::Table(table) => Self::table_content(table),
            Item::ArrayOfTables(tables) => {
                Content::List(tables.iter().map(|table| Self::new(Self::table_content(table), table.span())).collect())
            }
            Item::None => Content::Table(Vec::new()),
        };
        Self::new(content, item.span())
    }

    fn of_value(value: &'a Value) -> Self {
        let content = match value {
            Value::String(text) => Content::Text(text.value()),
            Value::Integer(number) => Content::Integer(*number.value()),
            Value::Float(number) => Content::Float(*number.value()),
            Value::Boolean(flag) => Content::Boolean(*flag.value()),
            Value::Datetime(_) => Content::Date,
            Value::Array(values) => Content::List(values.iter().map(Self::of_value).collect()),
            Value::InlineTable(table) => Self::table_content(table),
        };
        Self::new(content, value.span())
    }

    fn table_content(table: &'a dyn TableLike) -> Content<'a> {
        let entry = |(name, item)| {
            let key = Self::new(Content::Text(name), table.key(name).and_then(|key| key.span()));
            let value = Self::of_item(item);
            // A table that only a dotted key implies stands where that key does.
            let offset = value.offset.or(key.offset);
            (key, Self { offset, ..value })
        };
        Content::Table(table.iter().map(entry).collect())
    }

    /// An error points at this node, unless it points at something inside it already.
    fn read<'de, Seed: DeserializeSeed<'de>>(self, seed: Seed) -> Result<Seed::Value, TomlError> {
        let offset = self.offset;
        seed.deserialize(self).map_err(|error| TomlError { offset: error.offset.or(offset), ..error })
    }
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = TomlError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TomlError> {
        match self.content {
            Content::Text(text) => visitor.visit_str(text),
            Content::Integer(number) => visitor.visit_i64(number),
            Content::Float(number) => visitor.visit_f64(number),
            Content::Boolean(flag) => visitor.visit_bool(flag),
            Content::Date => Err(de::Error::invalid_type(Unexpected::Other("date"), &visitor)),
            Content::List(nodes) => visitor.visit_seq(ListReader(nodes.into_iter())),
            Content::Table(entries) => visitor.visit_map(TableReader { entries: entries.into_iter(), value: None }),
        }
    }

    /// TOML has no null, so whatever is written is there.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TomlError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, TomlError> {
        visitor.visit_newtype_struct(self)
    }

    /// Every enum of the settings is a choice among words.
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, TomlError> {
        match self.content {
            Content::Text(word) => visitor.visit_enum(word.into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

struct ListReader<'a>(vec::IntoIter<Node<'a>>);

impl<'de> SeqAccess<'de> for ListReader<'_> {
    type Error = TomlError;

    fn next_element_seed<Seed: DeserializeSeed<'de>>(&mut self, seed: Seed) -> Result<Option<Seed::Value>, TomlError> {
        self.0.next().map(|node| node.read(seed)).transpose()
    }
}

struct TableReader<'a> {
    entries: vec::IntoIter<(Node<'a>, Node<'a>)>,
    /// This belongs to the key that was read last.
    value: Option<Node<'a>>,
}

impl<'de> MapAccess<'de> for TableReader<'_> {
    type Error = TomlError;

    fn next_key_seed<Seed: DeserializeSeed<'de>>(&mut self, seed: Seed) -> Result<Option<Seed::Value>, TomlError> {
        let Some((key, value)) = self.entries.next() else { return Ok(None) };
        self.value = Some(value);
        key.read(seed).map(Some)
    }

    fn next_value_seed<Seed: DeserializeSeed<'de>>(&mut self, seed: Seed) -> Result<Seed::Value, TomlError> {
        self.value.take().expect("serde reads a key before its value").read(seed)
    }
}

#[cfg(test)]
mod tests {
    use guichet_core::settings::Settings;

    use super::*;

    /// Returns the error's message, with the text from where it points to the end of that line.
    fn mistake(text: &str) -> (String, &str) {
        let TomlError { message, offset } = from_str::<Settings>(text).err().unwrap();
        (message, text[offset.unwrap()..].lines().next().unwrap())
    }

    #[test]
    fn a_mistyped_key_gets_the_nearest_that_is_known() {
        let message = "\"wait_second\" is not a known key. Did you mean \"wait_seconds\"?";
        assert_eq!(mistake("[approvals]\nwait_second = 5"), (message.to_owned(), "wait_second = 5"));
    }

    #[test]
    fn a_key_with_a_backquote_is_named_whole() {
        assert_eq!(mistake("'x`y`zzzzzzzz' = 1").0, "\"x`y`zzzzzzzz\" is not a known key. Did you mean \"agents\"?");
    }

    #[test]
    fn a_mistyped_word_gets_the_nearest_that_is_known() {
        let message = "\"alow\" is not a known value. Did you mean \"allow\"?";
        assert_eq!(mistake("[[rules]]\ndecision = 'alow'"), (message.to_owned(), "'alow'"));
    }

    #[test]
    fn a_wrong_type_is_told_in_plain_words() {
        let cases = [
            ("limits.result_chars = 0", "invalid value: integer `0`, expected a whole number, 1 or more."),
            ("limits = 2024-01-01", "invalid type: date, expected a table."),
            ("[[rules]]\ndecision = true", "invalid type: boolean `true`, expected a word in quotes."),
        ];
        for (text, message) in cases {
            assert_eq!(mistake(text).0, message);
        }
    }

    #[test]
    fn a_missing_key_points_at_its_table() {
        let text = "[[rules]]\ndecision = 'ask'\n[[rules]] # The second.\ntool = 'click'";
        assert_eq!(mistake(text), ("missing field `decision`.".to_owned(), "[[rules]] # The second."));
    }
}
