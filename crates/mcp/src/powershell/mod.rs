//! The port of `guichet powershell`, which answers as the original, `mcp-powershell-http.ps1`, does.

mod fields;
mod run_script;
mod server;

pub use self::{
    run_script::MAX_OUTPUT_CHARS,
    server::{PowerShellServer, serve},
};
