//! Says why a page cannot be read. The server words each cause, so no text of the page's stands outside a fence.

use guichet_core::error::ToolError;
use serde::{Deserialize, Serialize};

pub(crate) const MAX_DEPTH: usize = 512;

pub(crate) type ReadResult<T> = Result<T, ReadError>;

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("The page is empty without JavaScript. Call navigate, and read it in the browser.")]
    NeedsJavaScript,
    #[error("The page nests its elements deeper than the limit of {MAX_DEPTH}. Call navigate instead.")]
    TooDeep,
    #[error("The page only leads on to this address. Fetch that.")]
    Redirects { url: String },
    #[error("The page is made of frames. Call navigate instead.")]
    Frameset,
    #[error("This selector is not valid CSS, or it names a state such as :checked, which only a browser has.")]
    InvalidSelector { css: String },
    #[error("Nothing in the page's HTML matches the selector. If JavaScript draws that part, call navigate instead.")]
    NoMatch,
    #[error(
        "There is no such table: the HTML has {count} there, and index counts from 0. One that JavaScript draws needs navigate."
    )]
    NoSuchTable { count: usize },
    #[error("A table has more than {max_columns} columns or {max_cells} cells.")]
    TableTooLarge { max_columns: usize, max_cells: usize },
    #[error("The page cannot be written as Markdown. Read its text instead.")]
    NoMarkdown,
}

impl From<ReadError> for ToolError {
    fn from(error: ReadError) -> Self {
        let failure = Self::failed(error.to_string());
        match error {
            ReadError::Redirects { url: detail } | ReadError::InvalidSelector { css: detail } => {
                failure.with_detail(detail)
            }
            _ => failure,
        }
    }
}
