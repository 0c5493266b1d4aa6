//! What the server asks of a reader's process, and the lines of JSON that come back.

use std::str::FromStr;

use guichet_core::error::ToolError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{failure::Failure, note::Note};

pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
pub(crate) const MAX_MEMORY_BYTES: u64 = 1 << 30;
pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;

/// It is the process's argument. The file is its standard input.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Text(Selection),
    Rows { sheet: Option<String> },
}

/// The part of a document that is wanted.
#[derive(Default, Serialize, Deserialize)]
pub struct Selection {
    pub pages: Option<PageRange>,
    pub sheet: Option<String>,
}

/// Pages count from 1, and the last is included.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PageRange {
    pub(crate) first: usize,
    pub(crate) last: usize,
}

impl FromStr for PageRange {
    type Err = ToolError;

    fn from_str(text: &str) -> Result<Self, ToolError> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if (1..=last).contains(&first) => Ok(Self { first, last }),
            _ => Err(ToolError::invalid("pages is one page, such as 3, or a range, such as 3-5.")),
        }
    }
}

/// A row that has a value. Its cells begin at column A, and an empty one is null.
#[derive(Serialize, Deserialize)]
pub struct SheetRow {
    pub number: u64,
    pub cells: Vec<Value>,
}

/// The server trusts none of it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Line(String),
    Sheet(String),
    Row(SheetRow),
    Note(Note),
    Failed(Failure),
    End,
}
