//! Reads a web page from its HTML alone, and gives what the browser's readers give for a static page.
//!
//! The modules follow the page scripts of the same names, in `browser/script/`. A page comes from a stranger, so it is
//! parsed in a process of its own, under limits.

pub mod child;
mod dom;
mod error;
mod extract;
mod links;
pub mod markdown;
mod page;
mod plain_html;
mod pool;
mod protocol;
mod read;
mod shown;
mod style;
mod table_data;
mod tables;
mod text;

pub use crate::{
    pool::ReaderPool,
    protocol::{Content, Link, PageContent, ReadRequest, Reader},
};
