//! Defines what the server asks of a reader's process, and the lines of JSON that come back.

use std::{
    io::{self, BufWriter, StdoutLock, Write},
    str::FromStr,
};

use guichet_core::error::ToolError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{error::ReadError, note::DocumentNote};

/// The server passes the request as the process's argument, and the file as its standard input.
#[derive(Serialize, Deserialize)]
pub(crate) enum ReadRequest {
    Text(DocumentSelection),
    Rows { sheet: Option<String> },
}

/// The part of a document that is wanted.
#[derive(Default, Serialize, Deserialize)]
pub struct DocumentSelection {
    pub pages: Option<PageRange>,
    pub sheet: Option<String>,
}

/// Pages count from 1, and the last is included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// One line from the reader. The server trusts none of them.
#[derive(Serialize, Deserialize)]
pub(crate) enum ReaderMessage {
    Line(String),
    Sheet(String),
    Row(SheetRow),
    Note(DocumentNote),
    Failed(ReadError),
    End,
}

/// Sends messages from the reader's process to the server.
pub(crate) struct MessageWriter(BufWriter<StdoutLock<'static>>);

impl MessageWriter {
    pub(crate) fn to_stdout() -> Self {
        Self(BufWriter::new(io::stdout().lock()))
    }

    /// Ends the process if the server has stopped listening.
    pub(crate) fn send(&mut self, message: &ReaderMessage) {
        if serde_json::to_writer(&mut self.0, message).is_err() || self.0.write_all(b"\n").is_err() {
            std::process::exit(1);
        }
    }

    pub(crate) fn send_line(&mut self, text: impl Into<String>) {
        self.send(&ReaderMessage::Line(text.into()));
    }

    pub(crate) fn send_note(&mut self, note: DocumentNote) {
        self.send(&ReaderMessage::Note(note));
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_one_number_or_a_range() {
        assert_eq!("3".parse(), Ok(PageRange { first: 3, last: 3 }));
        assert_eq!("3 - 5".parse(), Ok(PageRange { first: 3, last: 5 }));
    }

    #[test]
    fn a_range_that_holds_no_page_is_refused() {
        for text in ["0", "5-3", "3-", "all"] {
            assert!(text.parse::<PageRange>().is_err(), "{text}");
        }
    }
}
