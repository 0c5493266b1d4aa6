//! Says why a page cannot be read. The server words each cause, so no text of the page's stands outside a fence.

use serde::{Deserialize, Serialize};

pub(crate) const MAX_DEPTH: usize = 512;

pub(crate) type ReadResult<T> = Result<T, ReadError>;

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("The page is empty without JavaScript. Call navigate, and read it in the browser.")]
    NeedsJavaScript,
    #[error("The page nests its elements deeper than the limit of {MAX_DEPTH}. Call navigate instead.")]
    TooDeep,
    #[error("A selector or a field is not CSS that works without a browser. Write one such as \"h3\" or \"a@href\".")]
    InvalidSelector,
    #[error("Nothing in the page's HTML matches the selector. If JavaScript draws that part, call navigate instead.")]
    NoMatch,
    #[error("There is no such table: the HTML has {count} there. If JavaScript draws it, call navigate instead.")]
    NoSuchTable { count: usize },
    #[error("A table has more than {max_columns} columns or {max_cells} cells.")]
    TableTooLarge { max_columns: usize, max_cells: usize },
    #[error("The page cannot be written as Markdown. Read its text instead.")]
    NoMarkdown,
}
