//! A conversation's files, and the documents among them.

mod documents;
mod file_tools;
