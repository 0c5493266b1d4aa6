//! Each MCP client's configuration, to copy.

use guichet_operator::connecting::{Client, Configuration, Endpoint};
use maud::{Markup, html};

use super::parts::{Tone, callout, copyable};
use crate::visit::Visit;

/// A live page leaves it alone, so that the client that was opened stays open.
pub(crate) fn configurations(id: &str, visit: &Visit, token: Option<&str>) -> Markup {
    let folder = visit.operator().folder;
    let endpoint = Endpoint { home: &visit.home, folder: &folder, url: &visit.url, token };
    html! {
        div.folds id=(id) data-keep {
            @for client in Client::ALL {
                details name=(id) open[client == Client::Claude] {
                    summary { (client.title()) }
                    @match client.configuration(&endpoint) {
                        Ok(configuration) => (instructions(client, &configuration)),
                        Err(error) => (callout(Tone::Bad, format!("{error:#}"))),
                    }
                }
            }
            details name=(id) {
                summary { "Another client" }
                p.quiet { "Give it this URL" @if token.is_some() { ", and the token as a bearer token" } ":" }
                (copyable(&visit.url, "the URL"))
            }
        }
    }
}

fn instructions(client: Client, Configuration { command, file, text, remote_text, hook }: &Configuration) -> Markup {
    html! {
        @if let Some(command) = command { (copyable(command, "the command")) }
        p.quiet { @if command.is_some() { "Or put" } @else { "Put" } " this in " code { (file) } ":" }
        (copyable(text, &format!("the configuration for {}", client.title())))
        @if let Some(text) = remote_text {
            p.quiet { "If it runs as another user or on another machine, put this there instead:" }
            (copyable(text, &format!("the remote configuration for {}", client.title())))
        }
        @if let Some((file, text)) = hook {
            p.quiet { "So that a new chat starts afresh, add this to " code { (file) } ":" }
            (copyable(text, &format!("the hook for {}", client.title())))
        }
    }
}
