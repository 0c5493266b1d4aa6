//! Each limit of `docs/limits.md` that no other test passes, tried just past its value.

mod browser;
mod connections;
mod door;
mod growth;
mod memory;
mod replies;
mod scripts;
mod time;
mod upstreams;
mod waiting;
