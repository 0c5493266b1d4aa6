//! `guichet stdio` relays standard input and output to the running server, and starts one if need be.

use anyhow::ensure;

use super::{
    CommandContext,
    background::{STARTED, start_server},
    context::print_problems,
};
use crate::{
    cli::StdioArgs,
    control::{
        client,
        protocol::{GetStatus, OpenMcp},
    },
    relay,
    terminal::print_note,
};

pub(crate) async fn run(context: &CommandContext, args: StdioArgs) -> anyhow::Result<()> {
    let request = prepare_request(context, args).await.map_err(relay::refuse_requests)?;
    relay::exec(&context.home, request)
}

/// Makes sure that a server runs, and that it has the client's project.
async fn prepare_request(context: &CommandContext, args: StdioArgs) -> anyhow::Result<OpenMcp> {
    let chosen = context.trusted_choice().await?;
    if client::status(&context.home).await.is_none() {
        ensure!(
            !context.home.is_stopped(),
            "The operator has stopped Guichet, so no client starts it. `guichet start` or `guichet serve` does."
        );
        start_server(context).await?;
        print_note(STARTED);
    }
    let status = context.ask(GetStatus).await?;
    let served = chosen.map(|folder| status.require_project(folder)).transpose()?;
    if let Some(project) = served.or(status.projects.first()) {
        print_problems(project);
    }
    Ok(OpenMcp {
        token: args.token.filter(|token| !token.is_empty()),
        project: served.map(|served| served.name.clone()),
        conversation: args.conversation,
        is_compact: args.compact,
    })
}
