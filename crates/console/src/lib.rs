//! The operator's web console, on a port of its own. Pages are made here, and a small script keeps them live.
//!
//! The console reads and changes things only through `guichet_admin`.

mod assets;
mod context;
mod download;
mod events;
mod guards;
mod href;
mod metrics;
mod oauth_callback;
mod pages;
mod reply;
mod server;
mod sign_in;
mod state;
mod view;

pub use crate::{oauth_callback::serve_oauth_callback, server::Console, state::sessions::LinkAudience};
