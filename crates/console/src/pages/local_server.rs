//! The parts of a server's page that only a local server has: its rights, the hosts that it was refused, and its log.

use std::path::PathBuf;

use axum::routing::post;
use guichet_admin::servers::local::{self, LocalStatus};
use guichet_core::settings::local::HostGrant;
use maud::{Markup, html};

use super::Routes;
use crate::{
    context::PageContext,
    reply::{ActionReply, ActionResult},
    view::{
        code::{text_block, verbatim},
        widgets::{row, rows, section},
    },
};

const MAX_SHOWN_LOG_LINES: usize = 40;

pub(super) fn routes() -> Routes {
    Routes::new().route("/servers/allow-host", post(allow_host)).route("/servers/dismiss-host", post(dismiss_host))
}

pub(super) fn rights_facts(local: &LocalStatus) -> Vec<(&'static str, Option<Markup>)> {
    if !local.is_declared {
        return vec![("Command", Some(verbatim("None. The machine's owner declares it with guichet server add.")))];
    }
    let paths = |paths: &[PathBuf]| list(paths.iter().map(|path| path.display()));
    let mut facts = vec![
        ("Command", Some(html! { code { (verbatim(&local.command)) } })),
        ("Package", local.package.as_deref().map(verbatim)),
    ];
    if local.unconfined {
        facts.push(("Runs", Some(verbatim("Unconfined, with all the rights of Guichet's user"))));
    } else {
        let describe = |grant: &HostGrant| match grant {
            HostGrant::EveryPublicHost => "Every public host".to_owned(),
            HostGrant::Pattern(pattern) => pattern.to_string(),
        };
        facts.push(("Runs", Some(verbatim("In the sandbox"))));
        facts.extend([("Reads", paths(&local.read)), ("Writes", paths(&local.write))]);
        facts.push(("Reaches", list(local.domains.iter().map(describe)).or_else(|| Some(verbatim("No host")))));
    }
    let sharing = if local.shared { "All share one process and one home" } else { "Each has its own process and home" };
    facts.extend([("Secrets", list(&local.secrets)), ("Conversations", Some(verbatim(sharing)))]);
    facts
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> Option<Markup> {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { None } else { Some(verbatim(&items.join(", "))) }
}

pub(super) fn refused_hosts_section(context: &PageContext, server: &str, local: &LocalStatus) -> Markup {
    if local.refused_hosts.is_empty() {
        return html! {};
    }
    let host_row = |host: &String| {
        let href = |path| context.href(path).with("server", server).with("host", host);
        let actions = html! {
            button data-post=(href("/servers/dismiss-host")) aria-label={ "Dismiss " (host) } { "Dismiss" }
            button.primary data-post=(href("/servers/allow-host")) aria-label={ "Allow " (host) } { "Allow" }
        };
        row(host, verbatim(host), "", actions)
    };
    let about = "It tried to reach these. It can send whatever it has to a host that you allow.";
    section("refused", "Refused hosts", about, rows(local.refused_hosts.iter().map(host_row), ""))
}

pub(super) fn log_section(context: &PageContext, server: &str) -> Markup {
    // A server that the home does not declare has no log.
    let log = local::read_log(context.project_admin(), server).unwrap_or_default();
    let lines = Vec::from_iter(log.lines());
    if lines.is_empty() {
        return html! {};
    }
    let latest = lines[lines.len().saturating_sub(MAX_SHOWN_LOG_LINES)..].join("\n");
    section("log", "Log", "The last lines of its standard error, with secrets masked.", text_block(&latest))
}

async fn allow_host(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let host: String = context.required("host")?;
    local::allow_refused_host(context.project_admin(), &name, &host).await?;
    Ok(context.reload_and_say(format!("{name} may now reach {host}.")).await)
}

async fn dismiss_host(context: PageContext) -> ActionResult {
    let name: String = context.required("server")?;
    let host: String = context.required("host")?;
    local::dismiss_refused_host(context.project_admin(), &name, &host)?;
    Ok(ActionReply::message(format!("{host} stays refused.")))
}
