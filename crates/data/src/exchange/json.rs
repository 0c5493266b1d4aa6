//! Reads a JSON array, or JSON Lines, a value at a time.

use std::{
    fmt,
    io::{BufReader, Read},
};

use guichet_core::{
    error::{ToolError, ToolResult},
    json::parse,
};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::{Value, value::RawValue};

use super::record_limit::RecordLimit;

fn parse_error(format: &str, error: &serde_json::Error) -> ToolError {
    let hint = if error.to_string().contains("unicode") { " If it is not in UTF-8, give its encoding." } else { "" };
    ToolError::failed(format!("The file cannot be read as {format}.{hint}")).with_detail(error.to_string())
}

pub(super) fn read_lines(text: impl Read, mut on_value: impl FnMut(Value) -> ToolResult<()>) -> ToolResult<()> {
    let limit = RecordLimit::default();
    let parser = serde_json::Deserializer::from_reader(BufReader::new(limit.wrap(text)));
    for line in parser.into_iter::<Box<RawValue>>() {
        limit.start_next_record();
        let value: Value =
            line.and_then(|line| parse(line.get())).map_err(|error| parse_error("JSON Lines", &error))?;
        if value.as_array().and_then(|items| items.first()).is_some_and(Value::is_object) {
            let message = "The file holds an array of records, not one record a line. Set format to json.";
            return Err(ToolError::failed(message));
        }
        on_value(value)?;
    }
    Ok(())
}

pub(super) fn read_array(text: impl Read, on_value: impl FnMut(Value) -> ToolResult<()>) -> ToolResult<()> {
    let limit = RecordLimit::default();
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(limit.wrap(text)));
    let mut refusal = None;
    let visitor = ArrayVisitor { limit: &limit, on_value, refusal: &mut refusal };
    let parsed = parser.deserialize_seq(visitor).and_then(|()| parser.end());
    parsed.map_err(|error| refusal.unwrap_or_else(|| parse_error("a JSON array", &error)))
}

struct ArrayVisitor<'a, OnValue> {
    limit: &'a RecordLimit,
    on_value: OnValue,
    /// An error of `on_value` is left here, since serde's error can carry only text.
    refusal: &'a mut Option<ToolError>,
}

impl<'de, OnValue: FnMut(Value) -> ToolResult<()>> Visitor<'de> for ArrayVisitor<'_, OnValue> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of records (for one record a line, set format to jsonl)")
    }

    fn visit_seq<Values: SeqAccess<'de>>(mut self, mut values: Values) -> Result<(), Values::Error> {
        while let Some(text) = values.next_element::<Box<RawValue>>()? {
            let value = parse(text.get()).map_err(de::Error::custom)?;
            self.limit.start_next_record();
            if let Err(error) = (self.on_value)(value) {
                *self.refusal = Some(error);
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}
