//! Moves collections to and from files in the workspace, in flat memory.

mod csv;
pub(crate) mod export;
mod formula_guard;
mod header;
pub(crate) mod import;
mod json;
mod keys;
mod loader;
mod record_limit;
mod row;
mod table;

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{Audience, ToolPolicy},
    tool::builtin::given,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::WRITES;

const POLICY: ToolPolicy = WRITES.audience(Audience::Identified).own_time();

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Csv,
    Json,
    Jsonl,
    Xlsx,
}

#[derive(Deserialize, JsonSchema)]
struct FileArguments {
    /// In the workspace, such as outputs/pages.csv.
    path: String,
    /// Default: by the path's ending.
    format: Option<Format>,
    /// For CSV, the character between cells. Default: a comma to write, and what the file has to read.
    delimiter: Option<String>,
}

impl FileArguments {
    fn ending(path: &WorkspacePath) -> String {
        path.name().rsplit('.').next().unwrap_or_default().to_lowercase()
    }

    fn format(&self, path: &WorkspacePath) -> ToolResult<Format> {
        let by_ending = match Self::ending(path).as_str() {
            "csv" | "tsv" => Some(Format::Csv),
            "json" => Some(Format::Json),
            "jsonl" | "ndjson" => Some(Format::Jsonl),
            "xlsx" | "xlsm" => Some(Format::Xlsx),
            _ => None,
        };
        let unknown =
            || ToolError::invalid(format!("{path} does not end in .csv, .xlsx, .json or .jsonl. Give format."));
        self.format.or(by_ending).ok_or_else(unknown)
    }

    fn delimiter(&self, path: &WorkspacePath) -> ToolResult<Option<u8>> {
        match given(&self.delimiter).map(str::as_bytes) {
            None => Ok((Self::ending(path) == "tsv").then_some(b'\t')),
            Some(&[byte]) if byte == b'\t' || byte.is_ascii_punctuation() && byte != b'"' => Ok(Some(byte)),
            Some(_) => Err(ToolError::invalid("delimiter is one character, such as a comma, a semicolon or a tab.")),
        }
    }
}
