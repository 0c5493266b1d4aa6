//! What the tests share: a project on disk, the server that serves it, and the clients that talk to that server.
//!
//! Most tests begin with [`Setup::new`], or with [`on_page`] if they need a page in the browser.

mod assertions;
mod chromium;
mod client;
mod clock;
mod console;
mod process;
pub(crate) mod programs;
mod server;
mod settings;
mod setup;
mod users;
pub(crate) mod wine;
pub(crate) mod workers;

pub(crate) use self::{
    assertions::{has, issued_chat_key, lacks, link_in, ref_of, text},
    chromium::{Build, on_page},
    client::{Client, HttpResponse, read_until, rpc_message},
    clock::Clock,
    process::{ChildGuard, CommandOutput, is_running, run_to_end},
    server::{Server, StopAtEnd, port_in_greeting},
    settings::{ALLOW_ALL, ALLOW_ALL_TYPED, NO_WAIT},
    setup::{GUICHET, Setup},
    users::{current_user, root_and_ordinary_user},
};
