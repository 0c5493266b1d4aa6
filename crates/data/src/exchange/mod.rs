//! Defines `store_export` and `store_import`. They move a collection to or from a file in the workspace a record at a
//! time, so their memory does not grow with the file.

mod batch_sender;
mod csv;
mod export;
mod formula_guard;
mod header;
mod import;
mod json;
mod keys;
mod record_limit;
mod row;
mod spool;
mod table;

use guichet_core::{
    error::{ToolError, ToolResult},
    path::WorkspacePath,
    spec::{Audience, ToolPolicy},
    tool::builtin::{ServerDefinition, given},
};
use guichet_store::Store;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{export::StoreExport, import::StoreImport};
use crate::policy::WRITES;

const POLICY: ToolPolicy = WRITES.audience(Audience::Identified).own_time();

pub(crate) fn add_all(server: &mut ServerDefinition<Store>) {
    server.add::<StoreExport>().add::<StoreImport>();
}

// The keys of numbered rows depend on the order of these variants. A doc comment here would show in the tools' schemas.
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
    fn format(&self, path: &WorkspacePath) -> ToolResult<Format> {
        if let Some(format) = self.format {
            return Ok(format);
        }
        match extension(path).as_str() {
            "csv" | "tsv" => Ok(Format::Csv),
            "json" => Ok(Format::Json),
            "jsonl" | "ndjson" => Ok(Format::Jsonl),
            "xlsx" | "xlsm" => Ok(Format::Xlsx),
            _ => Err(ToolError::invalid(format!("{path} does not end in .csv, .xlsx, .json or .jsonl. Give format."))),
        }
    }

    /// Returns the delimiter that the arguments or the path's extension state, if they state one.
    fn delimiter(&self, path: &WorkspacePath) -> ToolResult<Option<u8>> {
        match given(&self.delimiter).map(str::as_bytes) {
            None if extension(path) == "tsv" => Ok(Some(b'\t')),
            None => Ok(None),
            Some(&[byte]) if byte == b'\t' || byte.is_ascii_punctuation() && byte != b'"' => Ok(Some(byte)),
            Some(_) => Err(ToolError::invalid("delimiter is one character, such as a comma, a semicolon or a tab.")),
        }
    }
}

fn extension(path: &WorkspacePath) -> String {
    path.name().rsplit('.').next().unwrap_or_default().to_lowercase()
}
