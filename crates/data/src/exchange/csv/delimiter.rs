//! Finds the delimiter that makes a table of a file's first rows.

use std::cmp::Reverse;

use guichet_core::error::{ToolError, ToolResult};

use super::rows::{Quotes, RowReader};
use crate::exchange::{
    header::table_start,
    row::Row,
    table::{HeaderLine, MAX_SAMPLE_ROWS, has_row_names},
};

const CANDIDATES: [u8; 4] = *b",;|\t";

pub(super) struct Sample<'a> {
    pub(super) bytes: &'a [u8],
    /// Whether the file goes on, so that the last row may be cut short.
    pub(super) is_truncated: bool,
    pub(super) quotes: Quotes,
    pub(super) header_line: HeaderLine,
}

/// Scores how well a delimiter fits. The fields are in the order in which they count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_table: bool,
    /// Whether every row is as wide as the header.
    is_regular: bool,
    header_line: Reverse<u64>,
    regular_rows: usize,
    /// Text seldom holds a tab.
    is_tab: bool,
}

impl Sample<'_> {
    /// Returns `None` for a file in which each line is known to be one cell.
    pub(super) fn detect_delimiter(&self) -> ToolResult<Option<u8>> {
        let mut fits: Vec<_> =
            CANDIDATES.into_iter().filter_map(|delimiter| Some((self.score(delimiter)?, delimiter))).collect();
        fits.sort();
        match fits[..] {
            [.., (second_fit, second), (best_fit, best)] if second_fit == best_fit => Err(ToolError::failed(format!(
                "The cells may be parted by \"{}\" or by \"{}\". Give delimiter.",
                char::from(second),
                char::from(best)
            ))),
            [.., (_, best)] => Ok(Some(best)),
            [] if matches!(self.header_line, HeaderLine::At(_)) && self.rows(None).next().is_some() => Ok(None),
            [] => Ok(Some(b',')),
        }
    }

    /// Gives the rows up to the first that cannot be read.
    fn rows(&self, delimiter: Option<u8>) -> impl Iterator<Item = Row> {
        RowReader::new(self.bytes, 1, delimiter, self.quotes).take(MAX_SAMPLE_ROWS).map_while(Result::ok)
    }

    /// Returns `None` if `delimiter` makes no table of the rows.
    fn score(&self, delimiter: u8) -> Option<Fit> {
        let mut rows: Vec<_> = self.rows(Some(delimiter)).collect();
        if self.is_truncated && (2..MAX_SAMPLE_ROWS).contains(&rows.len()) {
            rows.pop();
        }
        let start = if self.header_line == HeaderLine::Unknown { table_start(&rows) } else { None };
        let (header, below) = rows[start.unwrap_or(0)..].split_first()?;
        let width = header.cells.len();
        let is_rejected_as_header =
            start.is_none() && self.header_line == HeaderLine::Unknown && header.used_width() > 1;
        if width == 1 || is_rejected_as_header {
            return None;
        }
        let width = width + usize::from(has_row_names(header, below));
        let records = below.iter().filter(|row| !row.is_comment_among(width));
        let regular_rows = records.clone().filter(|row| row.cells.len() == width).count();
        Some(Fit {
            is_table: start.is_some() || header.used_width() > 1,
            is_regular: regular_rows > 0 && regular_rows == records.count(),
            header_line: Reverse(header.line),
            regular_rows,
            is_tab: delimiter == b'\t',
        })
    }
}
