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

fn unreadable(kind: &str, error: &serde_json::Error) -> ToolError {
    let hint = if error.to_string().contains("unicode") { " If it is not in UTF-8, give its encoding." } else { "" };
    ToolError::failed(format!("The file cannot be read as {kind}.{hint}")).with_detail(error.to_string())
}

pub(super) fn read_lines(text: impl Read, mut take: impl FnMut(Value) -> ToolResult<()>) -> ToolResult<()> {
    let limit = RecordLimit::default();
    serde_json::Deserializer::from_reader(BufReader::new(limit.watch(text))).into_iter::<Box<RawValue>>().try_for_each(
        |text| {
            limit.next_record();
            match text.and_then(|text| parse(text.get())).map_err(|error| unreadable("JSON Lines", &error))? {
                Value::Array(items) if items.first().is_some_and(Value::is_object) => Err(ToolError::failed(
                    "The file holds an array of records, not one record a line. Set format to json.",
                )),
                value => take(value),
            }
        },
    )
}

pub(super) fn read_array(text: impl Read, mut take: impl FnMut(Value) -> ToolResult<()>) -> ToolResult<()> {
    let limit = RecordLimit::default();
    let mut refusal = None;
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(limit.watch(text)));
    let visitor = ArrayVisitor(|value| {
        limit.next_record();
        take(value).map_err(|error| refusal = Some(error))
    });
    let read = parser.deserialize_seq(visitor).and_then(|()| parser.end());
    read.map_err(|error| refusal.unwrap_or_else(|| unreadable("a JSON array", &error)))
}

struct ArrayVisitor<Take>(Take);

impl<'de, Take: FnMut(Value) -> Result<(), ()>> Visitor<'de> for ArrayVisitor<Take> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of records (for one record a line, set format to jsonl)")
    }

    fn visit_seq<Values: SeqAccess<'de>>(mut self, mut values: Values) -> Result<(), Values::Error> {
        while let Some(text) = values.next_element::<Box<RawValue>>()? {
            let value = parse(text.get()).map_err(de::Error::custom)?;
            (self.0)(value).map_err(|()| de::Error::custom("refused"))?;
        }
        Ok(())
    }
}
