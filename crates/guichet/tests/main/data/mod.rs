//! Records, queues and the search index, and their import and export.

mod exchange;
mod numbers;
mod store;
