//! The browser: moving between pages, reading them, acting on them, and what it keeps of a login.

mod builds;
mod fetching;
mod hangs;
pub(crate) mod lifetime;
mod logs;
mod pages;
mod passwords;
mod profiles;
mod reading;
mod rows;
mod sealing;
mod seeing;
mod sends;
mod state;
mod takeover;
mod then_read;
