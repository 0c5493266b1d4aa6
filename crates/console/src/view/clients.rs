//! Shows each MCP client's configuration, for the operator to copy.

use guichet_admin::clients::{ClientConfiguration, McpClient, ProjectEndpoint};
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
                    @match endpoint.configuration(client) {
                        Ok(configuration) => (instructions(client, &configuration)),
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

fn instructions(client: McpClient, configuration: &ClientConfiguration) -> Markup {
    let ClientConfiguration { command, server, remote, settings, .. } = configuration;
    html! {
        @if let Some(command) = command { (copyable(command, "the command")) }
        p.quiet { @if command.is_some() { "Or put" } @else { "Put" } " this in " code { (server.shown_path()) } ":" }
        (copyable(&server.text(), &format!("the configuration for {}", client.title())))
        @if let Some(remote) = remote {
            p.quiet { "If it runs as another user or on another machine, put this there instead:" }
            (copyable(&remote.text(), &format!("the remote configuration for {}", client.title())))
        }
        @if let Some(settings) = settings {
            p.quiet { "So that only Guichet asks you, add this to " code { (settings.shown_path()) } ":" }
            (copyable(&settings.text(), &format!("the settings for {}", client.title())))
        }
    }
}
