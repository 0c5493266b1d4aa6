//! Shows each MCP client's configuration, for the operator to copy.

use guichet_admin::client_setup::{ClientSetup, McpClient, ProjectEndpoint};
use maud::{Markup, html};

use super::widgets::{Tone, callout, copyable};
use crate::context::PageContext;

/// A live page leaves this alone, so that the client that was opened stays open.
pub(crate) fn client_setups(id: &str, context: &PageContext, token: Option<&str>) -> Markup {
    let admin = context.project_admin();
    let url = context.runtime_admin().mcp_url();
    let endpoint = ProjectEndpoint { home: admin.home(), folder: admin.folder(), url, token };
    html! {
        div.folds id=(id) data-keep {
            @for client in McpClient::ALL {
                details name=(id) open[client == McpClient::Claude] {
                    summary { (client.title()) }
                    @match client.setup(&endpoint) {
                        Ok(setup) => (instructions(client, &setup)),
                        Err(error) => (callout(Tone::Bad, format!("{error:#}"))),
                    }
                }
            }
            details name=(id) {
                summary { "Another client" }
                p.quiet { "Give it this URL" @if token.is_some() { ", and the token as a bearer token" } ":" }
                (copyable(url, "the URL"))
            }
        }
    }
}

fn instructions(client: McpClient, ClientSetup { command, server, remote_text, hook }: &ClientSetup) -> Markup {
    html! {
        @if let Some(command) = command { (copyable(command, "the command")) }
        p.quiet { @if command.is_some() { "Or put" } @else { "Put" } " this in " code { (server.file) } ":" }
        (copyable(&server.text, &format!("the configuration for {}", client.title())))
        @if let Some(text) = remote_text {
            p.quiet { "If it runs as another user or on another machine, put this there instead:" }
            (copyable(text, &format!("the remote configuration for {}", client.title())))
        }
        @if let Some(hook) = hook {
            p.quiet { "So that a new chat starts afresh, add this to " code { (hook.file) } ":" }
            (copyable(&hook.text, &format!("the hook for {}", client.title())))
        }
    }
}
