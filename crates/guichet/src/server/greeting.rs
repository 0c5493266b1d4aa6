//! What a server tells the operator when it has started.

use std::sync::Arc;

use guichet_core::{settings::project::Project, text::count};

use crate::terminal::print_line;

pub(super) fn greeting(mcp_url: &str, console_link: &str, projects: &[Arc<Project>], has_terminal: bool) -> String {
    let mut text = format!("Guichet {} serves MCP at {mcp_url}\n\n", env!("CARGO_PKG_VERSION"));
    for project in projects {
        let domains = match project.domains.domains.len() + project.global_domains.len() {
            0 => "no domain is allowed yet, so an agent will ask you for each".to_owned(),
            allowed => format!("{} allowed", count(allowed as u64, "domain")),
        };
        text += &format!("Project \"{}\" in {}: {domains}.\n", project.name, project.folder.display());
    }
    text += "Give the URL to your MCP client. `guichet connect claude` (or cursor, vscode, codex) shows how.\n";
    text += &format!("\nThe console: {console_link}\n");
    text += "That link works once, for ten minutes. `guichet console` makes another.\n\n";
    text += if has_terminal {
        "Calls that need your approval will appear there and here. Ctrl-C stops the server."
    } else {
        "Answer the calls that need your approval there, or with `guichet approvals watch`."
    };
    text
}

/// A server goes on even if nobody reads its output.
pub(super) fn print_greeting(text: String) {
    if let Err(error) = print_line(text) {
        tracing::debug!(%error, "The greeting was not printed.");
    }
}

pub(super) fn warn_of_other_machines() {
    tracing::warn!("Other machines can reach this port. Every request needs a token, and none is encrypted.");
}
