//! `guichet approvals` lists and answers the requests of the home's server, and those of each `guichet powershell`.

use guichet_admin::approvals::{ApprovalAnswer, ApprovalRequest, ApprovalScope};
use guichet_config::{ControlSocket, Home};
use guichet_os::terminal::typed_lines;

use super::CommandContext;
use crate::{
    approval_prompt::{announce_each, ask_about_each, describe_request},
    cli::ApprovalsCommand,
    control::{
        client,
        protocol::{AnswerApproval, WatchApprovals},
    },
    terminal::{print_json, print_line, print_note},
};

/// A `guichet powershell` that is running.
struct RunningPowerShell {
    socket: ControlSocket,
    requests: Vec<ApprovalRequest>,
}

pub(crate) async fn run(context: &CommandContext, command: ApprovalsCommand) -> anyhow::Result<()> {
    let (id, answer) = match command {
        ApprovalsCommand::List(output) => return list(context, output.json).await,
        ApprovalsCommand::Watch { json } => return watch(context, json).await,
        ApprovalsCommand::Allow { id, always: true, .. } => (id, ApprovalAnswer::Allow(ApprovalScope::Always)),
        ApprovalsCommand::Allow { id, confirm_sends: true, .. } => {
            (id, ApprovalAnswer::Allow(ApprovalScope::ConfirmSends))
        }
        ApprovalsCommand::Allow { id, site: true, .. } => (id, ApprovalAnswer::Allow(ApprovalScope::Site)),
        ApprovalsCommand::Allow { id, session: true, .. } => (id, ApprovalAnswer::Allow(ApprovalScope::Session)),
        ApprovalsCommand::Allow { id, .. } => (id, ApprovalAnswer::Allow(ApprovalScope::Once)),
        ApprovalsCommand::Deny { id, reason } => (id, ApprovalAnswer::Deny { reason }),
    };
    let socket = socket_with_request(&context.home, id.trim()).await;
    let request = client::ask(&socket, AnswerApproval { id, answer: answer.clone() }).await?;
    print_line(request.confirmation(&answer))
}

/// A request that no `guichet powershell` has is taken for one of the home's server.
async fn socket_with_request(home: &Home, id: &str) -> ControlSocket {
    let has_request =
        |server: &RunningPowerShell| server.requests.iter().any(|request| request.id.eq_ignore_ascii_case(id));
    let holder = powershell_servers(home).await.into_iter().find(has_request);
    holder.map_or_else(|| home.control_socket(), |server| server.socket)
}

async fn powershell_servers(home: &Home) -> Vec<RunningPowerShell> {
    let mut servers = Vec::new();
    for socket in home.powershell_sockets() {
        // A server that was killed leaves a socket that does not answer.
        if let Ok(requests) = client::ask(&socket, WatchApprovals).await {
            servers.push(RunningPowerShell { socket, requests });
        }
    }
    servers
}

async fn list(context: &CommandContext, as_json: bool) -> anyhow::Result<()> {
    let powershell_servers = powershell_servers(&context.home).await;
    let mut requests = Vec::new();
    if powershell_servers.is_empty() || client::status(&context.home).await.is_some() {
        let project = context.served_choice().await?;
        requests = context.ask(WatchApprovals).await?;
        requests.retain(|request| project.as_ref().is_none_or(|project| request.project == *project));
    }
    requests.extend(powershell_servers.into_iter().flat_map(|server| server.requests));
    if as_json {
        return print_json(&requests);
    }
    if requests.is_empty() {
        return print_line("No call is waiting for approval.");
    }
    for request in &requests {
        print_request(request)?;
    }
    if requests
        .iter()
        .any(|request| request.widest == ApprovalScope::Site && request.explanation.session_flow.is_none())
    {
        print_line(
            "For a page action, `--site --confirm-sends` lets the agent click and type there, and asks about what is \
             sent.",
        )?;
    }
    print_line("Answer with `guichet approvals allow ID [--session]` or `guichet approvals deny ID`.")
}

fn print_request(request: &ApprovalRequest) -> anyhow::Result<()> {
    print_line(format_args!("{}\n", describe_request(request)))
}

/// Watches the home's server, or a `guichet powershell` if only that runs.
async fn watch(context: &CommandContext, as_json: bool) -> anyhow::Result<()> {
    let is_serving = client::status(&context.home).await.is_some();
    let (socket, project) = match powershell_servers(&context.home).await.pop() {
        Some(powershell) if !is_serving => (powershell.socket, None),
        _ => (context.home.control_socket(), context.served_choice().await?),
    };
    if as_json {
        return announce_each(&socket, project, |request| print_line(serde_json::to_string(request)?)).await;
    }
    print_note("Waiting for requests. Ctrl-C stops watching.");
    match typed_lines() {
        Some(typed_lines) => ask_about_each(&socket, project, typed_lines).await,
        None => announce_each(&socket, project, print_request).await,
    }
}
